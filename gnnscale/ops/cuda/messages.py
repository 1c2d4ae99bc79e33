"""GINE's messages, made for a run of edges at a time. See `forms.Messages`."""

from collections.abc import Iterator

import torch
from torch import Tensor

from gnnscale.ops.cuda.numbering import edge_rows
from gnnscale.ops.forms import Messages, Transposed

RUN_FLOATS = 2**24


def _runs(work: Messages) -> Iterator[tuple[slice, Tensor, Tensor, Tensor | float]]:
    """Some edges, their features, their messages before the ReLU, and their weights."""
    step = RUN_FLOATS // work.table.shape[1] + 1
    for first in range(0, len(work.sources), step):
        run = slice(first, first + step)
        features = work.edge_table.index_select(0, work.edge_rows[run])
        messages = work.table.index_select(0, work.sources[run]).add_(work.edge_map[-1])
        weight = work.weight[run, None] if len(work.weight) else 1.0
        yield run, features, messages.addmm_(features, work.edge_map[:-1]), weight


def sum_messages(work: Messages) -> Tensor:
    destinations = edge_rows(work.indptr, len(work.sources))
    out = work.table.index_select(0, work.own)
    for run, _, messages, weight in _runs(work):
        out.index_add_(0, destinations[run], messages.relu_().mul_(weight))
    return out


def sum_messages_backward(work: Messages, back: Transposed, grad: Tensor) -> tuple[Tensor, Tensor]:
    destinations = edge_rows(work.indptr, len(work.sources))
    to_table = torch.zeros_like(work.table).index_add_(0, work.own, grad)
    to_map = torch.zeros_like(work.edge_map)
    for run, features, messages, weight in _runs(work):
        rows = grad.index_select(0, destinations[run]).mul_(weight).mul_(messages > 0)
        to_table.index_add_(0, work.sources[run], rows)
        to_map[:-1].addmm_(features.T, rows)
        to_map[-1] += rows.sum(0)
    return to_table, to_map
