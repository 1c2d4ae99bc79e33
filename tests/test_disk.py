"""Features that stay on the disk, against the same ones in memory."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gnnscale import ops
from gnnscale.core import disk
from gnnscale.core.disk import DiskRows
from gnnscale.errors import UserError
from gnnscale.runtime.memory import Memory
from gnnscale.store.spool import scratch_matrix
from gnnscale.transforms.propagation import spread

from support import (
    SAMPLERS,
    assert_close,
    dataset_on,
    graphs,
    loaded,
    parts_for,
    random_graph,
    some_nodes,
)


def mapped(matrix):
    file = scratch_matrix(*matrix.shape, matrix.numpy().dtype)
    return torch.from_numpy(file).copy_(matrix)


@pytest.fixture(autouse=True, scope="module")
def _little_room():
    """So that a small graph takes several blocks, sweeps and pieces."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(disk, "BLOCK_BYTES", 1000)
        patch.setattr(disk, "CELL_BYTES", 400)
        patch.setattr(disk, "SEEK_BYTES", 100)
        patch.setattr(disk, "ASKED_AHEAD", 5)
        patch.setattr(Memory, "room_for_rows", lambda *_: 4000)
        yield


@given(st.lists(st.lists(st.integers(0, 499), max_size=90), min_size=1, max_size=8), st.booleans())
def test_rows_are_the_same_whether_held_swept_or_asked_for(requests, half):
    matrix = torch.arange(500 * 3.0).view(500, 3).to(torch.float16 if half else torch.float32)
    table = DiskRows(mapped(matrix), room=100 * matrix[0].nbytes)
    requests = [torch.tensor(rows, dtype=torch.int32) for rows in requests]
    served = table.hold(requests)
    assert len(torch.cat(requests[:served]).unique()) <= 100
    assert served == len(requests) or len(torch.cat(requests[: served + 1]).unique()) > 100
    for rows in requests:
        assert table.take(rows).equal(matrix[rows])
    for rows in requests:  # beside or in place of what is held
        table.hold([rows])
        assert all(table.take(each).equal(matrix[each]) for each in requests)


@given(graphs, st.sampled_from([("mean", 2), ("sum", 2), ("gcn", 1)]), st.sampled_from([3, 70]))
def test_a_streamed_layer_is_the_gathered_one(graph, kind, width):
    reduce, parts = kind
    table, weight, bias = (
        torch.randn(graph.nodes, 9),
        torch.randn(parts, 9, width),
        torch.randn(width),
    )
    nodes = some_nodes(graph, graph.nodes // 2)
    block = ops.block_of(ops.in_edges(graph, nodes), nodes, graph.weighted_degree)
    streamed, gathered = (
        ops.convolve(block, rows, weight, bias, reduce, ops.Activation(relu=True))
        for rows in (DiskRows(mapped(table), 20_000), table)
    )
    assert_close(streamed, gathered)


def test_propagation_streams_a_table_that_does_not_fit(monkeypatch):
    graph, table = random_graph(200, 0.1, weighted=True), mapped(torch.randn(200, 12))
    gathered = torch.cat(list(spread(graph, table, "gcn", Memory())))
    monkeypatch.setattr(Memory, "holds", lambda *_: False)
    pieces = list(spread(graph, table, "gcn", Memory()))
    assert len(pieces) > 1
    assert_close(torch.cat(pieces), gathered)


@pytest.mark.parametrize(
    "settings",
    [
        *(f"sampler={name}" for name in SAMPLERS),
        *(f"model={name}" for name in ("gcn", "gat", "sign")),
        "model.layers=4 model.norm=layer model.residual=true",
        "model.aggregator=max",
        "model.input_dropout=0.3",
        "train.validation=sampled",
    ],
)
def test_a_run_from_the_disk_is_the_run_in_memory(settings):
    data = dataset_on(random_graph(200, 0.04))
    data = replace(data, features=mapped(data.features))
    small = [] if "sampler=" in settings else ["sampler.batch_size=5", "sampler.fanouts=2"]
    runs = []
    for place in ("disk", "host"):
        parts = parts_for(
            data, *settings.split(), *small, "train.epochs=2", f"hardware.placement={place}"
        )
        assert isinstance(parts.learner.data.features, DiskRows) == (place == "disk")
        figures = [(epoch.loss, epoch.val_loss) for epoch in parts.loop.epochs()]
        runs.append(np.r_[np.ravel(figures), parts.loop.test()[1].loss])
    assert runs[0] == pytest.approx(runs[1], rel=1e-4)


def test_planned_steps_read_nothing_more(monkeypatch):
    data = dataset_on(random_graph(200, 0.04))
    data = replace(data, features=mapped(data.features))
    settings = "hardware.placement=disk", "sampler.batch_size=5", "sampler.fanouts=2"
    learner = parts_for(data, *settings).learner
    steps = [(items, ops.Key.of(n)) for n, items in enumerate(learner.sampler.epoch(ops.Key.of(0)))]
    planned = learner.plan(steps)
    assert 1 < planned < len(steps)
    monkeypatch.setattr(DiskRows, "_read", None)
    for step in steps[:planned]:
        learner.step(*step)
    with pytest.raises(TypeError):
        learner.step(*steps[planned])


def test_a_cluster_is_read_as_runs_of_rows_if_the_disk_has_room_for_a_copy(monkeypatch):
    data = dataset_on(random_graph(200, 0.04))
    data = replace(data, features=mapped(data.features))
    settings = (
        "hardware.placement=disk",
        "sampler=cluster",
        "sampler.parts=8",
        "sampler.input_fanout=null",
    )
    learner = parts_for(data, *settings).learner
    nodes = learner.sampler.choose(learner.sampler.items[3:4], ops.Key.of(0))
    assert (learner.data.features.places[nodes].diff() == 1).all()
    assert learner.data.features.take(nodes).equal(data.features[nodes])
    usage = shutil.disk_usage(".")._replace(free=100)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert parts_for(data, *settings).learner.data.features.places is None


def test_the_command_says_so_and_resumes_and_predicts_exactly(cli):
    settings = "dataset.nodes=3000", "sampler.batch_size=100", "hardware.placement=disk"
    whole = cli.train(*settings, "train.max_steps=9", name="whole")
    assert whole["environment"]["placement"] == "disk"
    assert "stay on the disk" in (cli.folder / "whole" / "run.log").read_text()
    cli.train(*settings, "train.max_steps=6")
    assert cli("resume", "run", "train.max_steps=9").returncode == 0
    for name in ("run", "whole"):
        assert cli("predict", name, "-o", f"{name}.csv").returncode == 0
    assert (cli.folder / "run.csv").read_text() == (cli.folder / "whole.csv").read_text()


def test_features_that_the_disk_has_no_room_for_are_refused_before_they_are_written(monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=2**20)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(UserError, match=r"would take 7\.5 GiB .* dataset\.half=true"):
        loaded("dataset.nodes=100000", "dataset.width=20000")
