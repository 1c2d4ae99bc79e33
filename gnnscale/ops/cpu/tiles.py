"""The one tiled loop behind every linear layer: gather, multiply and finish, in cache.

Each thread takes every n-th tile through all the stages, so the gathered rows never reach
memory and sums are added in the same order on every run.
"""

from typing import NamedTuple

import numba
import torch
import torch.nn.functional as F
from numba import prange
from torch import Tensor

from gnnscale.ops.arrays import Bits, Matrix, Stack
from gnnscale.ops.backends import mode
from gnnscale.ops.cpu import dense, sparse
from gnnscale.ops.cpu.jit import helper, inlined, kernel
from gnnscale.ops.cpu.rows import LINE, finish_rows, first_lanes, gather, live_lanes
from gnnscale.ops.cpu.simd import PANEL, STRIP, load, store
from gnnscale.ops.forms import Finish, Mixing

TILE = 16 * dense.HEIGHT

_NO_MATRIX, _NO_STACK = torch.empty(0, 0), torch.empty(0, 0, 0)
_NO_BITS = torch.empty(0, 0, dtype=torch.int64)


# A thread's gathered rows, those as bfloat16 pairs, the other operand or the product, and its sums.
_Scratch = tuple[Matrix, Matrix, Matrix, Stack]


class _Pass(NamedTuple):
    table: Matrix
    table_mask: Bits
    groups: int
    panels: Stack  # the weight, if the rows are multiplied
    out: Matrix  # if the rows are wanted
    out_mask: Bits
    partner: Matrix  # if the rows are correlated with another matrix
    partner_mask: Bits
    bf16: bool


@inlined
def _correlate(work: _Pass, first: int, count: int, scratch: _Scratch, skips: bool) -> None:
    rows, paired, spare, sums = scratch
    width = work.partner.shape[1]
    for i in range(count):
        for column in range(0, width, STRIP):
            lanes = first_lanes(width - column) & live_lanes(work.partner_mask, first + i, column)
            row = load(work.partner, (first + i) * width + column, lanes)
            store(spare, i * spare.shape[1] + column, row, -1)
    if skips:
        sparse.correlate(rows, spare, count, sums)
        return
    if work.bf16:
        dense.pair_rows(rows, count, paired)
        dense.pair_rows(spare, count, spare)
        rows, count = paired, (count + 1) // 2
    dense.correlate(rows, spare, count, width // work.groups, sums, work.bf16)


@inlined
def _multiply(work: _Pass, count: int, scratch: _Scratch, skips: bool) -> None:
    rows, paired, spare, sums = scratch
    if skips:
        sparse.multiply(rows, count, work.panels, spare)
        return
    if work.bf16:
        dense.pair_columns(rows, count, work.groups, sums.shape[1], paired)
        rows = paired
    width = work.out.shape[1] // work.groups
    dense.multiply(rows, count, work.panels, work.groups, width, spare, work.bf16)


@helper
def _thread(
    mixing: Mixing, finish: Finish, work: _Pass, first: int, step: int, scratch: _Scratch
) -> None:
    rows, _, spare, sums = scratch
    may_skip = work.groups == 1 and not work.bf16 and work.panels.size + work.partner.size > 0
    for start in range(first, mixing.rows, step):
        count = min(TILE, mixing.rows - start)
        gather(mixing, work.table, work.table_mask, start, count, rows)
        skips = may_skip and sparse.is_sparse(rows, count, sums.shape[1])
        if work.partner.size:
            _correlate(work, start, count, scratch, skips)
        if work.panels.size:
            _multiply(work, count, scratch, skips)
        if work.out.size:
            made = spare if work.panels.size else rows
            finish_rows(finish, made, start, count, work.out, work.out_mask)


@kernel
def _tiles(
    mixing: Mixing, finish: Finish, work: _Pass, rows: Stack, spare: Stack, sums: Stack
) -> None:
    threads = len(spare)
    for thread in prange(threads):
        mine = sums[thread * work.groups : (thread + 1) * work.groups]
        scratch = rows[thread], rows[-1 - thread], spare[thread], mine
        _thread(mixing, finish, work, thread * TILE, threads * TILE, scratch)


def transform(
    mixing: Mixing,
    table: Tensor,
    finish: Finish | None,
    *,
    weight: Tensor | None = None,
    table_mask: Tensor | None = None,
    partner: Tensor | None = None,
    partner_mask: Tensor | None = None,
    groups: int = 1,
    keep_mask: bool = False,
) -> tuple[Tensor, Tensor | None, Tensor]:
    """With `rows` as `mixing` applied to the masked table, return up to three things:

    - `finish(rows @ weight)`, or `finish(rows)` with no weight, if `finish` is given;
    - the mask of what `finish` let through, if `keep_mask`;
    - `rows.T @ partner` for the masked partner, if there is one.

    Products are taken for each of `groups` groups of columns; `weight` is (groups, in, out).
    """
    threads = max(1, min(numba.get_num_threads(), -(-mixing.rows // TILE)))
    inner = mixing.width(table.shape[1])
    width = inner if weight is None else groups * weight.shape[2]
    partner_width = 0 if partner is None else partner.shape[1]
    out = _NO_MATRIX if finish is None else torch.empty(mixing.rows, width)
    mask = torch.empty(mixing.rows, -(-width // STRIP), dtype=torch.int64) if keep_mask else None
    work = _Pass(
        table,
        _NO_BITS if table_mask is None else table_mask,
        groups,
        _NO_STACK if weight is None else _panels(weight),
        out,
        _NO_BITS if mask is None else mask,
        _NO_MATRIX if partner is None else partner,
        _NO_BITS if partner_mask is None else partner_mask,
        mode.bf16,
    )
    sums = torch.zeros(threads * groups, inner // groups, _round_up(partner_width // groups, PANEL))
    rows = torch.empty(threads * (1 + mode.bf16), TILE, _odd_lines(inner))
    spare_width = max(partner_width, 0 if weight is None else width)
    spare = torch.zeros(threads, TILE, _odd_lines(spare_width + STRIP))
    _tiles(mixing, finish or _NO_FINISH, work, rows, spare, sums)
    if partner is not None:
        sums = sums.unflatten(0, (threads, groups))[..., : partner_width // groups].sum(0)
    return out, mask, sums


_NO_FINISH = Finish(torch.empty(0), False, 1, _NO_BITS.flatten(), torch.empty(0, dtype=torch.int32))


def _panels(weight: Tensor) -> Tensor:
    """The weight cut into panels of columns, each contiguous."""
    weight = weight.detach()
    if mode.bf16:
        halves = F.pad(weight.bfloat16(), (0, 0, 0, weight.shape[1] % 2)).chunk(2, 1)
        weight = torch.stack(halves, 3).view(torch.float32).squeeze(3)
    padded = F.pad(weight, (0, -weight.shape[2] % PANEL))
    return padded.unflatten(2, (-1, PANEL)).transpose(1, 2).contiguous().flatten(0, 1)


def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def _odd_lines(width: int) -> int:
    """A row length of an odd number of cache lines, so that a column spreads over the cache."""
    return _round_up(width, LINE) | LINE


@kernel
def _column_sums(matrix: Matrix, mask: Bits, sums: Matrix) -> None:
    threads, width = sums.shape
    for thread in prange(threads):
        for v in range(len(matrix) * thread // threads, len(matrix) * (thread + 1) // threads):
            for column in range(0, matrix.shape[1], STRIP):
                lanes = first_lanes(matrix.shape[1] - column) & live_lanes(mask, v, column)
                row = load(matrix, v * matrix.shape[1] + column, lanes)
                at = thread * width + column
                store(sums, at, load(sums, at, -1) + row, -1)


def column_sums(matrix: Tensor, mask: Tensor | None) -> Tensor:
    """The sum of the masked matrix's rows."""
    sums = torch.zeros(numba.get_num_threads(), _round_up(matrix.shape[1], STRIP))
    _column_sums(matrix, _NO_BITS if mask is None else mask, sums)
    return sums.sum(0)[: matrix.shape[1]]
