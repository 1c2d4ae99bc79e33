"""The products of `dense.py` for a tile that is mostly zeros.

Such are bags of words, and whatever has been through ReLU and dropout.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gnnscale.ops.arrays import Matrix, Offsets, Stack
from gnnscale.ops.cpu.jit import helper, inlined
from gnnscale.ops.cpu.simd import (
    PANEL,
    REGISTER,
    STRIP,
    count_bits,
    element,
    load,
    load_panel,
    nonzero,
    store,
    zero_panel,
)

# Skipping zeros pays below these shares of other elements.
MULTIPLY_BELOW = 0.14
CORRELATE_BELOW = 0.36
SPAN = 8 * REGISTER  # sums that are enough to keep the multipliers busy
PROBE = 16  # every so many rows are counted


@inlined
def _filled(rows: Matrix, i: int, column: int, inner: int) -> int:
    return nonzero(load(rows, i * rows.shape[1] + column, inner - column))


@helper
def density(rows: Matrix, count: int, inner: int) -> float:
    filled = seen = 0
    for i in range(0, count, PROBE):
        seen += inner
        for column in range(0, inner, STRIP):
            filled += count_bits(_filled(rows, i, column, inner))
    return filled / seen


@inlined
def _add_multiple(out: Matrix, to: int, factor: float, source: Matrix, at: int) -> None:
    store(out, to, load_panel(out, to, PANEL) + factor * load_panel(source, at, PANEL), PANEL)


@helper
def multiply(rows: Matrix, count: int, panels: Stack, out: Matrix) -> None:
    inner = panels.shape[1]
    for i in range(count):
        to = i * out.shape[1]
        for p in range(len(panels)):
            store(out, to + p * PANEL, zero_panel(), PANEL)
        for column in range(0, inner, STRIP):
            filled = _filled(rows, i, column, inner)
            while filled:
                k = column + trailing_zeros(filled)
                filled = filled & (filled - 1)
                factor = element(rows, i * rows.shape[1] + k)
                for p in range(len(panels)):
                    _add_multiple(out, to + p * PANEL, factor, panels, (p * inner + k) * PANEL)


@inlined
def _transpose_bits(words: Offsets, at: int) -> None:
    """Mirror a square of 64 by 64 bits, by swapping ever smaller corners."""
    size = 32
    low = 0xFFFFFFFF
    while size:
        for first in range(at, at + 64, 2 * size):
            for i in range(first, first + size):
                swap = (element(words, i) >> size ^ element(words, i + size)) & low
                words[np.uintp(i)] ^= swap << size
                words[np.uintp(i + size)] ^= swap
        size >>= 1
        low ^= low << size


@inlined
def _add_rows(
    sparse: Matrix,
    at: int,
    filled: int,
    full: Matrix,
    start: int,
    sums: Matrix,
    to: int,
    lanes: int,
) -> None:
    """Add `lanes` columns of the rows of `full` that `filled` marks, each times its factor."""
    left = load(sums, to, min(lanes, STRIP))
    right = load(sums, to + STRIP, lanes - STRIP) if lanes > STRIP else left
    while filled:
        i = trailing_zeros(filled)
        filled = filled & (filled - 1)
        factor = element(sparse, at + i * sparse.shape[1])
        row = start + i * full.shape[1]
        left += factor * load(full, row, min(lanes, STRIP))
        if lanes > STRIP:
            right += factor * load(full, row + STRIP, lanes - STRIP)
    store(sums, to, left, min(lanes, STRIP))
    if lanes > STRIP:
        store(sums, to + STRIP, right, lanes - STRIP)


@helper
def correlate(sparse: Matrix, full: Matrix, count: int, words: Offsets, sums: Matrix) -> None:
    """`sums += sparse.T @ full`, by 64 rows, with a span of a row of `sums` in registers."""
    columns, padded = sums.shape
    for first in range(0, count, 64):
        for column in range(0, columns, STRIP):
            for i in range(64):
                words[column + i] = (
                    _filled(sparse, first + i, column, columns) if first + i < count else 0
                )
            _transpose_bits(words, column)
        for j in range(0, padded, SPAN):
            start = first * full.shape[1] + j
            for column in range(columns):
                filled = element(words, column)
                at = first * sparse.shape[1] + column
                to = column * padded + j
                if not filled:
                    continue
                # Each call is compiled for its own constant.
                if padded - j >= SPAN:
                    _add_rows(sparse, at, filled, full, start, sums, to, SPAN)
                elif padded - j > SPAN // 2:
                    _add_rows(sparse, at, filled, full, start, sums, to, SPAN * 3 // 4)
                elif padded - j > SPAN // 4:
                    _add_rows(sparse, at, filled, full, start, sums, to, SPAN // 2)
                else:
                    _add_rows(sparse, at, filled, full, start, sums, to, SPAN // 4)
