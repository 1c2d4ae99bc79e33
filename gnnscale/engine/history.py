"""Stored embeddings, for the nodes that a batch does not compute."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.batch import Block
from gnnscale.engine.infer import Inference, needed_nodes


class History:
    """The last known output of each hidden layer, for every node."""

    def __init__(self, inference: Inference) -> None:
        self.inference, nodes = inference, inference.data.graph.nodes
        hidden = inference.network.widths[1:-1]  # all alike, and placed as one
        self.tables = inference.placement.table(len(hidden) * nodes, max(hidden, default=0)).split(
            nodes
        )[: len(hidden)]

    def refresh(self) -> None:
        """Make exact every row that the training nodes depend on.

        Nothing is left from before, so a resumed run needs no stored history.
        """
        data = self.inference.data
        for table in self.tables:
            table.zero_()
        if self.tables:
            nodes = needed_nodes(data.graph, data.train, 2)[0]
            for layer, chunk, rows in self.inference.layers(nodes, len(self.tables)):
                _write(self.tables[layer], chunk, rows)

    def __call__(
        self, depth: int, block: Block, fresh: Tensor, dropout: ops.Activation = ops.IDENTITY
    ) -> Tensor:
        """The block's table after dropout: the fresh rows, then stored ones.

        The fresh ones are stored afterwards, as they were before dropout.
        """
        assert block.ids is not None
        table, fresh_ids = self.tables[depth - 1], block.ids[: len(fresh)]
        if ops.is_at_hand(table, fresh.device):
            stored = ops.activate(table, dropout, rows=block.ids)
        else:
            stored = ops.activate(ops.fetch_rows(table, block.ids, fresh.device), dropout)
        _write(table, fresh_ids, fresh.detach())
        return _Overwrite.apply(stored, ops.activate(fresh, replace(dropout, ids=fresh_ids)))


def _write(table: Tensor, nodes: Tensor, rows: Tensor) -> None:
    table.index_copy_(0, nodes.to(table.device).long(), rows.to(table.device))


class _Overwrite(torch.autograd.Function):
    """Put fresh rows at the top of a table. Joining them would copy the stored rows again."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, fresh: Tensor) -> Tensor:
        ctx.mark_dirty(rows)
        ctx.count = len(fresh)
        rows[: len(fresh)] = fresh
        return rows

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        return None, grad[: ctx.count].clone()  # a view would keep all of it alive
