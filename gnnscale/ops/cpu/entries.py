"""Kernels on sparse rows: dropout, the product with a weight, and that weight's gradient."""

from typing import NamedTuple

import numba
import numpy as np
import torch
from numba import prange
from torch import Tensor

from gnnscale.core.sparse import SparseRows
from gnnscale.ops import buffers
from gnnscale.ops.arrays import Floats, Ids, Matrix, Offsets
from gnnscale.ops.cpu.hashing import survivors
from gnnscale.ops.cpu.jit import helper, kernel, signed
from gnnscale.ops.cpu.rows import row_key
from gnnscale.ops.cpu.simd import STRIP, element, load, prefetch, store, zeros
from gnnscale.ops.forms import CHANCE_BITS, Finish


@helper
def _drop_row(finish: Finish, v: int, columns: Ids, values: Floats, out: Floats) -> None:
    key = row_key(finish, v)
    scale = np.float32((1 << CHANCE_BITS) / finish.keep)
    strip = -1
    survived = 0
    for e, column in enumerate(columns):
        if column // STRIP != strip:
            strip = column // STRIP
            survived = survivors(key, strip, finish.keep)
        out[e] = values[e] * scale * np.float32(survived >> column % STRIP & 1)


@kernel
def _drop(finish: Finish, indptr: Offsets, columns: Ids, values: Floats, out: Floats) -> None:
    for v in prange(len(indptr) - 1):
        row = slice(indptr[v], indptr[v + 1])
        _drop_row(finish, signed(v), columns[row], values[row], out[row])


def drop_entries(table: SparseRows, finish: Finish) -> Tensor:
    """The values after the very dropout that the dense rows would have."""
    out = torch.empty_like(table.values)
    _drop(finish, table.entries.indptr, table.entries.indices, table.values, out)
    return out


class _Rows(NamedTuple):
    indptr: Offsets
    columns: Ids  # ascending within a row
    values: Floats
    chosen: Ids

    @classmethod
    def of(cls, table: SparseRows, chosen: Tensor) -> "_Rows":
        return cls(table.entries.indptr, table.entries.indices, table.values, chosen)


@helper
def _entries(rows: _Rows, i: int) -> tuple[int, int]:
    """Where those of the i-th chosen row begin and end. It fetches the next row's."""
    later = element(rows.chosen, min(i + 1, len(rows.chosen) - 1))
    for e in range(element(rows.indptr, later), element(rows.indptr, later + 1), 16):
        prefetch(rows.columns, e)
        prefetch(rows.values, e)
    v = element(rows.chosen, i)
    return element(rows.indptr, v), element(rows.indptr, v + 1)


@helper
def _multiply_row(rows: _Rows, i: int, weight: Matrix, out: Matrix) -> None:
    width = weight.shape[1]
    start, end = _entries(rows, i)
    for column in range(0, width, STRIP):
        sums = zeros()
        for e in range(start, end):
            at = element(rows.columns, e) * width + column
            sums += element(rows.values, e) * load(weight, at, width - column)
        store(out, i * width + column, sums, width - column)


@kernel
def _multiply(rows: _Rows, weight: Matrix, out: Matrix) -> None:
    for i in prange(len(out)):
        _multiply_row(rows, signed(i), weight, out)


def multiply_entries(table: SparseRows, rows: Tensor, weight: Tensor) -> Tensor:
    out = buffers.empty(len(rows), weight.shape[1])
    _multiply(_Rows.of(table, rows), weight, out)
    return out


@helper
def _correlate_band(rows: _Rows, low: int, high: int, operand: Matrix, sums: Matrix) -> None:
    width = operand.shape[1]
    for i in range(len(operand)):
        start, end = _entries(rows, i)
        first = last = start
        for e in range(start, end):  # counting has no branch to mispredict, as a search has
            first += element(rows.columns, e) < low
            last += element(rows.columns, e) < high
        for column in range(0, width, STRIP):
            lanes = width - column
            row = load(operand, i * width + column, lanes)
            for e in range(first, last):
                to = element(rows.columns, e) * width + column
                store(sums, to, load(sums, to, lanes) + element(rows.values, e) * row, lanes)


@kernel
def _correlate(rows: _Rows, bounds: Ids, operand: Matrix, sums: Matrix) -> None:
    for band in prange(len(bounds) - 1):
        _correlate_band(rows, bounds[band], bounds[band + 1], operand, sums)


def correlate_entries(table: SparseRows, rows: Tensor, operand: Tensor) -> Tensor:
    """Each thread owns a band of the table's columns, so sums have one order and no locks."""
    columns = table.entries.indices.numpy()
    sample = np.sort(np.append(0, columns[:: len(columns) // 250 + 1]))
    threads = numba.get_num_threads()
    bounds = np.append(sample[np.arange(threads) * len(sample) // threads], table.width)
    sums = torch.zeros(table.width, operand.shape[1])
    _correlate(_Rows.of(table, rows), bounds.astype(np.int32), operand, sums)
    return sums
