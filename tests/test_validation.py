"""The estimate that picks the best epoch on a large graph."""

import json

import pytest
import torch

from gnnscale.engine import validation
from gnnscale.engine.validation import Validation

from support import assert_close, dataset_on, parts_for, random_graph

SAMPLED = "dataset.nodes=20000", "dataset.degree=60", "train.validation=sampled"


def outputs(parts, inference, examples):
    return torch.cat(list(inference(parts.task, examples)))


@pytest.mark.parametrize("model", ["gcn", "sage", "gat", "sign"])
@pytest.mark.parametrize("layers", [1, 3])
def test_a_sample_that_takes_every_neighbour_is_exact(model, layers, monkeypatch):
    monkeypatch.setattr(validation, "FANOUT", 1000)
    data = dataset_on(random_graph(300, 0.005, directed=True, weighted=True))
    parts = parts_for(data, f"model={model}", f"model.layers={layers}")
    sample = Validation.of(parts.inference, 7)
    assert len(sample.examples) == 7 and torch.isin(sample.examples.nodes, data.val.nodes).all()
    assert_close(
        *(outputs(parts, each, sample.examples) for each in (sample.inference, parts.inference))
    )


def test_auto_samples_only_where_that_pays(monkeypatch):
    monkeypatch.setattr(validation, "FEWEST", 5)
    monkeypatch.setattr(validation, "FANOUT", 3)
    data = dataset_on(random_graph(600, 0.2))
    small_batches = "sampler.batch_size=50", "sampler.fanouts=2"
    assert parts_for(data, *small_batches).validation.is_exact
    monkeypatch.setattr(validation, "SMALL", 0)
    assert not parts_for(data, *small_batches).validation.is_exact
    assert parts_for(data, "sampler=full").validation.is_exact
    assert parts_for(data, "sampler.batch_size=1", "sampler.fanouts=-1").validation.is_exact


def test_the_reported_scores_are_exact_and_a_resume_keeps_its_sample(cli):
    sampled = cli.train(*SAMPLED, "train.epochs=1", name="sampled")
    exact = cli.train(*SAMPLED[:2], "train.validation=exact", "train.epochs=1", name="exact")
    assert (sampled["val"], sampled["test"]) == (exact["val"], exact["test"])
    assert (sampled["train"]["validation"], exact["train"]["validation"]) == ("sampled", "exact")

    assert cli("resume", "sampled", "train.epochs=2").returncode == 0
    cli.train(*SAMPLED, "train.epochs=2", name="whole")
    resumed, whole = (
        [json.loads(line)["val"] for line in (cli.folder / name / "metrics.jsonl").open()]
        for name in ("sampled", "whole")
    )
    assert resumed == whole and whole[0] != exact["val"]


def test_a_typed_graph_is_sampled_by_relation(cli):
    typed = "dataset.typed=true", "dataset.nodes=2000", "train.epochs=1", "train.validation=sampled"
    for result in cli.sweep(*typed, "model=hgt,han"):
        assert result["train"]["validation"] == "sampled" and result["val"] > 0
