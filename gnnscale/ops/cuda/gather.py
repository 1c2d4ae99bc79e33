"""The sparse product behind every aggregation.

A program takes a few rows through their first SEGMENT edges. The rest of a hub's edges are cut
into segments that other programs reduce first, so no hub holds up a kernel, and since nothing is
added atomically, the order of a sum never changes.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from gnnscale.ops.cuda.launch import launch, optional
from gnnscale.ops.forms import Mixing

SEGMENT = 1024
TILE = 1024  # elements that a program holds
WIDEST = 128


@triton.jit
def _rows(table, mask, stride, u, live, columns, width, MAX: tl.constexpr):
    inside = live[:, None] & (columns < width)[None, :]
    at = u.to(tl.int64)[:, None] * stride + columns[None, :]
    if mask is not None:
        inside = inside & (tl.load(mask + at, inside, 0) != 0)
    return tl.load(table + at, inside, float("-inf") if MAX else 0.0)


@triton.jit
def _add_edges(
    sums,
    sources,
    weight,
    source_scale,
    table,
    mask,
    stride,
    e,
    live,
    columns,
    width,
    MAX: tl.constexpr,
):
    u = tl.load(sources + e, live, 0)
    terms = _rows(table, mask, stride, u, live, columns, width, MAX)
    if weight is not None:
        terms *= tl.load(weight + e, live, 0.0)[:, None]
    if source_scale is not None:
        terms *= tl.load(source_scale + u, live, 0.0)[:, None]
    return tl.maximum(sums, terms) if MAX else sums + terms


@triton.jit
def _segments(
    indptr,
    sources,
    weight,
    source_scale,
    table,
    mask,
    partials,
    rows,
    stride,
    width,
    SEGMENT: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    MAX: tl.constexpr,
):
    """Only the row that holds a segment's first edge can have edges there past its own first
    SEGMENT.
    """
    segment = tl.program_id(0).to(tl.int64)
    first = segment * SEGMENT
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    low = segment * 0
    high = segment * 0 + rows
    while high - low > 1:
        middle = (low + high) // 2
        before = tl.load(indptr + middle) <= first
        low = tl.where(before, middle, low)
        high = tl.where(before, high, middle)
    at = tl.maximum(first, tl.load(indptr + low) + SEGMENT)
    end = tl.minimum(first + SEGMENT, tl.load(indptr + low + 1))
    sums = tl.full((ROWS, COLUMNS), float("-inf") if MAX else 0.0, tl.float32)
    while at < end:
        e = at + tl.arange(0, ROWS)
        sums = _add_edges(
            sums,
            sources,
            weight,
            source_scale,
            table,
            mask,
            stride,
            e,
            e < end,
            columns,
            width,
            MAX,
        )
        at += ROWS
    tl.store(
        partials + segment * width + columns,
        tl.max(sums, 0) if MAX else tl.sum(sums, 0),
        columns < width,
    )


@triton.jit
def _gather(
    indptr,
    sources,
    weight,
    source_scale,
    table,
    mask,
    partials,
    rows,
    stride,
    width,
    row_scale,
    own,
    own_scale,
    own_table,
    out,
    own_out,
    out_stride,
    SEGMENT: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    MAX: tl.constexpr,
):
    v = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    live = v < rows
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    sums = tl.full((ROWS, COLUMNS), float("-inf") if MAX else 0.0, tl.float32)
    if sources is not None:
        e = tl.load(indptr + v, live, 0)
        end = tl.load(indptr + v + 1, live, 0)
        own_end = tl.minimum(end, e + SEGMENT)
        left = tl.max(own_end - e, 0)
        while left > 0:
            for _ in tl.static_range(4):  # so that several rows are in flight
                sums = _add_edges(
                    sums,
                    sources,
                    weight,
                    source_scale,
                    table,
                    mask,
                    stride,
                    e,
                    e < own_end,
                    columns,
                    width,
                    MAX,
                )
                e += 1
            left -= 4
        segment = own_end // SEGMENT
        segments = tl.where(end > own_end, (end - 1) // SEGMENT + 1, segment)
        left = tl.max(segments - segment, 0)
        while left > 0:
            terms = _rows(partials, None, width, segment, segment < segments, columns, width, MAX)
            sums = tl.maximum(sums, terms) if MAX else sums + terms
            segment += 1
            left -= 1
        if row_scale is not None:
            sums *= tl.load(row_scale + v, live, 0.0)[:, None]
    to = v[:, None] * out_stride + columns[None, :]
    inside = live[:, None] & (columns < width)[None, :]
    if own_table is not None:
        u = v if own is None else tl.load(own + v, live, -1)
        terms = _rows(own_table, mask, stride, u, live & (u >= 0), columns, width, False)
        if own_scale is not None:
            terms *= tl.load(own_scale + v, live, 0.0)[:, None]
        if own_out is not None:
            tl.store(own_out + to, terms, inside)
        else:
            sums += terms
    tl.store(out + to, sums, inside)


def tile(width: int) -> dict[str, int]:
    columns = min(triton.next_power_of_2(width), WIDEST)
    return {"ROWS": min(TILE // columns, 128), "COLUMNS": columns}


def grid(rows: int, width: int) -> tuple[int, int]:
    shape = tile(width)
    return triton.cdiv(rows, shape["ROWS"]), triton.cdiv(width, shape["COLUMNS"])


def gather(
    mixing: Mixing,
    table: Tensor,
    mask: Tensor | None = None,
    dtype: torch.dtype = torch.float32,
    out: Tensor | None = None,
    maximum: bool = False,
) -> Tensor:
    """`mixing` applied to the masked table. Table and `out` may be ranges of columns of others."""
    if mixing.is_identity and mask is None and not len(mixing.own_scale):
        return table.to(dtype)
    width = table.shape[1] // (1 + mixing.read_halves)
    if out is None:
        out = table.new_empty(mixing.rows, mixing.width(table.shape[1]), dtype=dtype)
    partials = table.new_empty(triton.cdiv(len(mixing.sources), SEGMENT), width)
    edges = map(optional, (mixing.indptr, mixing.sources, mixing.weight, mixing.source_scale))
    shared = (
        *edges,
        table[:, -width:],
        mask,
        optional(partials),
        mixing.rows,
        table.stride(0),
        width,
    )
    constants = {"SEGMENT": SEGMENT, "MAX": maximum, **tile(width)}
    if len(partials) > 1:
        launch(_segments, (len(partials), grid(1, width)[1]), *shared, **constants)
    own = map(optional, (mixing.row_scale, mixing.own, mixing.own_scale))
    own_table = table if len(mixing.own) or mixing.is_identity else None
    outs = out[:, -width:], out if mixing.write_halves else None, out.stride(0)
    launch(_gather, grid(mixing.rows, width), *shared, *own, own_table, *outs, **constants)
    return out
