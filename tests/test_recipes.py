"""What runs when no model is named."""

from dataclasses import replace

import pytest
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st

from gnnscale.config import overrides, recipes
from gnnscale.config.groups import choice_tree, with_settings
from gnnscale.config.plan import Plan
from gnnscale.config.settings import parse
from gnnscale.config.survey import survey
from gnnscale.runs.folder import RunFolder
from gnnscale.runtime.memory import Memory
from gnnscale.transforms.homophily import assortativity

from support import SAMPLERS, adjacency_of, configured, dataset_on, random_graph, run_for


@st.composite
def surveys(draw):
    nodes = draw(st.sampled_from([5, 3_000, 20_000, 200_000, 30_000_000]))
    width = draw(st.sampled_from([1, 100, 5_000]))
    is_typed = draw(st.booleans())
    kinds = ["structure", "words", "vectors", *([] if is_typed else ["table"])]
    return recipes.Survey(
        nodes=nodes,
        edges=nodes * draw(st.sampled_from([0, 3, 100])),
        labels=max(1, nodes // draw(st.sampled_from([2, 100]))),
        label_kind=draw(st.sampled_from(["classes", "multilabel", "regression"])),
        features=draw(st.sampled_from(kinds)),
        width=width,
        entries=nodes * width,
        homophily=draw(st.sampled_from([None, -0.2, 0.8])),
        is_typed=is_typed,
        is_inductive=draw(st.booleans()),
        spare_bytes=draw(st.sampled_from([2**27, 2**34])),
    )


def picked(traits, *settings):
    config = configured(*settings)
    tree = with_settings(config.tree(), recipes.pick(traits, config).settings)
    return Plan.of(parse(tree)).config


@given(surveys())
def test_every_named_sampler_trains_the_same_model(traits):
    configs = [picked(traits, f"sampler={name}") for name in SAMPLERS]
    assert [config.sampler for config in configs] == [
        configured(f"sampler={name}").sampler for name in SAMPLERS
    ]
    assert all((each.model, each.train) == (configs[0].model, configs[0].train) for each in configs)


@given(surveys())
def test_what_is_given_is_kept(traits):
    config = picked(traits, "train.lr=0.01", "train.epochs=3", "sampler.fanouts=[5,5,5,5]")
    assert (config.train.lr, config.train.epochs, config.train.schedule) == (0.01, 3, None)
    assert (config.sampler.name, config.model.options["layers"]) == ("neighbor", 4)
    assert picked(traits, "train.max_steps=7").sampler.name == "neighbor"
    assert picked(traits, "model=auto", "model.hidden=24").model.options["hidden"] == 24
    free = picked(traits)
    assert free.given is None and not (free.model.options["labels"] or free.model.options["ids"])
    assert free.sampler.name == "neighbor" or traits.nodes <= 200_000


def test_a_models_key_alone_means_sage():
    assert configured("model.hidden=128") == configured("model=sage")
    assert configured("experiment=cora_gcn").model.name == "gcn"
    assert configured("train.lr=0.1").awaits_recipe


@pytest.mark.parametrize("group", ["model", "hardware"])
def test_a_choices_tree_is_hydras(group):
    for name in overrides.choices(group):
        assert choice_tree(group, name) == overrides.composed([f"{group}={name}"])[group]


def test_homophily_is_the_correlation_across_edges_of_training_labels():
    data = dataset_on(random_graph(300, 0.2), classes=2)
    train = data.train
    here, there = adjacency_of(data.graph)[train.nodes][:, train.nodes].nonzero().T
    expected = float(torch.corrcoef(train.labels[torch.stack([here, there])])[0, 1])
    for labels in (train.labels, train.labels.double().view(-1, 1)):
        assert assortativity(data.graph, train.nodes, labels) == (
            pytest.approx(expected, abs=1e-5),
            len(here),
        )
    blind = replace(data, val=replace(data.val, labels=None), test=replace(data.test, labels=None))
    assert survey(blind, Memory(), False) == survey(data, Memory(), False)


def test_a_run_says_why_and_saves_its_recipe(cli):
    done = cli("dataset.nodes=1500", "hydra.run.dir=run")
    result = cli.result("run")
    assert result["recipe"]["reason"] in done.stdout and "neighbours are alike" in done.stdout
    saved = yaml.safe_load((cli.folder / "run/config.yaml").read_text())
    assert (saved["model"]["name"], saved["task"]["metric"]) == ("gcn", "accuracy")
    again = cli.train("--config-path", cli.folder / "run", name="again")
    assert again["test"] == result["test"] > result["baselines"]["without_graph"] + 0.2


def test_cluster_learns_where_each_part_has_one_class():
    graph = (
        "dataset.nodes=30000",
        "dataset.classes=40",
        "dataset.degree=10",
        "dataset.train_fraction=0.5",
    )
    settings = *graph, "model=sage", "model.layers=3", "train.epochs=4", "sampler=cluster"
    former = "sampler.parts=64", "sampler.input_fanout=null", "sampler.spread=false"
    now, before = (
        max(epoch.val for epoch in run_for(*settings, *keys).loop.epochs()) for keys in ((), former)
    )
    assert now > before + 0.1


def test_a_resumes_changes_outlast_a_recipe_that_is_still_to_be_picked(cli):
    folder = RunFolder(cli.folder)
    folder.write_config(overrides.composed(["dataset=karate"]))
    folder.log.touch()
    assert cli("resume", ".", "train.epochs=2", "train.lr=0.001").returncode == 0
    assert (cli.result(".")["epochs"], folder.read_config()["train"]["lr"]) == (2, 0.001)
