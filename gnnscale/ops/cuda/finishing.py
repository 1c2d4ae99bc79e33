"""A row's bias, ReLU and dropout. A mask is a byte for each element."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from gnnscale.ops.cuda.hashing import hash64
from gnnscale.ops.cuda.launch import ceil_div, kernel, launch, launch_over, optional, places
from gnnscale.ops.forms import CHANCE_BITS, Finish

ROWS = 32
SUMMED_TILES = 8  # by one program of the column sums


@kernel()
def _survivors(words, key, ids, keep, strips, out, BITS: tl.constexpr, BLOCK: tl.constexpr):
    """As `survivors` does on the CPU: a word for each row and 64 columns."""
    at, live = places(words, BLOCK)
    row = at // strips
    row_key = hash64(tl.load(key), row if ids is None else tl.load(ids + row, live, 0))
    bits = tl.zeros((BLOCK,), tl.int64)
    for digit in tl.static_range(BITS):
        if keep % (2 << digit) != 0:
            word = hash64(row_key, at % strips * BITS + digit)
            bits = tl.where((keep >> digit) % 2 == 1, bits | word, bits & word)
    tl.store(out + at, bits, live)


def finishing(finish: Finish, out: Tensor) -> tuple[Tensor | None, Tensor | None, float]:
    """What `store_finished` takes of a finish: the bias, the survivors and their scale."""
    if not len(finish.key):
        return optional(finish.bias), None, 1.0
    words = finish.key.new_empty(len(out), ceil_div(out.shape[1], 64))
    arguments = finish.key, optional(finish.ids), finish.keep, words.shape[1], words
    launch_over(words.numel(), _survivors, *arguments, BITS=CHANCE_BITS)
    return optional(finish.bias), words.view(torch.int32), 2**CHANCE_BITS / finish.keep


@triton.jit
def store_finished(
    values,
    bias,
    survivors,
    scale,
    out,
    mask,
    v,
    live,
    first,
    end,
    WIDTH: tl.constexpr,
    RELU: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """`values` are those of the rows `v` in the columns from `first`, as far as `end`."""
    columns = (first + tl.arange(0, COLUMNS))[None, :]
    inside = live[:, None] & (columns < end)
    passed = inside
    if bias is not None:
        values += tl.load(bias + columns, columns < end, 0.0)
    if RELU:
        passed = passed & ~(values <= 0)  # NaN passes
    if survivors is not None:
        halves: tl.constexpr = (WIDTH + 63) // 64 * 2
        words = tl.zeros(values.shape, tl.int32)
        for step in tl.static_range(COLUMNS // 32 + 1):
            half = first // 32 + step
            word = tl.load(survivors + v * halves + tl.minimum(half, halves - 1), live, 0)
            words = tl.where(columns // 32 == half, word[:, None], words)
        passed = passed & (((words >> (columns % 32)) & 1) != 0)
        values *= scale
    at = v[:, None] * WIDTH + columns
    if RELU or survivors is not None:
        values = tl.where(passed, values, 0.0)
    tl.store(out + at, values, inside)
    if mask is not None:
        tl.store(mask + at, passed.to(tl.uint8), inside)


@kernel("matrix", "out", "mask")
def _finish(
    matrix,
    bias,
    survivors,
    scale,
    out,
    mask,
    rows,
    WIDTH: tl.constexpr,
    RELU: tl.constexpr,
    ROWS: tl.constexpr,
):
    v, live = places(rows, ROWS)
    first = tl.program_id(1) * 64
    columns = (first + tl.arange(0, 64))[None, :]
    values = tl.load(matrix + v[:, None] * WIDTH + columns, live[:, None] & (columns < WIDTH), 0.0)
    store_finished(
        values, bias, survivors, scale, out, mask, v, live, first, WIDTH, WIDTH, RELU, 64
    )


def finish_rows(matrix: Tensor, finish: Finish, out: Tensor, mask: Tensor | None) -> None:
    rows, width = matrix.shape
    grid = ceil_div(rows, ROWS), ceil_div(width, 64)
    arguments = matrix, *finishing(finish, out), out, mask, rows
    launch(_finish, grid, *arguments, WIDTH=width, RELU=finish.relu, ROWS=ROWS)


@kernel("matrix", "mask")
def _column_sums(
    matrix, mask, out, rows, WIDTH: tl.constexpr, ROWS: tl.constexpr, TILES: tl.constexpr
):
    part = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1) * 64 + tl.arange(0, 64)
    sums = tl.zeros((ROWS, 64), tl.float32)
    for tile in tl.static_range(TILES):
        v = ((part * TILES + tile) * ROWS + tl.arange(0, ROWS))[:, None]
        at = v * WIDTH + columns[None, :]
        inside = (v < rows) & (columns < WIDTH)[None, :]
        sums += tl.where(tl.load(mask + at, inside, 0) != 0, tl.load(matrix + at, inside, 0.0), 0.0)
    tl.store(out + part * WIDTH + columns, tl.sum(sums, 0), columns < WIDTH)


def column_sums(matrix: Tensor, mask: Tensor | None) -> Tensor:
    if mask is None:
        return matrix.sum(0)
    rows, width = matrix.shape
    parts = matrix.new_empty(ceil_div(rows, ROWS * SUMMED_TILES), width)
    grid = len(parts), ceil_div(width, 64)
    launch(
        _column_sums, grid, matrix, mask, parts, rows, WIDTH=width, ROWS=ROWS, TILES=SUMMED_TILES
    )
    return parts.sum(0)
