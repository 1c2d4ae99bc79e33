"""Gather, multiply and finish: two Triton kernels around cuBLAS.

A mask is a byte for each element.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from gnnscale.ops.backends import mode
from gnnscale.ops.cuda.gather import gather
from gnnscale.ops.cuda.hashing import hash64
from gnnscale.ops.cuda.launch import launch, optional
from gnnscale.ops.forms import CHANCE_BITS, Finish, Mixing

ROWS = 32
SUMMED_TILES = 16  # by one program of the column sums


@triton.jit
def _finish(
    made,
    bias,
    key,
    ids,
    out,
    mask,
    rows,
    width,
    RELU: tl.constexpr,
    KEEP: tl.constexpr,
    BITS: tl.constexpr,
    ROWS: tl.constexpr,
):
    v = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    strip = tl.program_id(1)
    lanes = tl.arange(0, 64)
    columns = strip * 64 + lanes
    at = v[:, None] * width + columns[None, :]
    passed = (v < rows)[:, None] & (columns < width)[None, :]
    inside = passed
    values = tl.load(made + at, inside, 0.0).to(tl.float32)
    if bias is not None:
        values += tl.load(bias + columns, columns < width, 0.0)[None, :]
    if RELU:
        passed = passed & ~(values <= 0)  # NaN passes
    if KEEP < 1 << BITS:
        row_key = hash64(tl.load(key), v if ids is None else tl.load(ids + v, v < rows, 0))
        bits = tl.zeros((ROWS,), tl.int64)
        for digit in tl.static_range(BITS):  # as `survivors` does on the CPU
            if KEEP % (2 << digit) != 0:
                word = hash64(row_key, strip * BITS + digit)
                bits = bits | word if (KEEP >> digit) % 2 == 1 else bits & word
        passed = passed & (((bits[:, None] >> lanes[None, :].to(tl.int64)) & 1) != 0)
        values *= (1 << BITS) / KEEP
    tl.store(out + at, tl.where(passed, values, 0.0), inside)
    if mask is not None:
        tl.store(mask + at, passed.to(tl.uint8), inside)


def _finished(
    made: Tensor, finish: Finish, keep_mask: bool, is_ours: bool
) -> tuple[Tensor, Tensor | None]:
    in_place = is_ours and made.dtype == torch.float32
    if in_place and not (len(finish.bias) or finish.relu or finish.keep < 2**CHANCE_BITS):
        return made, None
    out = made if in_place else torch.empty_like(made, dtype=torch.float32)
    mask = torch.empty_like(made, dtype=torch.uint8) if keep_mask else None
    launch(
        _finish,
        (triton.cdiv(len(made), ROWS), triton.cdiv(made.shape[1], 64)),
        made,
        *map(optional, (finish.bias, finish.key, finish.ids)),
        out,
        mask,
        *made.shape,
        RELU=finish.relu,
        KEEP=finish.keep,
        BITS=CHANCE_BITS,
        ROWS=ROWS,
    )
    return out, mask


def transform(
    mixing: Mixing,
    table: Tensor,
    finish: Finish | None,
    *,
    weight: Tensor | None = None,
    table_mask: Tensor | None = None,
    operand: Tensor | None = None,
    operand_mask: Tensor | None = None,
    groups: int = 1,
    keep_mask: bool = False,
) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
    """As the CPU's `transform`."""
    multiplies = weight is not None or operand is not None
    dtype = torch.bfloat16 if mode.bf16 and multiplies else torch.float32
    rows = gather(mixing, table, table_mask, dtype)
    sums = None
    if operand is not None:
        operand = gather(Mixing.identity(operand), operand, operand_mask, dtype)
        sums = (_grouped(rows, groups).mT @ _grouped(operand, groups)).float()
    if finish is None:
        return None, None, sums
    if weight is not None:
        rows = (_grouped(rows, groups) @ weight.to(dtype)).transpose(0, 1).flatten(1)
    return *_finished(rows.contiguous(), finish, keep_mask, rows is not table), sums


def _grouped(matrix: Tensor, groups: int) -> Tensor:
    return matrix.unflatten(1, (groups, matrix.shape[1] // groups)).transpose(0, 1)


@triton.jit
def _column_sums(matrix, mask, out, rows, width, ROWS: tl.constexpr, TILES: tl.constexpr):
    part = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1) * 64 + tl.arange(0, 64)
    sums = tl.zeros((ROWS, 64), tl.float32)
    for tile in tl.static_range(TILES):
        v = (part * TILES + tile) * ROWS + tl.arange(0, ROWS)
        at = v[:, None] * width + columns[None, :]
        inside = (v < rows)[:, None] & (columns < width)[None, :]
        sums += tl.where(tl.load(mask + at, inside, 0) != 0, tl.load(matrix + at, inside, 0.0), 0.0)
    tl.store(out + part * width + columns, tl.sum(sums, 0), columns < width)


def column_sums(matrix: Tensor, mask: Tensor | None) -> Tensor:
    if mask is None:
        return matrix.sum(0)
    parts = matrix.new_empty(triton.cdiv(len(matrix), ROWS * SUMMED_TILES), matrix.shape[1])
    grid = len(parts), triton.cdiv(matrix.shape[1], 64)
    launch(_column_sums, grid, matrix, mask, parts, *matrix.shape, ROWS=ROWS, TILES=SUMMED_TILES)
    return parts.sum(0)
