"""The sparse product behind every aggregation.

A program takes a few rows through their first `segment` edges. The rest of a hub's edges are cut
into segments that other programs reduce first, so no hub holds up a kernel, and since nothing is
added atomically, the order of a sum never changes. A tile has a lane for each row and head.
"""

import functools
from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from gnnscale.ops.cuda.launch import ceil_div, kernel, launch, optional, power_of_two
from gnnscale.ops.forms import Mixing

# Short segments finish sooner, but each takes a row of memory.
SHORT_SEGMENT = 64
LONG_SEGMENT = 512
MANY_EDGES = 2**21
TILE = 512  # elements that a program holds
WIDEST = 128
WARPS = 1  # so that a program's rows wait for no others


class Heads(NamedTuple):
    """For a mixing with a weight for each head. Each head gives `width` columns."""

    number: int
    width: int
    are_summed: bool = False  # or set side by side


@triton.jit
def _terms(table, mask, at, inside, MAX: tl.constexpr):
    values = tl.load(table + at, inside, float("-inf") if MAX else 0.0)
    if mask is not None:
        values = tl.where(tl.load(mask + at, inside, 0) != 0, values, 0.0)
    return values


@triton.jit
def _add_edges(
    sums,
    edges,
    table,
    mask,
    e,
    head,
    live,
    offsets,
    in_row,
    STRIDE: tl.constexpr,
    HEADS: tl.constexpr,
    MAX: tl.constexpr,
    weight,
    source_scale,
):
    u = tl.load(edges + e, live, 0).to(tl.int64)
    terms = _terms(table, mask, u[:, None] * STRIDE + offsets, live[:, None] & in_row, MAX)
    if weight is not None:
        terms *= tl.load(weight + e * HEADS + head, live, 0.0)[:, None]
    if source_scale is not None:
        terms *= tl.load(source_scale + u, live, 0.0)[:, None]
    return tl.maximum(sums, terms) if MAX else sums + terms


@triton.jit
def _holder(indptr, rows, e):
    """The row that holds one edge, by a search of 128 places at a time."""
    low = e * 0
    span = low + rows
    while span > 1:
        step = (span + 127) // 128
        probes = low + step * tl.arange(0, 128)
        is_before = tl.load(indptr + probes, probes < low + span, e + 1) <= e
        skipped = step * (tl.sum(is_before.to(tl.int32), 0) - 1)
        low += skipped
        span = tl.minimum(step, span - skipped)
    return low


@kernel("table", "mask", "partials")
def _segments(
    indptr,
    sources,
    weight,
    source_scale,
    table,
    mask,
    partials,
    rows,
    segment,
    STRIDE: tl.constexpr,
    HEAD_STRIDE: tl.constexpr,
    READ: tl.constexpr,
    WIDTH: tl.constexpr,
    HEADS: tl.constexpr,
    MAX: tl.constexpr,
    ROWS: tl.constexpr,
    LANES: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """Only the row with a segment's first edge can have edges there past its own first ones."""
    number = tl.program_id(0).to(tl.int64)
    first = number * segment
    row = _holder(indptr, rows, first)
    at = tl.maximum(first, tl.load(indptr + row) + segment)
    end = tl.minimum(first + segment, tl.load(indptr + row + 1))
    if at < end:
        lane = tl.arange(0, ROWS * LANES)
        head = lane % LANES
        columns = (tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS))[None, :]
        offsets = head[:, None] * HEAD_STRIDE + READ + columns
        sums = tl.full((ROWS * LANES, COLUMNS), float("-inf") if MAX else 0.0, tl.float32)
        while at < end:
            for step in tl.static_range(4):
                e = at + step * ROWS + lane // LANES
                live = (e < end) & (head < HEADS)
                sums = _add_edges(
                    sums, sources, table, mask, e, head, live, offsets, columns < WIDTH,
                    STRIDE, HEADS, MAX, weight, source_scale,
                )  # fmt: skip
            at += 4 * ROWS
        by_row = tl.reshape(sums, (ROWS, LANES, COLUMNS))
        heads = tl.arange(0, LANES)[:, None]
        tl.store(
            partials + (number * HEADS + heads) * WIDTH + columns,
            tl.max(by_row, 0) if MAX else tl.sum(by_row, 0),
            (heads < HEADS) & (columns < WIDTH),
        )


@kernel("table", "mask", "partials", "out")
def _gather(
    indptr,
    sources,
    weight,
    source_scale,
    table,
    mask,
    partials,
    rows,
    segment,
    row_scale,
    own,
    own_scale,
    out,
    STRIDE: tl.constexpr,
    HEAD_STRIDE: tl.constexpr,
    READ: tl.constexpr,
    WIDTH: tl.constexpr,
    HEADS: tl.constexpr,
    MAX: tl.constexpr,
    ROWS: tl.constexpr,
    LANES: tl.constexpr,
    COLUMNS: tl.constexpr,
    OUT_STRIDE: tl.constexpr,
    WRITE: tl.constexpr,
    HAS_OWN: tl.constexpr,
    SUMS_HEADS: tl.constexpr,
):
    first = tl.program_id(0).to(tl.int64) * ROWS
    lane = tl.arange(0, ROWS * LANES)
    v = first + lane // LANES
    head = lane % LANES
    live = (v < rows) & (head < HEADS)
    columns = (tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS))[None, :]
    in_row = columns < WIDTH
    offsets = head[:, None] * HEAD_STRIDE + columns
    sums = tl.full((ROWS * LANES, COLUMNS), float("-inf") if MAX else 0.0, tl.float32)
    if sources is not None:
        e = tl.load(indptr + v, live, 0)
        end = tl.load(indptr + v + 1, live, 0)
        own_end = tl.minimum(end, e + segment)
        longest = tl.max(end - e, 0)
        left = tl.minimum(longest, segment)
        while left > 0:
            for _ in tl.static_range(4):  # so that several rows are in flight
                sums = _add_edges(
                    sums, sources, table, mask, e, head, e < own_end, offsets + READ, in_row,
                    STRIDE, HEADS, MAX, weight, source_scale,
                )  # fmt: skip
                e += 1
            left -= 4
        if longest > segment:
            number = own_end // segment
            numbers = tl.where(end > own_end, (end - 1) // segment + 1, number)
            left = tl.max(numbers - number, 0)
            while left > 0:
                for _ in tl.static_range(4):
                    at = ((number * HEADS + head) * WIDTH)[:, None] + columns
                    part = _terms(partials, None, at, (number < numbers)[:, None] & in_row, MAX)
                    sums = tl.maximum(sums, part) if MAX else sums + part
                    number += 1
                left -= 4
        if row_scale is not None:
            sums *= tl.load(row_scale + v, live, 0.0)[:, None]
    to = out + (v * OUT_STRIDE + head * WIDTH)[:, None] + columns
    if HAS_OWN:
        u = v if own is None else tl.load(own + v, live, -1).to(tl.int64)
        inside = (live & (u >= 0))[:, None] & in_row
        terms = _terms(table, mask, u[:, None] * STRIDE + offsets, inside, False)
        if own_scale is not None:
            terms *= tl.load(own_scale + v * HEADS + head, live, 0.0)[:, None]
        if WRITE > 0:
            tl.store(to, terms, live[:, None] & in_row)
        else:
            sums = tl.maximum(sums, tl.where(inside, terms, sums)) if MAX else sums + terms
    if SUMS_HEADS:
        row = (first + tl.arange(0, ROWS))[:, None]
        total = tl.sum(tl.reshape(sums, (ROWS, LANES, COLUMNS)), 1)
        tl.store(out + row * OUT_STRIDE + columns, total, (row < rows) & in_row)
    else:
        tl.store(to + WRITE, sums, live[:, None] & in_row)


@functools.cache
def tile(width: int, heads: int = 1, widest: int | None = None) -> dict[str, int]:
    lanes = power_of_two(heads)
    columns = min(power_of_two(width), widest or WIDEST, max(TILE // lanes, 1))
    rows = min(max(TILE // (columns * lanes), 1), 128)
    return {"ROWS": rows, "LANES": lanes, "COLUMNS": columns}


def gather(
    mixing: Mixing,
    table: Tensor,
    mask: Tensor | None = None,
    dtype: torch.dtype = torch.float32,
    out: Tensor | None = None,
    maximum: bool = False,
    heads: Heads | None = None,
) -> Tensor:
    """`mixing` applied to the masked table. Table and `out` may be ranges of columns of others.

    Heads share a table that is one head wide.
    """
    count, width, are_summed = heads or Heads(1, table.shape[1] // (1 + mixing.read_halves))
    if out is None:
        parts = 1 if are_summed else count * (1 + mixing.write_halves)
        out = table.new_empty(mixing.rows, parts * width, dtype=dtype)
    edges = len(mixing.sources)
    segment = SHORT_SEGMENT if edges <= MANY_EDGES else LONG_SEGMENT
    partials = table.new_empty(ceil_div(edges, segment), count * width)
    shape = tile(width, count)
    strips = ceil_div(width, shape["COLUMNS"])
    shared = (
        *map(optional, (mixing.indptr, mixing.sources, mixing.weight, mixing.source_scale)),
        table,
        mask,
        optional(partials),
        mixing.rows,
        segment,
    )
    constants = {
        "STRIDE": table.stride(0),
        "HEAD_STRIDE": width if heads and table.shape[1] > width else 0,
        "READ": width * mixing.read_halves,
        "WIDTH": width,
        "HEADS": count,
        "MAX": maximum,
        "num_warps": WARPS,
        **shape,
    }
    if len(partials) > 1:
        launch(_segments, (len(partials), strips), *shared, **constants)
    launch(
        _gather,
        (ceil_div(mixing.rows, shape["ROWS"]), strips),
        *shared,
        *map(optional, (mixing.row_scale, mixing.own, mixing.own_scale)),
        out,
        OUT_STRIDE=out.stride(0),
        WRITE=width * mixing.write_halves,
        HAS_OWN=len(mixing.own) > 0 or mixing.is_identity,
        SUMS_HEADS=are_summed,
        **constants,
    )
    return out
