"""Layers and networks, against PyG's and torch's own."""

import pytest
import torch
import torch.nn.functional as F
import torch_geometric as pyg
from torch.func import functional_call

from gnnscale import nn, ops
from gnnscale.core.batch import Batch
from gnnscale.errors import UserError
from gnnscale.nn.pyg import PyG
from gnnscale.runtime.memory import Memory

from support import (
    adjacency_of,
    assert_close,
    assert_same_function,
    dataset_on,
    edge_index_of,
    learner_for,
    random_graph,
    some_nodes,
    whole,
)

GRAPH = random_graph(directed=True)
EDGES = edge_index_of(GRAPH)
# Between them, these sizes take each order of aggregating and multiplying.
sizes = pytest.mark.parametrize(("inputs", "outputs"), [(6, 24), (200, 4)])


def assert_matches(layer, oracle, weights, inputs, graph=GRAPH, extra=()):
    torch.nn.init.normal_(layer.bias)
    h, nodes = torch.randn(graph.nodes, inputs, requires_grad=True), some_nodes(graph, 9)
    for block in (
        whole(graph),
        ops.block_of(ops.in_edges(graph, nodes), nodes, graph.weighted_degree),
    ):
        theirs = functional_call(oracle, weights(), (h, edge_index_of(graph), *extra))
        assert_same_function(
            layer(block, h, ops.IDENTITY), theirs[block.own], [h, *layer.parameters()]
        )


@sizes
@pytest.mark.parametrize("weighted", [False, True])
def test_gcn(inputs, outputs, weighted):
    layer, graph = nn.GCN(inputs, outputs, False), random_graph(directed=True, weighted=weighted)

    def weights():
        return {"lin.weight": layer.weight[0].T, "bias": layer.bias}

    assert_matches(layer, pyg.nn.GCNConv(inputs, outputs), weights, inputs, graph, [graph.weight])


@sizes
@pytest.mark.parametrize("aggregator", ["mean", "sum", "max"])
@pytest.mark.parametrize("normalize", [False, True])
def test_sage(inputs, outputs, aggregator, normalize):
    layer = nn.SAGE(inputs, outputs, False, aggregator, normalize)

    def weights():
        own, neighbours = layer.weight.view(2, inputs, outputs).mT
        return {"lin_r.weight": own, "lin_l.weight": neighbours, "lin_l.bias": layer.bias}

    assert_matches(layer, pyg.nn.SAGEConv(inputs, outputs, aggregator, normalize), weights, inputs)


@sizes
@pytest.mark.parametrize(("last", "heads"), [(False, 1), (False, 2), (True, 1), (True, 3)])
def test_gat(inputs, outputs, last, heads):
    layer = nn.GAT(inputs, outputs, last, heads, heads)
    oracle = pyg.nn.GATConv(inputs, outputs if last else outputs // heads, heads, concat=not last)

    def weights():
        source, own = layer.vectors[:, None]
        return {
            "lin.weight": layer.weight[0].T,
            "att_src": source,
            "att_dst": own,
            "bias": layer.bias,
        }

    assert_matches(layer, oracle, weights, inputs)


def node_by_node(function, h, width):
    rows = [
        function(h[row > 0]) if row.any() else torch.zeros(width) for row in adjacency_of(GRAPH)
    ]
    return torch.stack(rows)


def test_pool_aggregator():
    pool, h = nn.SAGE(5, 4, False, "pool").aggregator, torch.randn(60, 5, requires_grad=True)
    theirs = node_by_node(lambda rows: (rows @ pool.weight[0] + pool.bias).relu().amax(0), h, 5)
    assert_same_function(pool(whole(GRAPH), h, None), theirs, [h, pool.weight])


def test_lstm_aggregator_reads_each_node_alone_and_in_order():
    lstm, h = nn.SAGE(5, 4, False, "lstm").aggregator, torch.randn(60, 5, requires_grad=True)
    theirs = node_by_node(lambda rows: lstm.lstm(rows)[0][-1], h, 5)
    assert_same_function(lstm(whole(GRAPH), h, None), theirs, [h, *lstm.parameters()])


def test_lstm_aggregator_shuffles_in_training_whatever_the_batch_mates():
    lstm, h, nodes = (
        nn.SAGE(5, 4, False, "lstm").aggregator,
        torch.randn(60, 5),
        some_nodes(GRAPH, 9),
    )
    block, rows = ops.compact(
        ops.block_of(ops.in_edges(GRAPH, nodes), nodes, GRAPH.weighted_degree)
    )
    shuffled = lstm(whole(GRAPH), h, ops.Key.of(0))
    assert_close(lstm(block, h[rows], ops.Key.of(0)), shuffled[nodes])
    assert not shuffled.allclose(lstm(whole(GRAPH), h, ops.Key.of(1)), atol=1e-3)


@pytest.mark.parametrize(
    ("conv", "options"),
    [
        ("GATv2Conv", {"heads": 2}),
        ("gin", {}),
        ("TransformerConv", {}),
        ("EdgeConv", {}),
        ("GraphConv", {"aggr": "max"}),
    ],
)
def test_pyg_layer_on_a_block_gives_its_whole_graph_output(conv, options):
    layer, h, nodes = PyG(6, 8, False, conv, **options), torch.randn(60, 6), some_nodes(GRAPH, 9)
    block = ops.block_of(ops.in_edges(GRAPH, nodes), nodes, GRAPH.weighted_degree)
    assert_close(layer(block, h, ops.IDENTITY), layer.conv(h, EDGES)[nodes])


@pytest.mark.parametrize("conv", ["GCNConv", "TAGConv", "SGConv", "ChebConv", "NoSuchConv"])
def test_pyg_layers_that_need_the_whole_graph_are_refused(conv):
    with pytest.raises(UserError, match=conv):
        PyG(6, 8, False, conv)


def test_sgc_and_sign_propagate_as_pyg_does(monkeypatch):
    monkeypatch.setattr(Memory, "chunk_floats", 200)
    edges = edge_index_of(random_graph())
    data, oracle = dataset_on(random_graph()), pyg.nn.SGConv(12, 12, K=3, bias=False)
    torch.nn.init.eye_(oracle.lin.weight)
    assert_close(
        nn.SGC(12, 3, layers=3).view(data, Memory()).features, oracle(data.features, edges)
    )
    looped = pyg.data.Data(data.features, pyg.utils.add_self_loops(edges, num_nodes=60)[0])
    signed = pyg.transforms.SIGN(2)(looped)
    assert_close(
        nn.SIGN(12, 3, layers=2).view(data, Memory()).features,
        torch.cat([signed.x, signed.x1, signed.x2], 1),
    )


@pytest.mark.parametrize("norm", ["batch", "layer"])
def test_network_with_norms_and_residual_links(norm):
    data, block = dataset_on(GRAPH), whole(GRAPH)
    network = learner_for(
        data, "model=gcn", "model.layers=4", f"model.norm={norm}", "model.residual=true"
    ).network
    h = data.features
    for depth, layer in enumerate(network.encoder.layers[:-1]):
        z = layer(block, h, ops.IDENTITY)
        z = F.batch_norm(z, None, None, training=True) if norm == "batch" else F.layer_norm(z, [8])
        h = z.relu() + (h if depth else 0)
    theirs = network.encoder.layers[-1](block, h, ops.IDENTITY)
    assert_close(network(Batch([block] * 4, block.own), data.features), theirs)


def test_fused_dropout_is_the_plain_one():
    data, batch = dataset_on(GRAPH), Batch([whole(GRAPH)] * 3, whole(GRAPH).own)
    network, key = (
        learner_for(data, "model.layers=3", "model.input_dropout=0.2").network,
        ops.Key.of(0),
    )
    fused, plain = (
        network(batch, data.features, key),
        network(batch, data.features, key, lambda *given: ops.activate(*given[2:])),
    )
    assert_same_function(fused, plain, list(network.parameters()))
    assert not fused.allclose(network(batch, data.features), atol=1e-3)
