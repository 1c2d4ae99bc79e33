"""Choosing edges and nodes. Work is shared out by edge, so a hub is no slower than its edges."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from gnnscale.core.graph import Graph
from gnnscale.ops.backends import mode
from gnnscale.ops.cuda.gather import gather
from gnnscale.ops.cuda.hashing import below, hash64, hashes, hashes32
from gnnscale.ops.cuda.launch import launch
from gnnscale.ops.cuda.numbering import edge_rows, offsets, relabel, transpose
from gnnscale.ops.forms import Edges, Mixing
from gnnscale.ops.keys import Key


@triton.jit
def _floyd(
    key,
    nodes,
    degrees,
    indptr,
    out,
    rows,
    FANOUT: tl.constexpr,
    ROWS: tl.constexpr,
    SLOTS: tl.constexpr,
):
    """Overwrite the offsets of each row that has more edges than the fanout with distinct draws."""
    i = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    degree = tl.load(degrees + i, i < rows, 0)
    slots = tl.arange(0, SLOTS)[None, :]
    row_key = hash64(tl.load(key), tl.load(nodes + i, i < rows, 0))
    picks = tl.full((ROWS, SLOTS), -1, tl.int32)
    j = tl.program_id(0) * 0
    while j < FANOUT:
        top = degree - FANOUT + j
        pick = ((hash64(row_key, j).to(tl.uint64) >> 32).to(tl.int64) * (top + 1) >> 32).to(
            tl.int32
        )
        seen = tl.max((picks == pick[:, None]).to(tl.int32), 1) > 0
        picks = tl.where(slots == j, tl.where(seen, top.to(tl.int32), pick)[:, None], picks)
        j += 1
    to = tl.load(indptr + i, i < rows, 0)[:, None] + slots
    tl.store(out + to, picks.to(tl.int64), (degree > FANOUT)[:, None] & (slots < FANOUT))


def _extents(graph: Graph, nodes: Tensor) -> tuple[Tensor, Tensor]:
    starts = graph.indptr.index_select(0, nodes)
    return starts, graph.indptr[1:].index_select(0, nodes) - starts


def sample_edges(
    graph: Graph, nodes: Tensor, fanout: int, key: Key | None, positions: bool
) -> Edges:
    starts, degrees = _extents(graph, nodes)
    fanout = graph.nodes if key is None else min(fanout, graph.nodes)
    counts = degrees if key is None else degrees.clamp(max=fanout)
    indptr = offsets(counts)
    edges = int(indptr[-1]) if mode.padding is None else min(len(nodes) * fanout, graph.edges)
    rows, real = edge_rows(indptr, edges)
    within = torch.arange(edges, device=nodes.device) - indptr[rows]
    weight = None
    if key is not None:
        slots = triton.next_power_of_2(max(fanout, 1))
        shape = {"FANOUT": fanout, "ROWS": max(1, 512 // slots), "SLOTS": slots}
        grid = (triton.cdiv(len(nodes), shape["ROWS"]) if edges else 0,)
        launch(_floyd, grid, key.word, nodes, degrees, indptr, within, len(nodes), **shape)
        weight = (degrees / counts.clamp(min=1))[rows]
    places = (starts[rows] + within).where(real, 0)
    sources = graph.indices[places].where(real, graph.nodes - 1)
    return Edges(indptr, sources, weight, places)


def _every_edge(graph: Graph, nodes: Tensor) -> tuple[Edges, Tensor]:
    edges = sample_edges(graph, nodes, -1, None, True)
    return edges, edge_rows(edges.indptr, len(edges.sources))[0]


def _kept(edges: Edges, keep: Tensor) -> Edges:
    assert edges.positions is not None
    places = keep.nonzero().squeeze(1)
    return Edges(
        torch.searchsorted(places, edges.indptr),
        edges.sources[places],
        None,
        edges.positions[places],
    )


def thin_edges(graph: Graph, nodes: Tensor, fanout: int, key: Key, positions: bool) -> Edges:
    edges, rows = _every_edge(graph, nodes)
    thresholds = (min(fanout, graph.nodes) << 32) // edges.indptr.diff().clamp(min=1)
    return _kept(edges, hashes32(key, edges.sources) <= thresholds[rows])


def edges_between(graph: Graph, nodes: Tensor, sources: Tensor, positions: bool) -> Edges:
    edges = sample_edges(graph, nodes, -1, None, True)
    members = nodes.new_zeros(graph.nodes, dtype=torch.bool).index_fill_(0, sources.long(), True)
    return _kept(edges, members[edges.sources])


def induce_scopes(graph: Graph, starts: Tensor, members: Tensor) -> Edges:
    scopes = edge_rows(starts, len(members))[0] << 32
    edges, rows = _every_edge(graph, members)
    pairs = scopes | members
    wanted = scopes[rows] | edges.sources
    places = torch.searchsorted(pairs, wanted, out_int32=True).clamp(max=len(pairs) - 1)
    return _kept(edges._replace(sources=places), pairs[places] == wanted)


def tally(graph: Graph, nodes: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    edges = sample_edges(graph, nodes, -1, None, False)
    found, local = relabel(nodes[:0], edges.sources, graph.nodes)
    indptr, rows, _ = transpose(edges.indptr, local, len(found), False)
    return found, gather(Mixing.summing(indptr, rows), values.unsqueeze(1)).squeeze(1)


def walk(graph: Graph, roots: Tensor, length: int, key: Key) -> Tensor:
    visited = roots.repeat(length + 1, 1)
    keys = hashes(key.word, torch.arange(len(roots), device=roots.device))
    for step in range(1, length + 1 if graph.edges else 0):
        starts, degrees = _extents(graph, visited[step - 1])
        places = (starts + below(keys, keys.new_full((), step), degrees)).clamp(max=graph.edges - 1)
        visited[step] = graph.indices[places].where(degrees > 0, visited[step - 1])
    return visited
