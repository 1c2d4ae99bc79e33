"""The GPU's primitives without a GPU: in Triton's interpreter, and compiled ahead of time."""

import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
import test_edge_features
import test_edges
import test_ops
import torch

from gnnscale import ops
from gnnscale.ops import backends

from support import (
    SAMPLERS,
    assert_close,
    batches,
    dataset_on,
    infer,
    learner_for,
    loaded,
    random_graph,
    some_nodes,
    train_epochs,
    whole,
)

pytest.importorskip("triton")
pytestmark = pytest.mark.interpreted

DATA = dataset_on(random_graph(40, 0.08))


@contextmanager
def triton_backend():
    """With segments so short that every small graph has hubs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backends, "cpu_backend", backends.cuda_backend)
        patch.setattr("gnnscale.ops.cuda.gather.SHORT_SEGMENT", 8)
        yield


def blocks():
    graph = random_graph(30, 0.1, directed=True, weighted=True)
    nodes, none = some_nodes(graph, 9), some_nodes(graph, 0)
    yield whole(random_graph(30))
    yield whole(random_graph(3, 0))
    yield ops.block_of(
        ops.sample_edges(graph, nodes, 3, ops.Key.of(0)), nodes, graph.weighted_degree
    )
    yield ops.block_of(ops.in_edges(graph, none), none, graph.weighted_degree)


def run(test, *arguments):
    """One of the Numba kernels' tests, on given values."""
    with triton_backend():
        test.hypothesis.inner_test(*arguments)


DROPPING = ops.Activation(True, 0.3, ops.Key.of(1))


@pytest.mark.parametrize("block", list(blocks()))
def test_layers_meet_the_dense_oracles(block):
    for reduce, parts in (("mean", 2), ("sum", 1), ("gcn", 1)):
        for inputs, outputs, table_grad in ((7, 65, True), (7, 16, False), (130, 3, True)):
            run(test_ops.test_convolve, reduce, parts, block, inputs, outputs, DROPPING, table_grad)
    run(test_ops.test_linear_in_groups, block.destinations, 3, 7, 65, DROPPING, True)
    for shared in (False, True):
        run(test_ops.test_attend, block, 2, 7, shared)
    run(test_ops.test_attend_to_queries, block, 2, 7)
    run(test_ops.test_maximum, block, 7)


@pytest.mark.parametrize(
    "graph",
    [random_graph(3, 0), random_graph(50), random_graph(70, 0.3, directed=True, weighted=True)],
)
def test_sampling_meets_the_dense_oracles(graph):
    run(test_edges.test_sample_edges_draws_distinct_real_edges, graph, 5)
    with triton_backend():
        assert not ops.sample_edges(graph, some_nodes(graph, 3), 0, ops.Key.of(0)).indptr.any()
    run(test_edges.test_thin_edges_shares_one_draw_for_each_source, graph, 3)
    run(test_edges.test_edges_between, graph, 20)
    run(test_edges.test_induce_scopes, graph, [1, 9, 4])
    run(test_edges.test_tally, graph)
    run(test_edges.test_walks_follow_edges_or_stay_at_dead_ends, graph)
    run(test_edges.test_relabel_numbers_by_first_appearance, [4, 2], [7, 2, 7, 0, 4])
    run(test_edges.test_relabel_numbers_by_first_appearance, [], [])


def sampler_settings(sampler):
    return [
        f"sampler={sampler}",
        *["sampler.coverage=2"] * sampler.startswith("saint"),
        *["sampler.fanouts=3"] * (sampler in ("neighbor", "labor")),
        *["sampler.layer_size=8"] * (sampler in ("fastgcn", "ladies", "hgt_budget")),
    ]


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_seed_draws_the_same_batches_on_both(sampler):
    def drawn():
        found = batches(learner_for(DATA, *sampler_settings(sampler)))
        return [
            part.tolist()
            for batch in found
            for block in batch.blocks
            for part in (block.indptr, block.sources, block.own)
        ]

    expected = drawn()
    with triton_backend():
        assert drawn() == expected


@pytest.mark.parametrize(
    "settings",
    [
        *map(sampler_settings, SAMPLERS),
        ["model=gat", "model.attention_dropout=0.3", "model.input_dropout=0.2"],
        ["model.aggregator=pool", "model.norm=batch"],
        ["model.aggregator=lstm"],
        ["model=han", "model.heads=2"],
        ["model=hgt", "model.heads=2", "sampler=hgt_budget"],
    ],
    ids=" ".join,
)
def test_training_gives_the_cpus_results_and_makes_no_tensor_off_the_device(settings):
    typed = "model=han" in settings or "model=hgt" in settings
    data = (
        loaded(
            "dataset.typed=true",
            "dataset.nodes=40",
            "dataset.degree=3",
            "dataset.classes=2",
            "dataset.width=4",
        )
        if typed
        else DATA
    )
    cpu, gpu = learner_for(data, *settings), learner_for(data, *settings)
    expected = train_epochs(cpu, 2)
    with triton_backend(), torch.device("meta"):  # where a tensor lands if its device is forgotten
        losses, outputs = train_epochs(gpu, 2), infer(gpu, data.val.nodes)
    assert losses == pytest.approx(expected, rel=1e-3)
    cpu.network.load_state_dict(gpu.network.state_dict())  # Adam magnifies noise around zero
    assert_close(outputs, infer(cpu, data.val.nodes))


@pytest.mark.parametrize(
    "model",
    [
        ["model.norm=batch", "model.residual=true"],
        ["model=gcn", "model.input_dropout=0.2"],
        ["model=gat", "model.attention_dropout=0.3", "model.heads=2"],
        ["model.aggregator=max"],
        ["model=mlp"],
        ["model.aggregator=pool"],
        ["sampler=full", "model.norm=batch"],
    ],
    ids=" ".join,
)
def test_padding_changes_no_loss_gradient_or_statistic(model):
    settings = [
        "model.layers=3",
        *model,
        *["sampler.fanouts=2", "sampler.batch_size=4"] * ("sampler=full" not in model),
    ]
    plain, padded = learner_for(DATA, *settings), learner_for(DATA, *settings)
    padded.sampler.fix_shapes()
    items, key = plain.sampler.items[: plain.sampler.batch_size], ops.Key.of(5)
    expected, _ = plain.backward(items, key)
    with triton_backend():
        loss, _ = padded.backward(items, key)
    assert_close(loss, expected)
    for ours, theirs in zip(padded.network.parameters(), plain.network.parameters(), strict=True):
        assert_close(ours.grad, theirs.grad)
    for ours, theirs in zip(padded.network.buffers(), plain.network.buffers(), strict=True):
        assert_close(ours, theirs)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_staged_batches_train_as_resident_ones(sampler):
    """Features in 16 bits take the way that features in the host's memory take to a GPU."""
    half = replace(DATA, features=DATA.features.half())
    staged, resident = (
        learner_for(data, f"sampler={sampler}", "model.input_dropout=0.2")
        for data in (half, replace(half, features=half.features.float()))
    )
    assert train_epochs(staged, 2) == pytest.approx(train_epochs(resident, 2), rel=1e-4)
    assert_close(infer(staged, DATA.val.nodes, chunk_floats=200), infer(resident, DATA.val.nodes))


@pytest.mark.slow
def test_every_kernel_compiles_and_a_replayed_step_reads_nothing_back():
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    script = Path(__file__).with_name("compile_kernels.py")
    done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]


def test_layers_with_edge_features():
    graph = random_graph(30, 0.1, directed=True)
    with triton_backend():
        test_edge_features.check_gin(graph, 5, True)
        test_edge_features.check_gat(graph, 5, 2)
