"""Gather, multiply and finish.

The products are our own, since cuBLAS can neither apply a finish nor read a masked operand, and
each would be one more pass over the largest arrays of a step.
"""

import functools
from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from gnnscale.ops.cuda.finishing import finish_rows, finishing, store_finished
from gnnscale.ops.cuda.gather import gather
from gnnscale.ops.cuda.launch import ceil_div, kernel, launch, power_of_two
from gnnscale.ops.forms import Finish, Mixing, Transformed
from gnnscale.ops.precision import Precision


class Tiling(NamedTuple):
    method: str  # "bf16", or an `input_precision` of Triton's
    height: int
    width: int
    warps: int


# The fastest on an H100. Sums of products of the operands' pieces (x3, x6) use the tensor cores,
# and are at least as exact as the precision that they stand for.
PRODUCT = {
    "fp32": Tiling("tf32x3", 64, 64, 4),
    "tf32": Tiling("tf32", 64, 128, 4),
    "bf16": Tiling("bf16", 64, 128, 4),
}
CORRELATION = {
    "fp32": Tiling("bf16x6", 128, 128, 8),
    "tf32": Tiling("bf16x3", 128, 128, 8),
    "bf16": Tiling("bf16", 128, 128, 8),
}
DEPTH = 32
MANY_ROWS = 2**15  # with fewer, programs take shorter shares of them, to fill the GPU


@triton.jit
def _dot(left, right, sums, METHOD: tl.constexpr):
    if METHOD == "bf16":
        sums = tl.dot(left.to(tl.bfloat16), right.to(tl.bfloat16), sums)
    else:
        sums = tl.dot(left, right, sums, input_precision=METHOD)
    return sums


@kernel("matrix", "weight", "out", "mask")
def _product(
    matrix,
    weight,
    bias,
    survivors,
    scale,
    out,
    mask,
    rows,
    INNER: tl.constexpr,
    WIDTH: tl.constexpr,
    GROUPS: tl.constexpr,
    RELU: tl.constexpr,
    METHOD: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
):
    """`weight` is (groups, out, in). Programs that share rows run together, for the cache."""
    strips: tl.constexpr = (WIDTH + COLUMNS - 1) // COLUMNS
    program = tl.program_id(0)
    group = program // strips % GROUPS
    first = group * WIDTH + program % strips * COLUMNS
    end = group * WIDTH + WIDTH
    v = (program // (strips * GROUPS)).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    columns = (first + tl.arange(0, COLUMNS))[None, :]
    # A zero that the compiler cannot see. Given a plain one, the ptxas of Triton 3.6 takes the
    # sums for zeros still where the finish picks between them and zero, and drops the products.
    sums = tl.zeros((ROWS, COLUMNS), tl.float32) + scale * 0
    for start in range(0, INNER, DEPTH):
        k = start + tl.arange(0, DEPTH)
        at = (v[:, None] * GROUPS + group) * INNER + k[None, :]
        left = tl.load(matrix + at, (v < rows)[:, None] & (k < INNER)[None, :], 0.0)
        at = columns.to(tl.int64) * INNER + k[:, None]
        right = tl.load(weight + at, (columns < end) & (k < INNER)[:, None], 0.0)
        sums = _dot(left, right, sums, METHOD)
    store_finished(
        sums, bias, survivors, scale, out, mask, v, v < rows, first, end,
        GROUPS * WIDTH, RELU, COLUMNS,
    )  # fmt: skip


@kernel("matrix", "operand", "mask", "out")
def _correlation(
    matrix,
    operand,
    mask,
    out,
    totals,
    rows,
    INNER: tl.constexpr,
    WIDTH: tl.constexpr,
    GROUPS: tl.constexpr,
    SHARE: tl.constexpr,
    METHOD: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
):
    """`operand.T @ matrix` and the operand's column sums, for each group and each SHARE rows."""
    strips: tl.constexpr = (INNER + COLUMNS - 1) // COLUMNS
    bands: tl.constexpr = (WIDTH + ROWS - 1) // ROWS
    program = tl.program_id(0)
    part = (program // (strips * bands)).to(tl.int64)
    group = part % GROUPS
    inner = (program % strips * COLUMNS + tl.arange(0, COLUMNS))[None, :]
    outer = (program // strips % bands * ROWS + tl.arange(0, ROWS))[:, None]
    sums = tl.zeros((ROWS, COLUMNS), tl.float32)
    total = tl.zeros((ROWS, DEPTH), tl.float32)
    for start in range(0, SHARE, DEPTH):
        v = part // GROUPS * SHARE + start + tl.arange(0, DEPTH)
        at = (v[None, :] * GROUPS + group) * WIDTH + outer
        inside = (v < rows)[None, :] & (outer < WIDTH)
        left = tl.load(operand + at, inside, 0.0)
        if mask is not None:
            left = tl.where(tl.load(mask + at, inside, 0) != 0, left, 0.0)
        total += left
        at = (v[:, None] * GROUPS + group) * INNER + inner
        right = tl.load(matrix + at, (v < rows)[:, None] & (inner < INNER), 0.0)
        sums = _dot(left, right, sums, METHOD)
    tl.store(out + (part * WIDTH + outer) * INNER + inner, sums, (outer < WIDTH) & (inner < INNER))
    if program % strips == 0:
        tl.store(totals + part * WIDTH + outer, tl.sum(total, 1)[:, None], outer < WIDTH)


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
) -> Transformed:
    assert dtype == torch.float32, "only a CPU narrows its tables"
    is_multiplied = weight is not None or operand is not None
    gathered = torch.bfloat16 if precision == "bf16" and is_multiplied else torch.float32
    rows = table
    if not mixing.is_identity or table_mask is not None or len(mixing.own_scale):
        rows = gather(mixing, table, table_mask, gathered)
    out = sums = table.new_empty(0, 0)
    mask = operand_sums = None
    if operand is not None:
        sums, operand_sums = correlate(rows, operand, operand_mask, groups, precision)
    if finish is not None:
        width = rows.shape[1] if weight is None else groups * weight.shape[2]
        in_place = weight is None and rows is not table
        out = rows if in_place else table.new_empty(len(rows), width)
        mask = torch.empty_like(out, dtype=torch.uint8) if keep_mask else None
        if weight is not None:
            multiply(rows, weight, finish, out, mask, precision)
        elif not in_place or len(finish.bias) or finish.relu or len(finish.key):
            finish_rows(rows, finish, out, mask)
    return Transformed(out, mask, sums, rows if weight is not None else None, operand_sums)


def multiply(
    rows: Tensor,
    weight: Tensor,
    finish: Finish,
    out: Tensor,
    mask: Tensor | None,
    precision: Precision,
) -> None:
    groups, inner, width = weight.shape
    dtype = torch.bfloat16 if precision == "bf16" else torch.float32
    by_output = weight.new_empty(groups, width, inner, dtype=dtype).copy_(weight.mT)
    tiling = PRODUCT[precision]
    columns = _fitted(tiling.width, width)
    launch(
        _product,
        (ceil_div(len(rows), tiling.height) * groups * ceil_div(width, columns),),
        rows,
        by_output,
        *finishing(finish, out),
        out,
        mask,
        len(rows),
        INNER=inner,
        WIDTH=width,
        GROUPS=groups,
        RELU=finish.relu,
        METHOD=_method(tiling, rows.device),
        ROWS=tiling.height,
        COLUMNS=columns,
        DEPTH=DEPTH,
        num_warps=tiling.warps,
    )


def correlate(
    rows: Tensor, operand: Tensor, mask: Tensor | None, groups: int, precision: Precision
) -> tuple[Tensor, Tensor]:
    inner = rows.shape[1] // groups
    width = operand.shape[1] // groups
    share = 1024 if len(rows) > MANY_ROWS else 256
    parts = operand.new_empty(ceil_div(len(rows), share), groups, width, inner)
    totals = operand.new_empty(len(parts), groups * width)
    tiling = CORRELATION[precision]
    height = _fitted(tiling.height, width)
    columns = _fitted(tiling.width, inner)
    launch(
        _correlation,
        (len(parts) * groups * ceil_div(width, height) * ceil_div(inner, columns),),
        rows,
        operand,
        mask,
        parts,
        totals,
        len(rows),
        INNER=inner,
        WIDTH=width,
        GROUPS=groups,
        SHARE=share,
        METHOD=_method(tiling, rows.device),
        ROWS=height,
        COLUMNS=columns,
        DEPTH=DEPTH,
        num_warps=tiling.warps,
    )
    return parts.sum(0).mT, totals.sum(0)


@functools.cache
def _method(tiling: Tiling, device: torch.device) -> str:
    """Tensor cores take these types from Ampere on, and Triton's interpreter does not."""
    is_older = device.type == "cuda" and torch.cuda.get_device_capability(device) < (8, 0)
    return "ieee" if is_older or device.type == "cpu" else tiling.method


def _fitted(size: int, needed: int) -> int:
    """A tile's side: no larger than needed, but at least what a tensor core takes."""
    return max(32, min(size, power_of_two(needed)))
