"""Choosing edges and nodes. Work is shared out by edge, so a hub is no slower than its edges."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from gnnscale.core.graph import Graph
from gnnscale.ops.cuda.gather import gather
from gnnscale.ops.cuda.hashing import below, hash64, hashes32
from gnnscale.ops.cuda.launch import ceil_div, kernel, launch, launch_over, places, power_of_two
from gnnscale.ops.cuda.numbering import edge_rows, relabel, row_of, transpose
from gnnscale.ops.forms import Edges, Mixing
from gnnscale.ops.keys import Key


@triton.jit
def _extent(indptr, row, live):
    start = tl.load(indptr + row, live, 0)
    return start, tl.load(indptr + row + 1, live, 0) - start


@kernel()
def _counts(count, graph_indptr, nodes, most, out, PADDED: tl.constexpr, BLOCK: tl.constexpr):
    """A zero, then how many edges each node gets."""
    at, live = places(count, BLOCK)
    is_node = live & (at > 0)
    node = tl.load(nodes + at - 1, is_node, 0)
    if PADDED:
        is_node = is_node & ((at == 1) | (node != tl.load(nodes)))
    tl.store(out + at, tl.minimum(_extent(graph_indptr, node, is_node)[1], most), live)


@kernel()
def _floyd(
    key, graph_indptr, nodes, indptr, out, rows, fanout, ROWS: tl.constexpr, SLOTS: tl.constexpr
):
    """Floyd's algorithm: distinct offsets, for each row that has more edges than the fanout."""
    row, live = places(rows, ROWS)
    node = tl.load(nodes + row, live, 0)
    degree = _extent(graph_indptr, node, live)[1]
    to, count = _extent(indptr, row, live)
    row_key = hash64(tl.load(key), node)
    slots = tl.arange(0, SLOTS)[None, :]
    picks = tl.full((ROWS, SLOTS), -1, tl.int32)
    j = fanout * 0
    while j < fanout:
        top = degree - fanout + j
        pick = below(row_key, j, top + 1).to(tl.int32)
        seen = tl.max((picks == pick[:, None]).to(tl.int32), 1) > 0
        picks = tl.where(slots == j, tl.where(seen, top.to(tl.int32), pick)[:, None], picks)
        j += 1
    tl.store(out + to[:, None] + slots, picks, (degree > count)[:, None] & (slots < count[:, None]))


@kernel()
def _take(
    edges,
    graph_indptr,
    graph_indices,
    nodes,
    indptr,
    rows,
    sources,
    weight,
    positions,
    BLOCK: tl.constexpr,
):
    """Turn the offsets in `sources` into nodes. Spare edges come from the first node."""
    e, live = places(edges, BLOCK)
    real = e < tl.load(indptr + rows)
    row = row_of(indptr, rows, e)
    first, count = _extent(indptr, row, real)
    start, degree = _extent(graph_indptr, tl.load(nodes + row), real)
    is_drawn = count < degree
    position = start + tl.where(is_drawn, tl.load(sources + e, is_drawn, 0), e - first)
    source = tl.load(graph_indices + position, real, 0)
    tl.store(sources + e, tl.where(real, source, tl.load(nodes)), live)
    if weight is not None:
        share = tl.div_rn(degree.to(tl.float32), tl.maximum(count, 1).to(tl.float32))
        tl.store(weight + e, share, live)
    if positions is not None:
        tl.store(positions + e, tl.where(real, position, 0), live)


def sample_edges(
    graph: Graph, nodes: Tensor, fanout: int, key: Key | None, positions: bool
) -> Edges:
    rows = len(nodes)
    most = 2**31 - 1 if key is None else min(fanout, graph.nodes)
    indptr = graph.indptr.new_empty(rows + 1)
    launch_over(rows + 1, _counts, graph.indptr, nodes, most, indptr, PADDED=graph.padded)
    indptr.cumsum_(0)
    edges = min(rows * most, graph.edges) if graph.padded else int(indptr[-1])
    sources = nodes.new_empty(edges)
    weight = None if key is None else nodes.new_empty(edges, dtype=torch.float32)
    taken = indptr.new_empty(edges) if positions else None
    if key is not None and edges:
        slots = power_of_two(most)
        tile = max(1, 512 // slots)
        arrays = key.word, graph.indptr, nodes, indptr, sources
        launch(_floyd, (ceil_div(rows, tile),), *arrays, rows, most, ROWS=tile, SLOTS=slots)
    launch_over(
        edges, _take, graph.indptr, graph.indices, nodes, indptr, rows, sources, weight, taken
    )
    return Edges(indptr, sources, weight, taken)


def _kept(edges: Edges, keep: Tensor) -> Edges:
    kept = keep.nonzero().squeeze(1)
    positions = None if edges.positions is None else edges.positions[kept]
    return Edges(torch.searchsorted(kept, edges.indptr), edges.sources[kept], None, positions)


def thin_edges(graph: Graph, nodes: Tensor, fanout: int, key: Key, positions: bool) -> Edges:
    edges = sample_edges(graph, nodes, -1, None, positions)
    rows = edge_rows(edges.indptr, len(edges.sources))
    thresholds = (min(fanout, graph.nodes) << 32) // edges.indptr.diff().clamp(min=1)
    return _kept(edges, hashes32(key, edges.sources) <= thresholds.index_select(0, rows))


def edges_between(graph: Graph, nodes: Tensor, sources: Tensor, positions: bool) -> Edges:
    edges = sample_edges(graph, nodes, -1, None, positions)
    members = nodes.new_zeros(graph.nodes, dtype=torch.bool).index_fill_(0, sources.long(), True)
    return _kept(edges, members.index_select(0, edges.sources))


def induce_scopes(graph: Graph, starts: Tensor, members: Tensor) -> Edges:
    scopes = edge_rows(starts, len(members)).long() << 32
    edges = sample_edges(graph, members, -1, None, True)
    pairs = scopes | members
    wanted = scopes.index_select(0, edge_rows(edges.indptr, len(edges.sources))) | edges.sources
    rows = torch.searchsorted(pairs[:-1], wanted, out_int32=True)
    return _kept(edges._replace(sources=rows), pairs.index_select(0, rows) == wanted)


def tally(graph: Graph, nodes: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    edges = sample_edges(graph, nodes, -1, None, False)
    distinct, local = relabel(nodes[:0], edges.sources, graph.nodes, False)
    indptr, rows, _ = transpose(edges.indptr, local, len(distinct), False)
    return distinct, gather(Mixing.summing(indptr, rows), values.unsqueeze(1)).squeeze(1)


@kernel()
def _walk(roots, indptr, indices, key, visited, length, BLOCK: tl.constexpr):
    at, live = places(roots, BLOCK)
    walk_key = hash64(tl.load(key), at)
    node = tl.load(visited + at, live, 0)
    step = length * 0
    while step < length:
        step += 1
        start, degree = _extent(indptr, node, live)
        there = tl.load(indices + start + below(walk_key, step, degree), degree > 0, 0)
        node = tl.where(degree > 0, there, node)
        tl.store(visited + step.to(tl.int64) * roots + at, node, live)


def walk(graph: Graph, roots: Tensor, length: int, key: Key) -> Tensor:
    visited = roots.repeat(length + 1, 1)
    launch_over(len(roots), _walk, graph.indptr, graph.indices, key.word, visited, length)
    return visited
