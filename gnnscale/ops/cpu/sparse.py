"""The products of `dense.py` for a tile that is mostly zeros.

Such are bags of words, and whatever has been through ReLU and dropout.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gnnscale.ops.arrays import Matrix, Offsets, Stack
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

# Skipping zeros pays below these shares of other elements. Narrow registers gain less.
MULTIPLY_BELOW = 0.14
CORRELATE_BELOW = 0.36 if PANEL == STRIP else 0.14
PROBE = 16  # every so many rows are counted


@inlined
def _filled(rows: Matrix, i: int, column: int, inner: int) -> int:
    return nonzero(load(rows, i * rows.shape[1] + column, first_lanes(inner - column)))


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


@helper
def correlate(sparse: Matrix, full: Matrix, count: int, words: Offsets, sums: Matrix) -> None:
    """`sums += sparse.T @ full`, by 64 rows, with two panels of a row of `sums` in registers."""
    columns, padded = sums.shape
    for first in range(0, count, 64):
        for column in range(0, columns, STRIP):
            for i in range(64):
                words[column + i] = (
                    _filled(sparse, first + i, column, columns) if first + i < count else 0
                )
            _transpose_bits(words, column)
        for j in range(0, padded, 2 * PANEL):
            second = PANEL if j + PANEL < padded else 0  # a lone panel is summed twice over
            for column in range(columns):
                filled = element(words, column)
                to = column * padded + j
                if not filled:
                    continue
                left = load_panel(sums, to, -1)
                right = load_panel(sums, to + second, -1)
                while filled:
                    i = first + trailing_zeros(filled)
                    filled = filled & (filled - 1)
                    factor = element(sparse, i * sparse.shape[1] + column)
                    at = i * full.shape[1] + j
                    left += factor * load_panel(full, at, -1)
                    right += factor * load_panel(full, at + second, -1)
                store(sums, to, left, -1)
                store(sums, to + second, right, -1)
