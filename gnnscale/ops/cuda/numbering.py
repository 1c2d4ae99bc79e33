"""Renumbering and regrouping edges: scans, scatters and sorts, which torch already has."""

import torch
import torch.nn.functional as F
from torch import Tensor

from gnnscale.ops.backends import mode


def offsets(counts: Tensor) -> Tensor:
    return F.pad(counts.cumsum(0), (1, 0))


def edge_rows(indptr: Tensor, edges: int) -> tuple[Tensor, Tensor]:
    """The row of each edge and whether it is real. Spare edges get the last row."""
    rows = torch.searchsorted(indptr[1:], torch.arange(edges, device=indptr.device), right=True)
    return rows.clamp(max=len(indptr) - 2), rows < len(indptr) - 1


def relabel(known: Tensor, ids: Tensor, bound: int) -> tuple[Tensor, Tensor]:
    every = torch.cat([known, ids]).long()
    place = torch.arange(len(every), device=ids.device)
    first = place.new_empty(bound).scatter_reduce_(0, every, place, "amin", include_self=False)[
        every
    ]
    numbers = ((first == place) | (place < len(known))).cumsum(0) - 1
    local = numbers[first[len(known) :]]
    if mode.padding is None:
        distinct = known.new_empty(int(numbers[-1]) + 1 if len(every) else 0)
    else:
        distinct = known.new_full((len(known) + min(len(ids), bound),), bound - 1)
    distinct[: len(known)] = known
    return distinct.scatter_(0, local, ids), local.int()


def ascending(values: Tensor) -> Tensor:
    return values.unique()


def transpose(
    indptr: Tensor, sources: Tensor, table_rows: int, with_order: bool
) -> tuple[Tensor, Tensor, Tensor]:
    rows, real = edge_rows(indptr, len(sources))
    by_source, order = sources.where(real, table_rows).sort(stable=True)
    starts = torch.arange(table_rows + 1, dtype=sources.dtype, device=sources.device)
    return (
        torch.searchsorted(by_source, starts),
        rows[order].int(),
        order if with_order else order[:0],
    )
