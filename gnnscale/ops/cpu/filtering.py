"""Kernels that scan all the edges of some nodes and keep a few.

A first pass notes a bit for each edge, and a second copies the marked ones, so memory follows
the edges that are kept and not the edges that are scanned.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from numba import prange
from numba.cpython.unsafe.numbers import trailing_zeros
from torch import Tensor

from gnnscale.core.graph import Graph
from gnnscale.ops.arrays import Ids, Offsets
from gnnscale.ops.cpu.hashing import hash32
from gnnscale.ops.cpu.jit import helper, inlined, kernel
from gnnscale.ops.cpu.sampling import ALL, TURN, offsets
from gnnscale.ops.cpu.simd import count_bits, element, prefetch
from gnnscale.ops.forms import Edges
from gnnscale.ops.keys import Key

AHEAD = 4  # how many nodes ahead their edges are fetched


class _Scan(NamedTuple):
    indptr: Offsets
    indices: Ids
    nodes: Ids
    first_word: Offsets  # of each node's marks
    marks: Offsets
    kept: Offsets  # counts after the first pass, CSR offsets for the second


@inlined
def _prefetch_edges(scan: _Scan, i: int) -> None:
    last = len(scan.nodes) - 1
    prefetch(scan.indptr, scan.nodes[min(i + 2 * AHEAD, last)])
    start = scan.indptr[scan.nodes[min(i + AHEAD, last)]]
    for line in range(0, 64, 16):
        prefetch(scan.indices, start + line)


@helper
def _mark_node(scan: _Scan, i: int, members: Ids, fanout: int, key: int) -> None:
    _prefetch_edges(scan, i)
    start = scan.indptr[scan.nodes[i]]
    end = scan.indptr[scan.nodes[i] + 1]
    threshold = np.uint32(min((fanout << 32) // max(end - start, 1), 2**32 - 1))
    kept = 0
    for word, first in enumerate(range(start, end, 64)):
        marks: Any = 0
        if len(members):
            for j in range(min(64, end - first)):
                u = element(scan.indices, first + j)
                marks |= (element(members, u >> 5) >> (u & 31) & 1) << j
        else:
            for j in range(min(64, end - first)):
                marks |= (hash32(key, element(scan.indices, first + j)) <= threshold) << j
        scan.marks[scan.first_word[i] + word] = marks
        kept += count_bits(marks)
    scan.kept[i + 1] = kept


@kernel
def _mark(scan: _Scan, members: Ids, fanout: int, key: int, threads: int) -> None:
    for thread in prange(threads):
        for turn in range(thread * TURN, len(scan.nodes), threads * TURN):
            for i in range(turn, min(turn + TURN, len(scan.nodes))):
                _mark_node(scan, i, members, fanout, key)


@helper
def _copy_node(scan: _Scan, i: int, sources: Ids, positions: Offsets) -> None:
    _prefetch_edges(scan, i)
    first = scan.indptr[scan.nodes[i]]
    to = scan.kept[i]
    for marks in scan.marks[scan.first_word[i] : scan.first_word[i + 1]]:
        while marks:
            position = first + trailing_zeros(marks)
            sources[to] = element(scan.indices, position)
            if len(positions):
                positions[to] = position
            marks &= marks - 1
            to += 1
        first += 64


@kernel
def _copy(scan: _Scan, sources: Ids, positions: Offsets, threads: int) -> None:
    for thread in prange(threads):
        for turn in range(thread * TURN, len(scan.nodes), threads * TURN):
            for i in range(turn, min(turn + TURN, len(scan.nodes))):
                _copy_node(scan, i, sources, positions)


def _filter(
    graph: Graph, nodes: Tensor, members: Tensor, fanout: int, key: int, with_positions: bool
) -> Edges:
    first_word = offsets(graph, nodes, ALL, unit=6)
    marks = torch.empty(int(first_word[-1]), dtype=torch.int64)
    kept = torch.zeros(len(nodes) + 1, dtype=torch.int64)
    scan = _Scan(graph.indptr, graph.indices, nodes, first_word, marks, kept)
    _mark(scan, members, fanout, key, numba.get_num_threads())
    sources = torch.empty(int(kept.cumsum_(0)[-1]), dtype=torch.int32)
    positions = torch.empty(len(sources) * with_positions, dtype=torch.int64)
    _copy(scan, sources, positions, numba.get_num_threads())
    return Edges(kept, sources, positions=positions if with_positions else None)


def thin_edges(graph: Graph, nodes: Tensor, fanout: int, key: Key, positions: bool) -> Edges:
    no_members = torch.empty(0, dtype=torch.int32)
    return _filter(graph, nodes, no_members, min(fanout, graph.nodes), int(key), positions)


@kernel
def _set_bits(ids: Ids, bits: Ids) -> None:
    for u in ids:
        bits[u >> 5] |= 1 << (u & 31)


def edges_between(graph: Graph, nodes: Tensor, sources: Tensor, with_positions: bool) -> Edges:
    members = torch.zeros(graph.nodes // 32 + 1, dtype=torch.int32)
    _set_bits(sources, members)
    return _filter(graph, nodes, members, 0, 0, with_positions)
