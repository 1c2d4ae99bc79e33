"""Renumbering and regrouping edges."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from gnnscale.ops.cuda.launch import kernel, launch_over, places


@triton.jit
def row_of(indptr, rows, e):
    """The last row that starts at or before each edge. Spare edges get the last of all."""
    row = e * 0
    span = rows
    while span > 1:
        half = span // 2
        row = tl.where(tl.load(indptr + row + half) <= e, row + half, row)
        span -= half
    return row


@kernel()
def _edge_rows(edges, indptr, rows, out, BLOCK: tl.constexpr):
    e, live = places(edges, BLOCK)
    tl.store(out + e, row_of(indptr, rows, e), live)


def edge_rows(indptr: Tensor, edges: int) -> Tensor:
    out = indptr.new_empty(edges, dtype=torch.int32)
    launch_over(edges, _edge_rows, indptr, len(indptr) - 1, out)
    return out


@kernel()
def _forget(count, ids, first, BLOCK: tl.constexpr):
    at, live = places(count, BLOCK)
    tl.store(first + tl.load(ids + at, live, 0), count, live)


@kernel()
def _claim(count, ids, first, BLOCK: tl.constexpr):
    at, live = places(count, BLOCK)
    tl.atomic_min(first + tl.load(ids + at, live, 0), at.to(tl.int32), live, sem="relaxed")


@kernel()
def _mark(count, ids, first, known, is_new, BLOCK: tl.constexpr):
    at, live = places(count, BLOCK)
    is_first = tl.load(first + tl.load(ids + at, live, 0), live, 0) == at
    tl.store(is_new + at, (is_first | (at < known)).to(tl.int32), live)


@kernel()
def _number(count, ids, first, known, counted, distinct, local, BLOCK: tl.constexpr):
    at, live = places(count, BLOCK)
    node = tl.load(ids + at, live, 0)
    place = tl.load(first + node, live, 0)
    number = tl.load(counted + place, live, 0) - 1
    tl.store(local + at - known, number, live & (at >= known))
    tl.store(
        distinct + tl.where(at < known, at, number), node, live & ((at < known) | (at == place))
    )


def relabel(known: Tensor, ids: Tensor, bound: int, padded: bool) -> tuple[Tensor, Tensor]:
    """Each id's first place is found by an atomic minimum, so nothing is sorted."""
    every = torch.cat([known, ids])
    count = len(every)
    first = ids.new_empty(bound)
    counted = torch.empty_like(every)
    launch_over(count, _forget, every, first)
    launch_over(count, _claim, every, first)
    launch_over(count, _mark, every, first, len(known), counted)
    counted.cumsum_(0)
    if padded:
        distinct = known[:1].repeat(len(known) + min(len(ids), bound))
    else:
        distinct = ids.new_empty(int(counted[-1]) if count else 0)
    local = torch.empty_like(ids)
    launch_over(count, _number, every, first, len(known), counted, distinct, local)
    return distinct, local


def ascending(values: Tensor) -> Tensor:
    return values.unique()


@kernel()
def _sort_keys(edges, indptr, rows, sources, table_rows, keys, BLOCK: tl.constexpr):
    e, live = places(edges, BLOCK)
    tl.store(keys + e, tl.load(sources + e, e < tl.load(indptr + rows), table_rows), live)


def transpose(
    indptr: Tensor, sources: Tensor, table_rows: int, with_order: bool
) -> tuple[Tensor, Tensor, Tensor]:
    keys = torch.empty_like(sources)  # with spare edges after every row's
    launch_over(len(sources), _sort_keys, indptr, len(indptr) - 1, sources, table_rows, keys)
    keys, order = keys.sort(stable=True)
    starts = torch.arange(table_rows + 1, dtype=sources.dtype, device=sources.device)
    rows = edge_rows(indptr, len(sources)).index_select(0, order)
    return torch.searchsorted(keys, starts), rows, order if with_order else order[:0]
