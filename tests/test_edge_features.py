"""Features on edges: the layers that read them, and how they are stored."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric import nn as pyg

from gnnscale import ops
from gnnscale.core.dataset import EdgeFeatures
from gnnscale.errors import UserError
from gnnscale.nn import GAT, GIN, SAGE
from gnnscale.nn.edges import WithEdgeMean

from support import (
    SAMPLERS,
    assert_close,
    assert_same_function,
    batches,
    dataset_on,
    edge_index_of,
    full_batch,
    infer,
    learner_for,
    random_graph,
    read_table,
    run_for,
    whole,
    write_table,
)

unweighted = st.builds(
    random_graph, st.integers(3, 150), st.sampled_from([0, 0.05]), st.integers(0, 9), st.booleans()
)


def with_features(graph, width=5):
    torch.manual_seed(0)
    table = torch.randn(7, width) * (torch.rand(7, width) < 0.6)
    return replace(graph, edge_rows=torch.randint(7, (graph.edges,)).int(), edge_table=table)


def check_gin(graph, width, has_features):
    graph = with_features(graph)
    layer = GIN(width, 9, False, 2, None, 5 * has_features)
    mlp = torch.nn.Sequential(torch.nn.Linear(width, 18), torch.nn.ReLU(), torch.nn.Linear(18, 9))
    theirs = pyg.GINEConv(mlp, edge_dim=5) if has_features else pyg.GINConv(mlp)
    mlp[0].weight.data, mlp[0].bias.data = layer.first.data[0].T, layer.first_bias.data
    mlp[2].weight.data, mlp[2].bias.data = layer.second.data[0].T, layer.bias.data
    h = torch.randn(graph.nodes, width, requires_grad=True)
    ours = layer(whole(graph), h, ops.IDENTITY)
    if not has_features:
        assert_same_function(ours, theirs(h, edge_index_of(graph)), [h])
        return
    mapped = {"lin.weight": layer.edge_map[:-1].T, "lin.bias": layer.edge_map[-1]}
    given = h, edge_index_of(graph), graph.edge_table[graph.edge_rows]
    expected = torch.func.functional_call(theirs, mapped, given)
    assert_same_function(ours, expected, [h, layer.edge_map])


test_gin_is_pygs = given(unweighted, st.sampled_from([3, 64, 70]), st.booleans())(check_gin)


def check_gat(graph, width, heads):
    graph = with_features(graph)
    layer = GAT(width, 6 * heads, False, heads, edge_width=5)
    theirs = pyg.GATConv(width, 6, heads, edge_dim=5)
    mapped = {
        "lin.weight": layer.weight[0].T,
        "att_src": layer.vectors[:1],
        "att_dst": layer.vectors[1:],
        "att_edge": torch.ones(1, heads, 6) / 6,
        "lin_edge.weight": layer.edge_vectors[0].T.repeat_interleave(6, 0),
    }
    h = torch.randn(graph.nodes, width, requires_grad=True)
    given = h, edge_index_of(graph), graph.edge_table[graph.edge_rows]
    expected = torch.func.functional_call(theirs, mapped, given)
    assert_same_function(layer(whole(graph), h, ops.IDENTITY), expected, [h, layer.edge_vectors])


test_gat_is_pygs = given(unweighted, st.sampled_from([2, 40]), st.integers(1, 3))(check_gat)


@settings(max_examples=10)
@given(unweighted)
def test_sage_averages_a_message_of_the_source_and_the_edge(graph):
    graph = with_features(graph)
    layer = WithEdgeMean(SAGE(4, 3, False), 5, 3)
    h = torch.randn(graph.nodes, 4, requires_grad=True)
    sources, destinations = edge_index_of(graph)
    own, of_sources = layer.layer.weight
    messages = h[sources] @ of_sources + graph.edge_table[graph.edge_rows] @ layer.weight[0]
    expected = h @ own + pyg.MeanAggregation()(messages, destinations, dim_size=graph.nodes)
    assert_same_function(layer(whole(graph), h, ops.IDENTITY), expected, [h, layer.weight])


def featured_data():
    """An edge's features are its two ends."""
    graph = random_graph(80, 0.08)
    data = dataset_on(graph)
    features = EdgeFeatures(
        torch.arange(graph.edges).int(), edge_index_of(graph).T.contiguous() / 80
    )
    return replace(data, edge_features=features, schema=replace(data.schema, edge_features=2))


@pytest.mark.parametrize("task", ["node", "link"])
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_features_follow_their_edges_through_every_sampler(sampler, task):
    learner = learner_for(featured_data(), "model=sage", f"sampler={sampler}", f"task={task}")
    for block in next(batches(learner)).blocks:
        sources = block.sources if block.ids is None else block.ids[block.sources]
        ends = torch.stack([sources, ops.per_edge(block, block.destination_ids)], 1)
        assert_close(block.edge_table[block.edge_rows], ends / 80)


@pytest.mark.parametrize(
    "keys",
    [
        "model=gin",
        "model=gin model.projection=false",
        "model=gat model.learned_residual=true",
        "model=gcn model.edge_features=true",
        "model=pyg model.conv=GINEConv",
        "model=pyg model.conv=TransformerConv",
    ],
)
def test_inference_in_chunks_is_the_full_batch_and_reads_them(keys):
    learner = learner_for(featured_data(), *keys.split())
    nodes = torch.arange(80).int()
    outputs = infer(learner, nodes, chunk_floats=2000)
    assert_close(outputs, full_batch(learner.network, learner.data))
    learner.data.graph.edge_table.mul_(-9)
    assert not torch.allclose(outputs, infer(learner, nodes))


def features_by_pair(data):
    rows = data.edge_features.table[data.edge_features.rows]
    return dict(zip(map(tuple, edge_index_of(data.graph).T.tolist()), rows.tolist(), strict=True))


@settings(max_examples=15)
@given(st.integers(0, 999), st.booleans(), st.sampled_from([2, 1000]))
def test_repeats_take_their_mean_and_a_reverse_its_edges_row(
    tmp_path_factory, seed, directed, kinds
):
    random = np.random.default_rng(seed)
    ends = random.integers(0, 9, (2, 40))
    flags = random.integers(0, 2, (kinds, 12)).astype(np.float32)[random.integers(0, kinds, 40)]
    path = tmp_path_factory.mktemp("edges") / "graph.npz"
    np.savez(path, edge_index=ends, edge_attr=flags, num_nodes=9)
    data = run_for("dataset=files", f"dataset.path={path}", f"dataset.directed={directed}").stored
    for pair, row in features_by_pair(data).items():
        is_given = (pair == ends.T).all(1)
        is_given = is_given if is_given.any() else (pair[::-1] == ends.T).all(1)
        assert row == pytest.approx(flags[is_given].mean(0))


def write_payments(folder, header=("from", "to", "Amount", "kind", "currency", "row id", "fraud")):
    """A large payment is fraud, unless it is of the kind b."""
    random = np.random.default_rng(0)
    rows = []
    for number in range(600):
        amount, kind = round(random.normal(50, 9), 2), random.choice(["a", "b"])
        ends = random.choice(60, 2, replace=False)
        rows.append([*ends, amount, kind, "EUR", number, int(amount > 50 and kind == "a")])
    write_table(folder / "edges.csv", header, rows)
    write_table(folder / "nodes.csv", ["id", "x", "label"], [[n, n % 7, n % 2] for n in range(60)])
    return "dataset=files", f"dataset.path={folder}"


@pytest.mark.parametrize(
    ("keys", "names"),
    [
        ("", {"Amount", "kind", "fraud"}),
        ("dataset.ignore=[amount]", {"kind", "fraud"}),
        ("dataset.edge_features=[kind]", {"kind"}),
        ("dataset.edge_features=false", set()),
        ("task=edge dataset.label=fraud", {"Amount", "kind"}),
    ],
)
def test_an_edge_tables_other_columns_are_features(tmp_path, keys, names):
    schema = run_for(*write_payments(tmp_path), *keys.split()).stored.schema
    encodings = schema.spec["edge_columns"].get("node__edge__node", [])
    assert {encoding["name"] for encoding in encodings} == names


def test_a_column_with_no_header_is_one_only_if_it_is_named(tmp_path):
    source = *write_payments(tmp_path, None), "dataset.source=1", "dataset.target=2"
    assert run_for(*source).stored.edge_features is None
    assert run_for(*source, "dataset.edge_features=[3]").stored.schema.edge_features == 1
    with pytest.raises(UserError, match="No edge table has a column '9'"):
        _ = run_for(*source, "dataset.edge_features=[9]").stored


@pytest.mark.parametrize(
    "keys", ["dataset.virtual_node=true", "dataset.inductive=true", "task=link"]
)
def test_a_derived_graph_keeps_its_edges_features(tmp_path, keys):
    parts = run_for(*write_payments(tmp_path), "dataset.directed=true", "model=sage", keys)
    stored = features_by_pair(parts.stored)
    data = parts.training_data
    ids = parts.stored.train.nodes if "inductive" in keys else torch.arange(61)
    block = whole(data.graph)
    ends = torch.stack([ids[block.sources], ids[ops.per_edge(block, block.own)]], 1)
    if block.relation is not None:  # of the reversed twin
        ends = ends.where(block.relation.unsqueeze(1) == 0, ends.flip(1))
    rows = data.edge_features.table[data.edge_features.rows]
    for pair, row in zip(ends.tolist(), rows.tolist(), strict=True):
        assert row == ([0] * len(row) if 60 in pair else stored[tuple(pair)])


def test_a_rows_own_columns_reach_the_head_and_predict(cli, tmp_path):
    result = cli.train("task=edge", *write_payments(tmp_path), "dataset.label=fraud")
    assert result["test"] > 0.9
    header = ["from", "to", "kind", "amount"]
    write_table(tmp_path / "run/new.csv", header, [[1, 2, "a", 70], [1, 2, "a", 30]])
    cli("predict", "run", "--pairs", "run/new.csv", "-o", "run/out.csv")
    assert [row["prediction"] for row in read_table(tmp_path / "run/out.csv")] == ["1", "0"]
    write_table(tmp_path / "run/bare.csv", header[:2], [[1, 2]])
    assert "no column" in cli("predict", "run", "--pairs", "run/bare.csv").stderr
    bare = "dataset.edges=run/bare.csv", "dataset.accept_changes=true"
    assert "reads the edges' kind, Amount" in cli("predict", "run", *bare).stderr
