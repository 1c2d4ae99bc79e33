"""The one tiled loop behind every linear layer: gather, multiply and finish, in cache.

Each thread takes every n-th tile through all the stages, so the gathered rows never reach
memory and sums are added in the same order on every run.
"""

import functools
import threading
from typing import Any, NamedTuple

import numba
import torch
import torch.nn.functional as F
from numba import prange
from torch import Tensor

from gnnscale.ops import buffers
from gnnscale.ops.arrays import Bits, Floats, Matrix, Stack, nothing
from gnnscale.ops.cpu import dense, sparse
from gnnscale.ops.cpu.jit import helper, inlined, kernel, signed
from gnnscale.ops.cpu.packed import Packed
from gnnscale.ops.cpu.rows import LINE, finish_rows, gather, live_lanes
from gnnscale.ops.cpu.simd import PANEL, STRIP, element, keep, load, store, zeros
from gnnscale.ops.forms import Finish, Mixing, Transformed
from gnnscale.ops.precision import Precision

TILE = 21 * dense.HEIGHT  # and just under twice the 64 rows that a sparse product takes
MOST_FLIPPED = 1024  # wider rows are themselves the sparse side, if either is
MOST_KEPT = 2**18  # floats of a weight, up to which its scratch arrays are kept

_NO_MATRIX = nothing(torch.float32, 2)
_IDENTITY = Mixing.identity(_NO_MATRIX)
_NO_STACK = nothing(torch.float32, 3)
_NO_BITS = nothing(torch.int64, 2)


class _Pass(NamedTuple):
    table_mask: Bits
    groups: int
    panels: Stack  # the weight, if the rows are multiplied
    out_mask: Bits
    operand_mask: Bits
    bf16: bool


class _Scratch(NamedTuple):
    """Each has a part for each thread."""

    rows: Stack  # gathered
    paired: Stack  # those as bfloat16 pairs
    spare: Stack  # the operand's rows, or the product
    words: Bits
    sums: Stack
    flipped: Stack  # more sums, transposed, from tiles where the operand is the sparse one
    has_flipped: Floats
    operand_sums: Matrix


@helper
def _mask_and_sum(
    rows: Matrix, first: int, count: int, width: int, mask: Bits, sums: Floats
) -> None:
    for column in range(0, width, STRIP):
        total = load(sums, column, STRIP)
        for i in range(count):
            at = i * rows.shape[1] + column
            row = keep(load(rows, at, width - column), live_lanes(mask, first + i, column))
            store(rows, at, row, STRIP)
            total += row
        store(sums, column, total, STRIP)


@inlined
def _correlate(
    work: _Pass, count: int, width: int, scratch: _Scratch, thread: int, density: float
) -> None:
    rows = scratch.rows[thread]
    spare = scratch.spare[thread]
    operand_density = sparse.density(spare, count, width) if scratch.flipped.size else 1
    if min(density, operand_density) < sparse.CORRELATE_BELOW:
        words = scratch.words[thread]
        if density <= operand_density:
            sparse.correlate(rows, spare, count, words, scratch.sums[thread])
        else:
            sparse.correlate(spare, rows, count, words, scratch.flipped[thread])
            scratch.has_flipped[thread] = 1
        return
    if work.bf16:
        dense.pair_rows(rows, count, scratch.paired[thread])
        dense.pair_rows(spare, count, spare)
        rows = scratch.paired[thread]
        count = (count + 1) // 2
    sums = scratch.sums[thread * work.groups : (thread + 1) * work.groups]
    dense.correlate(rows, spare, count, width // work.groups, sums, work.bf16)


@inlined
def _multiply(
    work: _Pass, count: int, width: int, scratch: _Scratch, thread: int, density: float
) -> None:
    rows = scratch.rows[thread]
    spare = scratch.spare[thread]
    if density < sparse.MULTIPLY_BELOW:
        sparse.multiply(rows, count, work.panels, spare)
        return
    if work.bf16:
        dense.pair_columns(rows, count, work.groups, scratch.sums.shape[1], scratch.paired[thread])
        rows = scratch.paired[thread]
    dense.multiply(rows, count, work.panels, work.groups, width, spare, work.bf16)


@helper
def _thread(
    mixing: Mixing,
    finish: Finish,
    table: Packed,
    out: Packed,
    operand_mixing: Mixing,
    operand: Packed,
    work: _Pass,
    scratch: _Scratch,
    thread: int,
) -> None:
    rows = scratch.rows[thread]
    spare = scratch.spare[thread]
    inner = scratch.sums.shape[1]
    operand_width = operand.width >> operand_mixing.read_halves
    has_product = inner > 0 and work.panels.size + operand.width > 0
    may_skip = has_product and work.groups == 1 and not work.bf16
    stride = len(scratch.rows) * TILE
    for first in range(thread * TILE, mixing.rows, stride):
        count = min(TILE, mixing.rows - first)
        gather(mixing, table, work.table_mask, first, count, rows)
        density = sparse.density(rows, count, inner) if may_skip else 1.0
        if operand.width:
            gather(operand_mixing, operand, work.operand_mask[:0], first, count, spare)
            sums = scratch.operand_sums[thread]
            _mask_and_sum(spare, first, count, operand_width, work.operand_mask, sums)
        if operand.width and inner:
            _correlate(work, count, operand_width, scratch, thread, density)
        if work.panels.size:
            _multiply(work, count, out.width // work.groups, scratch, thread, density)
        if out.width:
            made = spare if work.panels.size else rows
            finish_rows(finish, made, first, count, out, work.out_mask)


@kernel
def _tiles(
    mixing: Mixing,
    finish: Finish,
    table: Packed,
    out: Packed,
    operand_mixing: Mixing,
    operand: Packed,
    work: _Pass,
    scratch: _Scratch,
) -> None:
    for thread in prange(len(scratch.rows)):
        _thread(mixing, finish, table, out, operand_mixing, operand, work, scratch, signed(thread))


def transform(
    mixing: Mixing,
    table: Tensor,
    finish: Finish | None,
    precision: Precision,
    *,
    weight: Tensor | None = None,
    table_mask: Tensor | None = None,
    operand: Tensor | None = None,
    operand_mask: Tensor | None = None,
    groups: int = 1,
    keep_mask: bool = False,
    dtype: torch.dtype = torch.float32,
    out: Tensor | None = None,
    operand_mixing: Mixing | None = None,
) -> Transformed:
    """`operand_mixing` makes the operand's rows of the table that is given for it."""
    operand_mixing = operand_mixing or _IDENTITY
    bf16 = precision == "bf16"
    threads = max(1, min(numba.get_num_threads(), -(-mixing.rows // TILE)))
    inner = mixing.width(table.shape[1])
    width = inner if weight is None else groups * weight.shape[2]
    operand_width = 0 if operand is None else operand_mixing.width(operand.shape[1])
    if out is None:
        out = _NO_MATRIX if finish is None else buffers.empty(mixing.rows, width, dtype)
    mask = torch.empty(mixing.rows, -(-width // STRIP), dtype=torch.int64) if keep_mask else None
    work = _Pass(
        _NO_BITS if table_mask is None else table_mask,
        groups,
        _NO_STACK if weight is None else panels_of(weight, bf16),
        _NO_BITS if mask is None else mask,
        _NO_BITS if operand_mask is None else operand_mask,
        bf16,
    )
    may_flip = operand is not None and groups == 1 and not bf16 and inner <= MOST_FLIPPED
    shape = threads, groups, inner, 0 if weight is None else width, operand_width, bf16, may_flip
    is_small = inner * max(width, operand_width, TILE) <= MOST_KEPT
    scratch = _kept_scratch(threading.get_ident(), *shape) if is_small else _new_scratch(*shape)
    _tiles(
        mixing,
        finish or _NO_FINISH,
        Packed.of(table),
        Packed.of(out),
        operand_mixing,
        Packed.of(operand),
        work,
        scratch,
    )
    if operand is None:
        return Transformed(out, mask, _NO_STACK)
    sums = torch.empty(groups, inner // groups, operand_width // groups)
    operand_sums = torch.empty(operand_width)
    _collect(scratch, sums, operand_sums)
    if scratch.has_flipped.any():
        flipped = torch.from_numpy(scratch.flipped)
        sums += flipped.sum(0)[:, :inner].T
        flipped.zero_()
        scratch.has_flipped.fill(0)
    return Transformed(out, mask, sums, None, operand_sums)


def _new_scratch(
    threads: int, groups: int, inner: int, width: int, operand_width: int, bf16: bool, flips: bool
) -> _Scratch:
    # Zeros where whole panels are read: their spare lanes are computed too, and stray denormals
    # are slow on some CPUs. The last panel of all ends in a spare row.
    rows = (torch.zeros if flips else torch.empty)(threads, TILE + 1, _odd_lines(max(inner, PANEL)))
    arrays = (
        rows,
        torch.empty_like(rows) if bf16 else _NO_STACK,
        torch.zeros(threads, TILE, _odd_lines(max(operand_width, width) + STRIP)),
        torch.empty(threads, max(inner, operand_width) + STRIP, dtype=torch.int64),
        torch.zeros(threads * groups, inner // groups, _round_up(operand_width // groups, PANEL)),
        torch.zeros(threads, operand_width * flips, _round_up(inner, sparse.SPAN // 4)),
        torch.zeros(threads),
        torch.zeros(threads, _round_up(operand_width, STRIP)),
    )
    return _Scratch._make(map(Tensor.numpy, arrays))


@functools.lru_cache(maxsize=12)
def _kept_scratch(caller: int, *shape: Any) -> _Scratch:
    """Making it anew would take longer than a small step's products."""
    return _new_scratch(*shape)


@helper
def _collect_rows(scratch: _Scratch, first: int, last: int, sums: Stack) -> None:
    """Of all groups' rows, in turn. Each thread's has whole panels."""
    groups, inner, width = sums.shape
    padded = scratch.sums.shape[2]
    for row in range(first, last):
        for column in range(0, padded, STRIP):
            total = zeros()
            for thread in range(len(scratch.rows)):
                at = (thread * groups * inner + row) * padded + column
                total += load(scratch.sums, at, padded - column)
                store(scratch.sums, at, zeros(), padded - column)
            store(sums, row * width + column, total, width - column)


@kernel
def _collect(scratch: _Scratch, sums: Stack, operand_sums: Floats) -> None:
    """Add up the threads' sums, and leave zeros in their place."""
    threads = len(scratch.rows)
    rows = sums.shape[0] * sums.shape[1]
    for part in prange(threads):
        first = signed(part) * rows // threads
        _collect_rows(scratch, first, (signed(part) + 1) * rows // threads, sums)
    for j in range(len(operand_sums)):
        operand_sums[j] = 0
        for thread in range(threads):
            operand_sums[j] += scratch.operand_sums[thread, j]
            scratch.operand_sums[thread, j] = 0


_NO_FINISH = Finish(nothing(torch.float32), False, 1, nothing(torch.int64), nothing(torch.int32))


def panels_of(weight: Tensor, bf16: bool) -> Tensor:
    """The weight cut into panels of columns, each contiguous."""
    weight = weight.detach()
    if bf16:
        halves = F.pad(weight.bfloat16(), (0, 0, 0, weight.shape[1] % 2)).chunk(2, 1)
        weight = torch.stack(halves, 3).view(torch.float32).squeeze(3)
    groups, inner, width = weight.shape
    panels = torch.empty(groups * -(-width // PANEL), inner, PANEL)
    is_transposed = weight.mT.is_contiguous()
    _pack(weight.mT if is_transposed else weight.contiguous(), is_transposed, panels)
    return panels


@kernel
def _pack(weight: Stack, is_transposed: bool, panels: Stack) -> None:
    per_group = len(panels) // max(len(weight), 1)
    width = weight.shape[1 if is_transposed else 2]
    for p in prange(len(panels)):
        group = weight[signed(p) // per_group]
        first = signed(p) % per_group * PANEL
        count = min(PANEL, width - first)
        for k in range(panels.shape[1]):
            out = panels[p, k]
            if is_transposed:
                for j in range(count):
                    out[j] = element(group, (first + j) * panels.shape[1] + k)
                for j in range(count, PANEL):
                    out[j] = 0
            else:
                store(out, 0, load(group, k * width + first, count), PANEL)


def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def _odd_lines(width: int) -> int:
    """A row length of an odd number of cache lines, so that a column spreads over the cache."""
    return _round_up(width, LINE) | LINE


def column_sums(matrix: Tensor, mask: Tensor | None) -> Tensor:
    """A correlation with rows of no columns leaves only these."""
    if mask is None and matrix.dtype == torch.float32 and matrix.numel() <= MOST_KEPT:
        return matrix.sum(0)
    narrow = torch.empty(len(matrix), 0)
    made = transform(
        Mixing.identity(narrow), narrow, None, "fp32", operand=matrix, operand_mask=mask
    )
    assert made.operand_sums is not None
    return made.operand_sums


def correlate_mixed(
    mixing: Mixing,
    table: Tensor,
    operand_mixing: Mixing,
    operand: Tensor,
    mask: Tensor | None,
    precision: Precision,
) -> Transformed:
    return transform(
        mixing,
        table,
        None,
        precision,
        operand=operand,
        operand_mask=mask,
        operand_mixing=operand_mixing,
    )
