"""The parts of the best networks: projections, heads, labels and ids as inputs, and smoothing."""

import csv
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from scipy import stats
from torch_geometric import nn as pyg

from gnnscale import ops
from gnnscale.core.dataset import Examples
from gnnscale.core.sparse import SparseRows
from gnnscale.errors import UserError
from gnnscale.runtime.memory import Memory
from gnnscale.transforms.spectral import spectral_rows

from support import (
    adjacency_of,
    assert_close,
    assert_same_function,
    dataset_on,
    edge_index_of,
    full_batch,
    graph_of,
    graphs,
    infer,
    learner_for,
    parts_for,
    random_graph,
    run_for,
    small_npz,
    train_epochs,
    training_loss,
)

BEST = (
    "model.layers=3",
    "model.projection=true",
    "model.classifier=true",
    "model.residual=true",
    "model.learned_residual=true",
    "model.norm=layer",
    "model.dropout=0",
)


@settings(max_examples=10)
@given(graphs)
@pytest.mark.parametrize("is_sparse", [False, True])
def test_the_best_plain_network_is_its_formula(is_sparse, graph):
    data = dataset_on(graph)
    x = data.features
    network = parts_for(data, "model=gcn", *BEST).network
    adjacency = adjacency_of(graph)
    scale = (adjacency.sum(1) + 1).rsqrt()
    projection = network.inputs.projection
    h = (x @ projection.weight[0] + projection.bias).relu()
    encoder = network.encoder
    for number, (layer, norm) in enumerate(zip(encoder.layers, encoder.norms, strict=True)):
        rows = h @ layer.weight[0] + (scale[:, None] * adjacency * scale) @ h @ layer.weight[1]
        rows = F.layer_norm(rows + layer.bias, [8], norm.weight, norm.bias).relu()
        h = rows + h if number else rows
    if is_sparse:
        columns = torch.arange(12).int().repeat(len(x))
        table = SparseRows.of(12 * torch.arange(len(x) + 1), columns, x.flatten(), 12)
        data = replace(data, features=table)
    ours, theirs = full_batch(network, data), network.head.classifier(h)
    assert_close(ours, theirs)
    for pair in zip(
        *(torch.autograd.grad(out.square().sum(), network.parameters()) for out in (ours, theirs)),
        strict=True,
    ):
        torch.testing.assert_close(*pair, rtol=0.01, atol=2e-3 * float(pair[1].abs().max()))


def test_a_learned_residual_is_added_to_any_layer():
    data = dataset_on(random_graph())
    settings = "model=gat", "model.layers=1", "model.attention_dropout=0"
    network = parts_for(data, *settings, "model.learned_residual=true").network
    (layer,) = network.encoder.layers
    plain = parts_for(data, *settings).network
    plain.encoder.layers[0] = layer.layer
    theirs = full_batch(plain, data) + data.features @ layer.weight[0]
    assert_same_function(full_batch(network, data), theirs, list(network.parameters()))


@pytest.mark.parametrize(
    "settings",
    [
        ["model=gcn", "model.layers=1", "model.learned_residual=true"],
        ["model=gat", "model.attention_dropout=0", *BEST],
        ["model=sage", *BEST, "model.ids=true", "model.quantiles=true", "model.degree=true"],
    ],
    ids=lambda settings: settings[0],
)
@pytest.mark.parametrize("sampler", ["full", "neighbor", "gas"])
def test_a_step_and_inference_agree(settings, sampler):
    more = {"neighbor": ["sampler.fanouts=-1"], "gas": ["sampler.parts=2", "sampler.batch_size=2"]}
    data = dataset_on(random_graph(200, 0.01))
    learner = learner_for(data, *settings, f"sampler={sampler}", *more.get(sampler, []))
    expected = full_batch(learner.network, learner.data)[data.test.nodes]
    assert_close(infer(learner, data.test.nodes, chunk_floats=300), expected)
    before = float(training_loss(learner))
    assert train_epochs(learner, 1) == pytest.approx([before], rel=1e-4)


@pytest.mark.parametrize("sampler", ["full", "neighbor", "cluster", "saint_walk", "shadow"])
@pytest.mark.parametrize("virtual", ["false", "true"])
def test_no_label_leaks_into_the_loss(sampler, virtual):
    """Neither those that are held out, nor a target's own."""
    data = dataset_on(random_graph(240, 0.03))
    settings = [f"sampler={sampler}", f"dataset.virtual_node={virtual}", "model.labels=true"]
    settings += ["sampler.batch_size=16"] if sampler in ("neighbor", "shadow") else []
    scrambled = {
        name: replace(split, labels=split.labels.roll(1))
        for name, split in (("val", data.val), ("test", data.test))
    }
    learner = learner_for(data, *settings)
    assert train_epochs(learner, 2) == train_epochs(
        learner_for(replace(data, **scrambled), *settings), 2
    )

    key = ops.Key.of(0)
    items = learner.sampler.epoch(key)[0]
    batch, targets = learner.draw(items, key)
    labels = learner.network.inputs.nodes.labels
    before = learner.network(batch, learner.data.features)
    labels[batch.seeds[targets.nodes]] = (targets.labels.int() + 1) % 3
    assert len(targets) and learner.network(batch, learner.data.features).equal(before)
    labels[data.train.nodes] = (labels[data.train.nodes] + 1) % 3
    assert not learner.network(batch, learner.data.features).equal(before)


def test_a_training_nodes_answer_does_not_read_its_own_label():
    data = dataset_on(random_graph(90))
    parts = parts_for(data, "model.labels=true")
    every = Examples(torch.arange(90).int())
    before = torch.cat(list(parts.answers(parts.task, every)))
    node = data.train.nodes[5]
    parts.network.inputs.nodes.labels[node] = (data.train.labels[5] + 1) % 3
    after = torch.cat(list(parts.answers(parts.task, every)))
    assert after[node].equal(before[node]) and not after.equal(before)
    assert_close(next(parts.answers(parts.task, every[3:9])), after[3:9])


def test_a_step_changes_only_its_batchs_embeddings():
    data = dataset_on(random_graph(900, 0.002))
    learner = learner_for(data, "model.ids=true", "sampler.batch_size=4", "sampler.fanouts=2")
    table = learner.network.inputs.nodes.embeddings
    before = table.detach().clone()
    learner.backward(torch.arange(4).int(), ops.Key.of(0))
    assert table.grad.is_sparse
    learner.optimizer.step()
    assert 4 <= (table != before).any(1).sum() <= 4 * 9


def test_smoothing_is_pygs():
    data = dataset_on(random_graph(80))
    parts = parts_for(data, "model=mlp", "model.smoothing=0.7")
    every = Examples(torch.arange(80).int())
    chances = torch.cat(list(parts.inference(parts.task, every))).softmax(1)
    chances[data.train.nodes] = F.one_hot(data.train.labels, 3).float()
    edges, weight = pyg.conv.gcn_conv.gcn_norm(edge_index_of(data.graph), num_nodes=80)
    expected = pyg.LabelPropagation(20, 0.7)(chances, edges, None, weight, lambda rows: rows)
    assert_close(torch.cat(list(parts.answers(parts.task, every))).exp(), expected)


def test_correct_and_smooth_lifts_a_model_without_edges():
    scores = []
    for keys in ([], ["model.correction=0.8"], ["model.correction=0.8", "model.smoothing=0.8"]):
        parts = run_for("dataset.nodes=2000", "model=mlp", "train.epochs=10", *keys)
        list(parts.loop.epochs())
        scores.append(parts.loop.exact_val(parts.answers))
    assert scores[0] + 0.15 < scores[1] < scores[2]


def test_quantiles_are_normal_scores_of_the_training_rows():
    data = dataset_on(random_graph(1500, 0.01), width=3)
    x = data.features
    x[:, 0] = (3 * x[:, 0]).exp()
    x[:, 1] = 5.0 * (x[:, 1] > 1)
    mapped = parts_for(data, "model.quantiles=true", "model.degree=true").learner.data.features
    train = data.train.nodes
    for ours, given_values in ((mapped[:, 0], x[:, 0]), (mapped[:, 3], data.graph.degree)):
        expected = stats.norm.ppf((stats.rankdata(given_values[train]) - 0.5) / len(train))
        assert np.abs(ours[train].numpy() - expected).mean() < 0.06
    assert mapped[:, 1].equal(x[:, 1] / 5)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (["model.labels=true", "sampler=gas"], "own label back"),
        (["model.labels=true", "sampler=control_variate"], "own label back"),
        (["model.ids=true", "dataset.inductive=true"], "trains on another"),
        (["model=sign", "model.projection=true"], "whose layers use edges"),
    ],
)
def test_what_cannot_work_is_refused_before_any_work(settings, words):
    with pytest.raises(UserError, match=words):
        run_for(*settings)


def write_communities(folder, names, typed=False):
    """No features: a node's class shows only in whom it is joined to."""
    folder.mkdir()
    rng = np.random.default_rng(0)
    with (folder / ("user.csv" if typed else "nodes.csv")).open("w") as file:
        csv.writer(file).writerows([["id", "label"], *([f"n{i}", "abc"[i % 3]] for i in names)])
    with (folder / ("user__likes__item.csv" if typed else "edges.csv")).open("w") as file:
        ends = [(i, i % 3 + 3 * j) for i in sorted(names) for j in rng.integers(40, size=5)]
        rows = ([f"n{i}", f"{'i' if typed else 'n'}{j}"] for i, j in ends)
        csv.writer(file).writerows([["source", "target"], *rows])
    return "dataset=files", f"dataset.path={folder}"


def test_a_typed_graph_without_features_learns_from_its_structure(tmp_path):
    source = write_communities(tmp_path / "typed", range(300), typed=True)
    parts = run_for(*source, "model=sage", "train.epochs=30")
    assert max(epoch.val for epoch in parts.loop.epochs()) > 0.9


def test_embeddings_and_labels_follow_their_ids_to_a_newer_graph(cli):
    def predictions(*arguments):
        done = cli("predict", "run", *arguments, "-o", "out.csv")
        assert done.returncode == 0, done.stderr
        with (cli.folder / "out.csv").open() as file:
            return {row["id"]: row for row in csv.DictReader(file)}

    source = write_communities(cli.folder / "old", range(240))
    parts = "model.ids=true", "model.labels=true", "model.smoothing=0.5", "train.epochs=20"
    cli.train(*source, *parts, "hardware.processes=2", "sampler.batch_size=8")
    write_communities(cli.folder / "shuffled", range(239, -1, -1))
    write_communities(cli.folder / "larger", range(300))
    shuffled = predictions("dataset.path=shuffled")
    for name, row in predictions().items():
        assert float(row["probability_a"]) == pytest.approx(
            float(shuffled[name]["probability_a"]), abs=1e-4
        )
    larger = predictions("dataset.path=larger")
    assert np.mean([larger[f"n{i}"]["prediction"] == "abc"[i % 3] for i in range(240, 300)]) > 0.9


def test_row_numbers_are_not_taken_for_ids(cli):
    source = "dataset=files", f"dataset.path={small_npz(cli.folder)}", "dataset.keep=[x]"
    cli.train(*source, "model.ids=true", "train.epochs=1")
    small_npz(cli.folder, edge_index=np.array([[0, 5, 2], [1, 2, 7]]))
    assert "only row numbers" in cli("predict", "run", "-o", "out.csv").stderr


@pytest.mark.parametrize("nodes", [40, 600])
def test_spectral_features_are_a_filter_of_the_regularised_adjacency(nodes):
    communities = torch.arange(nodes) % 4
    chances = torch.where(communities == communities[:, None], 0.5, 0.02)
    linked = (torch.rand(nodes, nodes, generator=torch.Generator().manual_seed(0)) < chances).triu()
    graph = graph_of(linked + linked.T)
    adjacency = adjacency_of(graph)
    scale = (graph.degree + graph.degree.mean()).rsqrt()
    values, vectors = torch.linalg.eigh(scale[:, None] * adjacency * scale)
    values[:-128] = 0
    random = torch.randn(nodes, 256, generator=torch.Generator().manual_seed(1))
    expected = (vectors * values.clamp(min=0)) @ vectors.T @ random
    ours = torch.cat(list(spectral_rows(graph, random, Memory())))
    assert F.cosine_similarity(ours, expected).min() > 0.99
