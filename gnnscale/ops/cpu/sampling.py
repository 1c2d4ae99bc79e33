"""Kernels that choose edges and nodes from a graph."""

from typing import NamedTuple

import numba
import numpy as np
import torch
from numba import prange
from torch import Tensor

from gnnscale.core.graph import Graph
from gnnscale.ops.arrays import Floats, IdMatrix, Ids, Offsets
from gnnscale.ops.cpu.hashing import below, hash32, hash64
from gnnscale.ops.cpu.jit import helper, inlined, kernel
from gnnscale.ops.cpu.simd import element, prefetch
from gnnscale.ops.forms import Edges
from gnnscale.ops.keys import Key

ALL = 2**31  # more edges than any node has
TURN = 64  # threads take nodes in turns of this many, since hubs come first in a frontier


@kernel
def _offsets(indptr: Offsets, nodes: Ids, most: int, unit: int, out: Offsets) -> None:
    out[0] = 0
    for i, v in enumerate(nodes):
        out[i + 1] = out[i] + (min(indptr[v + 1] - indptr[v], most) + (1 << unit) - 1 >> unit)


def offsets(graph: Graph, nodes: Tensor, most: int, unit: int = 0) -> Tensor:
    """CSR offsets for at most `most` edges of each node, counted in whole units of `2 ** unit`."""
    out = torch.empty(len(nodes) + 1, dtype=torch.int64)
    _offsets(graph.indptr, nodes, most, unit, out)
    return out


@inlined
def _draw(key: int, degree: int, picks: Ids) -> None:
    """Floyd's algorithm: distinct offsets below `degree`, each subset as likely as any other."""
    taken = 0  # a bit for each pick modulo 64, which spares most picks the search
    for j in range(len(picks)):
        top = degree - len(picks) + j
        pick = below(key, j, top + 1)
        if taken >> (pick & 63) & 1:
            seen = False
            for earlier in range(j):
                seen |= element(picks, earlier) == np.int32(pick)
            pick = top if seen else pick
        picks[j] = pick
        taken |= 1 << (pick & 63)


class _Sample(NamedTuple):
    indptr: Offsets
    sources: Ids
    weight: Floats
    positions: Offsets


@helper
def _sample_turn(
    indptr: Offsets, indices: Ids, nodes: Ids, key: int, first: int, out: _Sample
) -> None:
    turn = range(first, min(first + TURN, len(nodes)))
    for i in turn:
        start = indptr[nodes[i]]
        picks = out.sources[out.indptr[i] : out.indptr[i + 1]]
        degree = indptr[nodes[i] + 1] - start
        prefetch(indptr, nodes[min(i + 16, len(nodes) - 1)])
        if len(picks) < degree:
            _draw(hash64(key, nodes[i]), degree, picks)
            for pick in picks:
                prefetch(indices, start + pick)
        else:
            prefetch(indices, start)
        if len(out.weight):
            for e in range(out.indptr[i], out.indptr[i + 1]):
                out.weight[e] = degree / len(picks)
    for i in turn:  # a loop of its own, so that the cache misses overlap
        start = indptr[nodes[i]]
        picks = out.sources[out.indptr[i] : out.indptr[i + 1]]
        drawn = len(picks) < indptr[nodes[i] + 1] - start
        if len(out.positions):
            for j in range(len(picks)):
                out.positions[out.indptr[i] + j] = start + (picks[j] if drawn else j)
        for j in range(len(picks)):
            picks[j] = element(indices, start + (picks[j] if drawn else j))


@kernel
def _sample(
    indptr: Offsets, indices: Ids, nodes: Ids, key: int, out: _Sample, threads: int
) -> None:
    for thread in prange(threads):
        for first in range(thread * TURN, len(nodes), threads * TURN):
            _sample_turn(indptr, indices, nodes, key, first, out)


def sample_edges(
    graph: Graph, nodes: Tensor, fanout: int, key: Key | None, positions: bool
) -> Edges:
    indptr = offsets(graph, nodes, ALL if key is None else fanout)
    count = int(indptr[-1])
    out = _Sample(
        indptr,
        torch.empty(count, dtype=torch.int32),
        torch.empty(0 if key is None else count),
        torch.empty(count * positions, dtype=torch.int64),
    )
    _sample(graph.indptr, graph.indices, nodes, int(key or 0), out, numba.get_num_threads())
    weight = None if key is None else out.weight
    return Edges(indptr, out.sources, weight, out.positions if positions else None)


@kernel
def _uniform(key: int, ids: Ids, out: Floats) -> None:
    for i in range(len(ids)):
        out[i] = np.float32(hash32(key, ids[i]) >> np.uint32(8)) * np.float32(2**-24)


def uniform(key: Key, ids: Tensor) -> Tensor:
    out = torch.empty(len(ids))
    _uniform(int(key), ids, out)
    return out


@kernel
def _integers(key: int, out: Offsets) -> None:
    for i in range(len(out)):
        out[i] = hash64(key, i) & (2**63 - 1)


def integers(key: Key, count: int) -> Tensor:
    out = torch.empty(count, dtype=torch.int64)
    _integers(int(key), out)
    return out


@kernel
def _walk(indptr: Offsets, indices: Ids, key: int, visited: IdMatrix) -> None:
    for step in range(1, len(visited)):
        for i in range(visited.shape[1]):
            v = visited[step - 1, i]
            degree = indptr[v + 1] - indptr[v]
            offset = below(hash64(key, i), step, degree)
            visited[step, i] = indices[indptr[v] + offset] if degree else v


def walk(graph: Graph, roots: Tensor, length: int, key: Key) -> Tensor:
    visited = roots.repeat(length + 1, 1)
    _walk(graph.indptr, graph.indices, int(key), visited)
    return visited
