"""The products of `dense.py` for a tile that is mostly zeros, such as bags of words."""

from numba.cpython.unsafe.numbers import trailing_zeros

from gnnscale.ops.arrays import Matrix, Stack
from gnnscale.ops.cpu.jit import helper, inlined
from gnnscale.ops.cpu.rows import first_lanes
from gnnscale.ops.cpu.simd import (
    PANEL,
    STRIP,
    count_bits,
    element,
    load,
    load_panel,
    nonzero,
    store,
    zero_panel,
)

SPARSE = 7  # skipping zeros pays where fewer than one element in this many is not zero
PROBE = 12  # every so many rows are counted


@inlined
def _filled(rows: Matrix, i: int, column: int, inner: int) -> int:
    return nonzero(load(rows, i * rows.shape[1] + column, first_lanes(inner - column)))


@helper
def is_sparse(rows: Matrix, count: int, inner: int) -> bool:
    filled = seen = 0
    for i in range(0, count, PROBE):
        seen += inner
        for column in range(0, inner, STRIP):
            filled += count_bits(_filled(rows, i, column, inner))
    return filled * SPARSE < seen


@inlined
def _add_multiple(out: Matrix, to: int, factor: float, source: Matrix, at: int) -> None:
    store(out, to, load_panel(out, to, -1) + factor * load_panel(source, at, -1), -1)


@helper
def multiply(rows: Matrix, count: int, panels: Stack, out: Matrix) -> None:
    inner = panels.shape[1]
    for i in range(count):
        to = i * out.shape[1]
        for p in range(len(panels)):
            store(out, to + p * PANEL, zero_panel(), -1)
        for column in range(0, inner, STRIP):
            filled = _filled(rows, i, column, inner)
            while filled:
                k, filled = column + trailing_zeros(filled), filled & (filled - 1)
                factor = element(rows, i * rows.shape[1] + k)
                for p in range(len(panels)):
                    _add_multiple(out, to + p * PANEL, factor, panels, (p * inner + k) * PANEL)


@helper
def correlate(rows: Matrix, partner: Matrix, count: int, sums: Stack) -> None:
    _, inner, padded = sums.shape
    for column in range(0, inner, STRIP):  # outermost, so that these rows of `sums` stay in cache
        for i in range(count):
            filled = _filled(rows, i, column, inner)
            while filled:
                k, filled = column + trailing_zeros(filled), filled & (filled - 1)
                factor = element(rows, i * rows.shape[1] + k)
                for j in range(0, padded, PANEL):
                    _add_multiple(sums, k * padded + j, factor, partner, i * partner.shape[1] + j)
