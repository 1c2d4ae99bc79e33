"""The sampling primitives, against dense adjacency matrices."""

from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gnnscale import ops

from support import adjacency_of, assert_close, dense, graph_of, graphs, random_graph, some_nodes

KEY = ops.Key.of(7)


@given(graphs, st.integers(1, 40))
def test_sample_edges_draws_distinct_real_edges(graph, fanout):
    nodes = some_nodes(graph, 100)
    edges, degree = ops.sample_edges(graph, nodes, fanout, KEY), graph.degree[nodes]
    drawn = dense(edges, graph.nodes)
    assert (
        (drawn > 0).sum(1).tolist()
        == degree.clamp(max=fanout).tolist()
        == edges.indptr.diff().tolist()
    )
    assert_close(
        drawn, adjacency_of(graph)[nodes] * (drawn > 0) * (degree / fanout).clamp(min=1)[:, None]
    )


def test_every_subset_of_neighbours_is_equally_likely():
    graph, node = graph_of(torch.ones(6, 6)), torch.tensor([0]).int()
    draws = (ops.sample_edges(graph, node, 2, ops.Key.of(i)).sources.tolist() for i in range(5000))
    counts = Counter(map(frozenset, draws))
    assert len(counts) == 10
    assert all(430 < count < 570 for count in counts.values())


@given(graphs, st.integers(1, 10))
def test_thin_edges_shares_one_draw_for_each_source(graph, fanout):
    nodes, draws = some_nodes(graph, 100), ops.uniform(KEY, torch.arange(graph.nodes).int())
    expected = adjacency_of(graph)[nodes] * (draws < fanout / graph.degree[nodes, None])
    assert_close(dense(ops.thin_edges(graph, nodes, fanout, KEY), graph.nodes), expected)


@given(graphs, st.integers(0, 100))
def test_edges_between(graph, count):
    nodes, sources = some_nodes(graph, 80), some_nodes(graph, count, seed=1)
    edges = ops.edges_between(graph, nodes, sources, positions=True)
    allowed = torch.isin(torch.arange(graph.nodes), sources)
    assert_close(dense(edges, graph.nodes), adjacency_of(graph)[nodes] * allowed)
    assert graph.indices[edges.positions].equal(edges.sources)


@given(graphs, st.lists(st.integers(1, 30), min_size=1, max_size=6))
def test_induce_scopes(graph, sizes):
    hub = torch.tensor([0]).int()
    scopes = [
        torch.cat([hub, some_nodes(graph, size, seed)]).unique() for seed, size in enumerate(sizes)
    ]
    starts, members = torch.tensor([0, *map(len, scopes)]).cumsum(0), torch.cat(scopes)
    expected = torch.block_diag(*(adjacency_of(graph)[scope][:, scope] for scope in scopes))
    assert_close(dense(ops.induce_scopes(graph, starts, members), len(members)), expected)


@given(graphs)
def test_tally(graph):
    nodes = some_nodes(graph, 20)
    values = 1 + nodes.float()
    found, sums = ops.tally(graph, nodes, values)
    expected = values @ (adjacency_of(graph)[nodes] > 0).float()
    assert sorted(found.tolist()) == expected.nonzero().flatten().tolist()
    assert_close(sums, expected[found])


@given(st.lists(st.integers(0, 30), unique=True), st.lists(st.integers(0, 30)))
def test_relabel_numbers_by_first_appearance(known, ids):
    distinct, local = ops.relabel(torch.tensor(known).int(), torch.tensor(ids).int(), 31)
    assert distinct.tolist() == list(dict.fromkeys(known + ids))
    assert distinct[local].tolist() == ids


@given(graphs)
def test_walks_follow_edges_or_stay_at_dead_ends(graph):
    visited = ops.walk(graph, some_nodes(graph, 50), 3, KEY)
    here, there = visited[:-1].flatten(), visited[1:].flatten()
    assert torch.where(
        graph.degree[here] > 0, adjacency_of(graph)[here, there] > 0, here == there
    ).all()


def test_join_adds_matrices():
    graph = random_graph()
    lists = [
        ops.in_edges(graph, some_nodes(graph, 9)),
        ops.sample_edges(graph, some_nodes(graph, 9, 1), 2, KEY),
    ]
    assert_close(dense(ops.join(*lists), 60), sum(dense(edges, 60) for edges in lists))


def test_uniform_numbers_are_even_and_unrelated():
    ids = torch.arange(200_000).int()
    first, second = ops.uniform(KEY.fold(0), ids), ops.uniform(KEY.fold(1), ids)
    assert first.histc(10, 0, 1).tolist() == pytest.approx([20_000] * 10, rel=0.03)
    assert torch.stack([first, second, first.roll(1)]).corrcoef().triu(1).abs().max() < 0.01
