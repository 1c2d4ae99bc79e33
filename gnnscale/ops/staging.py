"""Bring what a layer reads to the device that computes it."""

from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar, overload

import torch
from torch import Tensor

from gnnscale.core.batch import Block
from gnnscale.core.disk import DiskRows
from gnnscale.core.sparse import SparseRows
from gnnscale.core.table import Table
from gnnscale.ops.edges import arange, compact, in_edges

Holder = TypeVar("Holder")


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


def moved_block(block: Block, device: torch.device, pinned: bool = False) -> Block:
    """Of a large table of edge features, only the block's own rows are moved."""
    table = block.edge_table
    rows = block.edge_rows
    is_elsewhere = block.own.device.type != device.type
    if is_elsewhere and table is not None and rows is not None and len(table) > len(rows):
        table = table.index_select(0, rows)
        block = replace(block, edge_rows=arange(len(rows), rows), edge_table=table)
    return moved(block, device, pinned)


@overload
def take_rows(table: Tensor | DiskRows, rows: Tensor) -> Tensor: ...
@overload
def take_rows(table: Table, rows: Tensor) -> Tensor | SparseRows: ...
def take_rows(table: Table, rows: Tensor) -> Tensor | SparseRows:
    if isinstance(table, SparseRows):
        edges = in_edges(table.entries, rows)
        return SparseRows.of(edges.indptr, edges.sources, edges.weight, table.width)
    return table.take(rows) if isinstance(table, DiskRows) else table.index_select(0, rows)


@overload
def fetch_rows(table: Tensor | DiskRows, rows: Tensor, device: torch.device) -> Tensor: ...
@overload
def fetch_rows(table: Table, rows: Tensor, device: torch.device) -> Tensor | SparseRows: ...
def fetch_rows(table: Table, rows: Tensor, device: torch.device) -> Tensor | SparseRows:
    """`table[rows]`, at hand on the device. From the host they go through pinned memory."""
    rows = rows.to(table.device)
    if isinstance(table, Tensor) and table.is_cpu and device.type == "cuda":
        buffer = table.new_empty(len(rows), table.shape[1], pin_memory=True)
        return torch.index_select(table, 0, rows, out=buffer).to(device, non_blocking=True).float()
    taken = take_rows(table, rows)
    if isinstance(taken, SparseRows) or is_at_hand(taken, device):
        return taken
    return taken.to(device).float()


def is_at_hand(table: Table, device: torch.device) -> bool:
    """Whether kernels on the device can read the table where it is."""
    is_readable = table.dtype != torch.float16 and not isinstance(table, DiskRows)
    return is_readable and table.device.type == device.type


def stage(block: Block, table: Table, device: torch.device) -> tuple[Block, Table]:
    """The block and its table on the device. Of a table that is not at hand, only the rows read."""
    if not is_at_hand(table, device):
        block, rows = compact(block)
        table = fetch_rows(table, rows, device)
    return moved_block(block, device, pinned=True), table


def rows_read(block: Block) -> Tensor:
    """Of its table, with repeats."""
    return torch.cat([block.own, block.sources])


def put(rows: Tensor, out: Tensor) -> None:
    """Copy them, unless a kernel has made them there."""
    if rows.data_ptr() != out.data_ptr():
        out.copy_(rows)
