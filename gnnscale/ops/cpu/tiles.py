"""The one tiled loop behind every linear layer: gather, multiply and finish, in cache.

Each thread takes every n-th tile through all the stages, so the gathered rows never reach
memory and sums are added in the same order on every run.
"""

import functools
import threading
from typing import Any, NamedTuple

import numba
import torch
from numba import prange
from torch import Tensor

from gnnscale.ops import buffers
from gnnscale.ops.arrays import Bits, Floats, Matrix, Stack, nothing
from gnnscale.ops.cpu import dense, sparse
from gnnscale.ops.cpu.jit import helper, inlined, kernel, signed
from gnnscale.ops.cpu.packed import CACHED_FLOATS, Packed
from gnnscale.ops.cpu.panels import Weight, pack_panel
from gnnscale.ops.cpu.rows import LINE, finish_rows, gather, live_lanes
from gnnscale.ops.cpu.simd import PANEL, STRIP, keep, load, store, zeros
from gnnscale.ops.forms import Finish, Mixing, Transformed
from gnnscale.ops.precision import Precision

TILE = 21 * dense.HEIGHT  # and just under twice the 64 rows that a sparse product takes
MOST_FLIPPED = 1024  # wider rows are themselves the sparse side, if either is
MOST_KEPT = 2**18  # floats of a weight, up to which its scratch arrays are kept

_NO_MATRIX = nothing(torch.float32, 2)
_IDENTITY = Mixing.identity(_NO_MATRIX)
_NO_STACK = nothing(torch.float32, 3)
_NO_BITS = nothing(torch.int64, 2)
_NO_FLOATS = nothing(torch.float32)
_NO_FINISH = Finish(_NO_FLOATS, False, 1, nothing(torch.int64), nothing(torch.int32))


class _Pass(NamedTuple):
    table_mask: Bits
    groups: int
    panels: Stack  # the weight, if the rows are multiplied
    out_mask: Bits
    operand_mask: Bits
    bf16: bool
    tile: int  # its rows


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
    for first in range(thread * work.tile, mixing.rows, len(scratch.rows) * work.tile):
        count = min(work.tile, mixing.rows - first)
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


@helper
def _collect_rows(scratch: _Scratch, first: int, last: int, sums: Stack) -> None:
    """Add up the threads' sums, which have whole panels, and leave zeros in their place."""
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
    for thread in range(len(scratch.rows)):
        for column in range(width if scratch.has_flipped[thread] else 0):
            for row in range(first, last):
                sums[0, row, column] += scratch.flipped[thread, column, row]
                scratch.flipped[thread, column, row] = 0


@helper
def _collect_columns(scratch: _Scratch, operand_sums: Floats) -> None:
    for thread in range(len(scratch.rows)):
        scratch.has_flipped[thread] = 0
        for j in range(len(operand_sums)):
            operand_sums[j] = scratch.operand_sums[thread, j] + (operand_sums[j] if thread else 0)
            scratch.operand_sums[thread, j] = 0


@kernel
def _tiles(
    mixing: Mixing,
    finish: Finish,
    table: Packed,
    out: Packed,
    operand_mixing: Mixing,
    operand: Packed,
    weight: Weight,
    work: _Pass,
    scratch: _Scratch,
    sums: Stack,
    operand_sums: Floats,
) -> None:
    """One call does it all, since a small pass costs less than calling it does."""
    threads = len(scratch.rows)
    for panel in prange(len(work.panels)):
        pack_panel(weight, signed(panel), work.panels)
    for thread in prange(threads):
        _thread(mixing, finish, table, out, operand_mixing, operand, work, scratch, signed(thread))
    rows = sums.shape[0] * sums.shape[1]
    if rows:
        for part in prange(threads):
            first = signed(part) * rows // threads
            _collect_rows(scratch, first, (signed(part) + 1) * rows // threads, sums)
    _collect_columns(scratch, operand_sums)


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
    packable = Weight.of(weight, bf16)
    work = _Pass(
        _NO_BITS if table_mask is None else table_mask,
        groups,
        packable.room(),
        _NO_BITS if mask is None else mask,
        _NO_BITS if operand_mask is None else operand_mask,
        bf16,
        _even_tile(mixing.rows, threads),
    )
    may_flip = operand is not None and groups == 1 and not bf16 and inner <= MOST_FLIPPED
    shape = threads, groups, inner, 0 if weight is None else width, operand_width, bf16, may_flip
    is_small = inner * max(width, operand_width, TILE) <= MOST_KEPT
    scratch = _kept_scratch(threading.get_ident(), *shape) if is_small else _new_scratch(*shape)
    sums, operand_sums = _NO_STACK, _NO_FLOATS
    if operand is not None:
        sums = torch.empty(groups, inner // groups, operand_width // groups)
        operand_sums = torch.empty(operand_width)
    _tiles(
        mixing,
        finish or _NO_FINISH,
        Packed.of(table),
        Packed.of(out),
        operand_mixing,
        Packed.of(operand),
        packable,
        work,
        scratch,
        sums,
        operand_sums,
    )
    return Transformed(out, mask, sums, None, None if operand is None else operand_sums)


def _even_tile(rows: int, threads: int) -> int:
    """A little shorter than it may be, so that no thread has one more than another."""
    rows = max(rows, 1)
    tiles = _round_up(-(-rows // TILE), threads)
    return _round_up(-(-rows // tiles), dense.HEIGHT)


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


def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def _odd_lines(width: int) -> int:
    """A row length of an odd number of cache lines, so that a column spreads over the cache."""
    return _round_up(width, LINE) | LINE


def column_sums(matrix: Tensor, mask: Tensor | None) -> Tensor:
    """A correlation with rows of no columns leaves only these."""
    if mask is None and matrix.dtype == torch.float32 and matrix.numel() <= CACHED_FLOATS:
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
