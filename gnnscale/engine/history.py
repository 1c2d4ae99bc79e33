"""Stored embeddings, for the nodes that a batch does not compute."""

from dataclasses import replace
from typing import Any, cast

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.batch import Block, Scope
from gnnscale.engine.infer import Inference
from gnnscale.engine.tables import needed_nodes


class History:
    """The last known output of each hidden layer, for every node."""

    def __init__(self, inference: Inference) -> None:
        self.inference = inference
        nodes = inference.data.graph.nodes
        hidden = inference.network.encoder.widths[1:-1]  # all alike, and placed as one
        joined = inference.placement.table(len(hidden) * nodes, max(hidden, default=0))
        self.tables = joined.split(nodes)[: len(hidden)]
        # On disk, a step's rows are asked for together, and not faulted in one by one.
        in_use = joined.nbytes + inference.data.features.nbytes
        self.readers = [inference.placement.readable(table, in_use) for table in self.tables]

    def refresh(self, seeds: Tensor) -> None:
        """Make exact every row that these seeds depend on.

        Nothing is left from before, so a resumed run needs no stored history.
        """
        if not self.tables:
            return
        for table in self.tables:
            table.zero_()
        graph = self.inference.data.graph
        read = needed_nodes(graph, seeds, 2, self.inference.placement.chunk_floats())[0]
        for layer, nodes, rows in self.inference.layerwise(Scope(graph, read), len(self.tables)):
            _write(self.tables[layer], nodes, rows)

    def __call__(
        self, depth: int, block: Block, fresh: Tensor, dropout: ops.Activation = ops.IDENTITY
    ) -> Tensor:
        """The block's table after dropout: the fresh rows, then stored ones.

        The fresh ones are stored afterwards, as they were before dropout.
        """
        assert block.ids is not None
        table = self.tables[depth - 1]
        fresh_ids = block.ids[: len(fresh)]
        reader = self.readers[depth - 1]
        if ops.is_at_hand(reader, fresh.device):
            stored = ops.activate(table, dropout, rows=block.ids)
        else:
            rows = ops.fetch_rows(reader, block.ids, fresh.device)
            stored = ops.activate(cast(Tensor, rows), dropout)
        _write(table, fresh_ids, fresh.detach())
        return _Overwrite.apply(stored, ops.activate(fresh, replace(dropout, ids=fresh_ids)))


def _write(table: Tensor, nodes: Tensor, rows: Tensor) -> None:
    table.index_copy_(0, nodes.to(table.device).long(), rows.to(table))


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
