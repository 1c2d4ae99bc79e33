"""Add one run of a table's rows to the sums that a mixing makes of the whole table."""

import numba
from numba import prange
from torch import Tensor

from gnnscale.ops.arrays import Bits, Matrix
from gnnscale.ops.cpu.jit import helper, inlined, kernel, signed
from gnnscale.ops.cpu.rows import ONE, edge_factor
from gnnscale.ops.cpu.simd import STRIP, element, load, prefetch, store
from gnnscale.ops.forms import Mixing

TURN = 2**12  # destinations that a thread takes at a time
BATCH = 2**10  # edges that are found before their rows are added
AHEAD = 8  # edges


@inlined
def _add(out: Matrix, v: int, factor: float, rows: Matrix, at: int) -> None:
    width = out.shape[1]
    for column in range(0, width, STRIP):
        to = v * width + column
        row = factor * load(rows, at + column, width - column)
        store(out, to, load(out, to, width - column) + row, width - column)


@helper
def _add_edges(
    mixing: Mixing, first: int, rows: Matrix, found: Bits, count: int, out: Matrix
) -> None:
    width = out.shape[1]
    skip = width * mixing.read_halves
    for i in range(count):
        later = min(i + AHEAD, count - 1)
        at = (element(mixing.sources, found[later, 1]) - first) * rows.shape[1] + skip
        for line in range(0, width, 16):
            prefetch(rows, at + line)
            prefetch(out, found[later, 0] * width + line)
        v = found[i, 0]
        u = element(mixing.sources, found[i, 1])
        scale = element(mixing.row_scale, v) if len(mixing.row_scale) else ONE
        _add(
            out,
            v,
            scale * edge_factor(mixing, found[i, 1], u),
            rows,
            (u - first) * rows.shape[1] + skip,
        )


@helper
def _turn(mixing: Mixing, first: int, rows: Matrix, start: int, found: Bits, out: Matrix) -> None:
    end = first + len(rows)
    count = 0
    for v in range(start, min(start + TURN, mixing.rows)):
        if len(mixing.own) and first <= element(mixing.own, v) < end:
            scale = element(mixing.own_scale, v) if len(mixing.own_scale) else ONE
            _add(out, v, scale, rows, (element(mixing.own, v) - first) * rows.shape[1])
        for e in range(element(mixing.indptr, v), element(mixing.indptr, v + 1)):
            u = element(mixing.sources, e)
            store_at = numba.uintp(count)
            found[store_at, 0] = v
            found[store_at, 1] = e
            count += (u >= first) & (u < end)
            if count == BATCH:
                _add_edges(mixing, first, rows, found, count, out)
                count = 0
    _add_edges(mixing, first, rows, found, count, out)


@kernel
def _accumulate(mixing: Mixing, first: int, rows: Matrix, found: Bits, out: Matrix) -> None:
    threads = len(found) // BATCH
    for thread in prange(threads):
        for start in range(signed(thread) * TURN, mixing.rows, threads * TURN):
            _turn(mixing, first, rows, start, found[signed(thread) * BATCH :], out)


def accumulate(mixing: Mixing, first: int, rows: Tensor, out: Tensor) -> None:
    """`rows` are the table's from number `first`. The mixing must not write halves."""
    found = mixing.indptr.new_empty(numba.get_num_threads() * BATCH, 2)
    _accumulate(mixing, first, rows, found, out)
