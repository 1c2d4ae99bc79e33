"""The kernel that induces many small subgraphs at once."""

from typing import NamedTuple

import numba
import torch
from numba import prange
from torch import Tensor

from gnnscale.core.graph import Graph
from gnnscale.ops.arrays import IdMatrix, Ids, Offsets
from gnnscale.ops.cpu.jit import helper, inlined, kernel
from gnnscale.ops.cpu.sampling import offsets
from gnnscale.ops.cpu.simd import element, prefetch
from gnnscale.ops.forms import Edges

SLOTS = 4096  # of the filter that rules out most neighbours with one load
SCAN = 32  # a node with more edges than this for each member is searched, not scanned


@inlined
def find(ascending: Ids, value: int) -> int:
    """Where `value` is in the list, or -1."""
    at = 0
    size = len(ascending)
    while size > 1:
        half = size >> 1
        at += half * (element(ascending, at + half) <= value)
        size -= half
    return at if size and element(ascending, at) == value else -1


class _Scopes(NamedTuple):
    starts: Offsets
    members: Ids
    room: Offsets  # where each member's edges may start, at the latest
    indptr: Offsets  # counts at first
    sources: Ids
    positions: Offsets


@helper
def _induce_scope(indptr: Offsets, indices: Ids, work: _Scopes, s: int, seen: Ids) -> None:
    base = work.starts[s]
    members = work.members[base : work.starts[s + 1]]
    to = work.room[base]
    for u in members:
        seen[u & (SLOTS - 1)] = s
        prefetch(indices, indptr[u])
    for i, v in enumerate(members):
        neighbours = indices[indptr[v] : indptr[v + 1]]
        before = to
        if len(neighbours) > SCAN * len(members):
            for j, u in enumerate(members):
                to = _note(work, to, base + j, indptr[v], find(neighbours, u))
        else:
            for e, u in enumerate(neighbours):
                j = find(members, u) if element(seen, u & (SLOTS - 1)) == s else -1
                to = _note(work, to, base + j, indptr[v], e if j >= 0 else -1)
        work.indptr[base + i + 1] = to - before


@inlined
def _note(work: _Scopes, to: int, source: int, start: int, offset: int) -> int:
    if offset < 0:
        return to
    work.sources[to] = source
    work.positions[to] = start + offset
    return to + 1


@kernel
def _induce(indptr: Offsets, indices: Ids, work: _Scopes, seen: IdMatrix) -> None:
    threads = len(seen)
    for thread in prange(threads):
        for s in range(thread, len(work.starts) - 1, threads):
            _induce_scope(indptr, indices, work, s, seen[thread])


@kernel
def _close_gaps(work: _Scopes) -> None:
    for s in range(len(work.starts) - 1):
        start = work.room[work.starts[s]]
        to = work.indptr[work.starts[s]]
        for e in range(work.indptr[work.starts[s + 1]] - to):
            work.sources[to + e] = work.sources[start + e]
            work.positions[to + e] = work.positions[start + e]


def induce_scopes(graph: Graph, starts: Tensor, members: Tensor) -> Edges:
    room = offsets(graph, members, int(starts.diff().max()))
    sources = torch.empty(int(room[-1]), dtype=torch.int32)
    positions = torch.empty_like(sources, dtype=torch.int64)
    work = _Scopes(starts, members, room, torch.zeros_like(room), sources, positions)
    seen = torch.full((numba.get_num_threads(), SLOTS), -1, dtype=torch.int32)
    _induce(graph.indptr, graph.indices, work, seen)
    count = int(work.indptr.cumsum_(0)[-1])
    _close_gaps(work)
    return Edges(work.indptr, sources[:count], positions=positions[:count])
