"""Bring what a layer reads to the device that computes it."""

from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

import torch
from torch import Tensor

from gnnscale.core.batch import Block
from gnnscale.core.sparse import SparseRows, Table
from gnnscale.ops.edges import compact, in_edges

Holder = TypeVar("Holder")
Rows = TypeVar("Rows", Tensor, SparseRows, Table)


def moved(holder: Holder, device: torch.device, pinned: bool = False) -> Holder:
    """A tensor, or a dataclass of them, on the device.

    A `pinned` copy does not hold up the host.
    """
    value: Any = holder
    if isinstance(value, Tensor):
        if pinned and value.is_cpu and device.type == "cuda":
            value = value.pin_memory().to(device, non_blocking=True)
        return value.to(device)
    if is_dataclass(value):
        old = {field.name: getattr(value, field.name) for field in fields(value) if field.init}
        new = {name: moved(part, device, pinned) for name, part in old.items()}
        if any(new[name] is not old[name] for name in old):
            return replace(value, **new)  # type: ignore[type-var,return-value]
    return holder


def take_rows(table: Rows, rows: Tensor) -> Rows:
    if isinstance(table, SparseRows):
        edges = in_edges(table.entries, rows)
        return SparseRows.of(edges.indptr, edges.sources, edges.weight, table.width)
    return table.index_select(0, rows)


def fetch_rows(table: Rows, rows: Tensor, device: torch.device) -> Rows:
    """`table[rows]`, at hand on the device. From the host they go through pinned memory."""
    if isinstance(table, SparseRows) or is_at_hand(table, device):
        return take_rows(table, rows.to(table.device))
    pinned = table.is_cpu and device.type == "cuda"
    buffer = table.new_empty(len(rows), table.shape[1], pin_memory=pinned)
    torch.index_select(table, 0, rows.to(table.device), out=buffer)
    return buffer.to(device, non_blocking=pinned).float()


def is_at_hand(table: Table, device: torch.device) -> bool:
    """Whether kernels on the device can read the table where it is."""
    return table.device.type == device.type and table.dtype != torch.float16


def stage(block: Block, table: Rows, device: torch.device) -> tuple[Block, Rows]:
    """The block and its table on the device. Of a table that is not at hand, only the rows read."""
    if not is_at_hand(table, device):
        block, rows = compact(block)
        table = fetch_rows(table, rows, device)
    return moved(block, device, pinned=True), table


def put(rows: Tensor, out: Tensor) -> None:
    """Copy them, unless a kernel has made them there."""
    if rows.data_ptr() != out.data_ptr():
        out.copy_(rows)
