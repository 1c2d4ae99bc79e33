"""Primitives about pairs of nodes. They run on the host, whichever device the model is on."""

import functools
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gnnscale.core.batch import Block
from gnnscale.core.graph import Graph
from gnnscale.ops.edges import arange, ascending, compact, relabel
from gnnscale.ops.forms import PER_EDGE
from gnnscale.ops.staging import moved_block

HOST = torch.device("cpu")
LONG_LIST = 256  # from which torch's top-k is the faster


@functools.cache
def _kernels() -> Any:
    from gnnscale.ops.cpu import pairs

    return pairs


def find_edges(graph: Graph, rows: Tensor, columns: Tensor) -> Tensor:
    """Each edge's place in a graph whose rows are ascending, or -1."""
    out = torch.empty(len(rows), dtype=torch.int64)
    _kernels().find(graph.indptr, graph.indices, rows.contiguous(), columns.contiguous(), out)
    return out


def overlaps(graph: Graph, pairs: Tensor) -> Tensor:
    """Two rows: each pair's common neighbours, and their resource allocation index."""
    out = torch.zeros(len(pairs), 2)
    _kernels().overlaps(graph.indptr, graph.indices, pairs.contiguous(), out)
    return out.T


def overlap_rows(graph: Graph, sources: Tensor, candidates: range) -> Tensor:
    """The same, as (2, sources, candidates)."""
    out = torch.zeros(2, len(sources), len(candidates))
    _kernels().overlap_rows(graph.indptr, graph.indices, sources, candidates.start, out)
    return out


class Balls:
    """Searches of a few hops from a node. Closeness falls from 1 there to 0 past twice as many."""

    def __init__(self, graph: Graph) -> None:
        self.arrays = graph.indptr, graph.indices
        shape = 2 * torch.get_num_threads(), graph.nodes + 1
        # Only the pages that searches touch take memory.
        self.scratch = [torch.from_numpy(np.zeros(shape, np.int32)) for _ in range(2)]

    def around(self, pairs: Tensor, hops: int) -> Tensor:
        """Each pair's closeness, and the edges near each end, leaving out an edge between them."""
        out = torch.zeros(len(pairs), 3)
        if hops:
            _kernels().balls(*self.arrays, pairs.contiguous(), hops, *self.scratch, out)
        return out

    def closeness(self, sources: Tensor, candidates: range, hops: int) -> Tensor:
        out = torch.zeros(len(sources), len(candidates))
        if hops:
            _kernels().closeness_rows(
                *self.arrays, sources, candidates.start, 2 * hops, *self.scratch, out
            )
        return out


def rank_in_rows(scores: Tensor, queries: Tensor, indptr: Tensor, siblings: Tensor) -> Tensor:
    """From 1, with ties at their mean. A query is a row and a column, one of that row's `siblings`.

    It is ranked without the other siblings, and then with them.
    """
    out = torch.empty(len(queries), 2)
    _kernels().rank(scores, queries.contiguous(), indptr, siblings, out)
    return out


def top_of_rows(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each row's highest scores, and their columns."""
    from gnnscale.ops.cpu import lists

    count = min(count, scores.shape[1])
    if count >= LONG_LIST:
        return scores.topk(count)
    found = _new_lists(count, Graph.edgeless(len(scores)))
    lists.top_of_rows(scores, found)
    return found.scores, found.columns


def top_of_products(
    rows: Tensor, candidates: Tensor, count: int, barred: Graph
) -> tuple[Tensor, Tensor]:
    """Likewise for `rows @ candidates.T`, less each row's ascending `barred` columns."""
    from gnnscale.ops.cpu import lists

    found = _new_lists(min(count, len(candidates)), barred)
    lists.top_of_products(rows, candidates, found)
    return found.scores, found.columns


def _new_lists(count: int, barred: Graph) -> Any:
    from gnnscale.ops.cpu.lists import Lists

    scores = torch.full((barred.nodes, count), -torch.inf)
    return Lists(scores, torch.zeros_like(scores, dtype=torch.int32), barred.indptr, barred.indices)


class Hidden(NamedTuple):
    """Edges to leave out, by destination."""

    ends: Tensor  # the distinct destinations, ascending
    indptr: Tensor
    keys: Tensor  # relation << 32 | source, ascending for each destination
    lost: Tensor  # of each destination's degree
    nodes: int  # of the graph

    @classmethod
    def among(cls, graph: Graph, pairs: Tensor, relations: list[int]) -> "Hidden":
        """The graph's edges of those relations between each pair, in either direction."""
        count = len(graph.types.relations) if graph.types else 1
        by_row = graph.by_relation if graph.types else graph
        destinations, sources = torch.cat([pairs, pairs.flip(1)]).T
        rows = torch.cat([destinations * count + relation for relation in relations])
        found = find_edges(by_row, rows, sources.repeat(len(relations)))
        places, firsts = map(torch.from_numpy, np.unique(found[found >= 0], return_index=True))
        destinations = rows[found >= 0][firsts] // count
        ends, sizes = destinations.unique_consecutive(return_counts=True)
        indptr = torch.cat([sizes.new_zeros(1), sizes.cumsum(0)])
        keys = graph.indices[places].long()
        if graph.relation is not None:
            keys |= graph.relation[places].long() << 32
        lost = sizes.float()
        if graph.weight is not None:
            lost = torch.segment_reduce(graph.weight[places], "sum", offsets=indptr, unsafe=True)
        return cls(ends, indptr, keys, lost, graph.nodes)

    def places_of(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """Which of the nodes are among `ends`, and where."""
        _, places = relabel(self.ends, ids, self.nodes)
        rows = (places < len(self.ends)).nonzero().squeeze(1)
        return rows, places[rows]


def hide_edges(block: Block, hidden: Hidden) -> Block:
    """As if the graph did not have them: they leave the edges, the degrees and the corrections."""
    if not len(hidden.ends):
        return block
    device = block.own.device
    if block.table_rows > 16 * (len(block.sources) + block.destinations):
        block, _ = compact(block)  # a step must not cost a pass over the graph
    block = moved_block(block, HOST)
    rows, places = hidden.places_of(block.destination_ids)
    dropped, indptr = _hidden_in(block, rows, hidden, places)
    arrays: Any = {
        name: _without(dropped, array)
        for name in PER_EDGE
        if (array := getattr(block, name)) is not None
    }
    degree = block.degree.clone()
    ends, lost = (hidden.ends, slice(None)) if block.ids is None else hidden.places_of(block.ids)
    degree[ends] = (degree[ends] - hidden.lost[lost]).clamp(min=0)
    if block.weight is not None and not block.symmetric:
        # A mean that is one neighbour short would mark the ends of a target.
        own = block.own[rows]
        shares = degree[own] / block.degree[own]
        _kernels().rescale(block.indptr, block.weight, indptr, arrays["weight"], rows.int(), shares)
    shown = replace(block, indptr=indptr, degree=degree, fixed_table=None, **arrays)
    return moved_block(shown, device)


def _hidden_in(block: Block, rows: Tensor, hidden: Hidden, places: Tensor) -> tuple[Tensor, Tensor]:
    """The ascending places of the block's hidden edges, and its `indptr` without them."""
    first = hidden.indptr[places]
    sizes = hidden.indptr[places + 1] - first
    spans = torch.stack([first, first + sizes, sizes.cumsum(0) - sizes], 1).int()
    found = torch.empty(int(sizes.sum()), dtype=torch.int64)
    fewer = torch.zeros_like(block.indptr)
    relation = torch.empty(0, dtype=torch.uint8) if block.relation is None else block.relation
    ids = block.own[:0] if block.ids is None else block.ids
    _kernels().mark_hidden(
        block.indptr, block.sources, ids, relation, rows.int(), spans, hidden.keys, found, fewer
    )
    return ascending(found[found >= 0]), block.indptr - fewer.cumsum_(0)


def _without(dropped: Tensor, values: Tensor) -> Tensor:
    if values.itemsize != 4:
        return values.index_select(0, _without(dropped, arange(len(values), values)))
    out = values.new_empty(len(values) - len(dropped))
    _kernels().copy_others(dropped, values.view(torch.int32), out.view(torch.int32))
    return out
