"""Stored embeddings, for the nodes that a batch does not compute."""

from itertools import islice

import torch
from torch import Tensor

from gnnscale.batch import Block
from gnnscale.engine.infer import layer_outputs
from gnnscale.engine.tables import node_table
from gnnscale.graph import Dataset
from gnnscale.nn import Network


class History:
    """The last known output of each hidden layer, for every node."""

    def __init__(self, network: Network, nodes: int) -> None:
        self.tables = [node_table(nodes, width) for width in network.widths[1:-1]]

    def refresh(self, network: Network, data: Dataset, features: Tensor) -> None:
        """Make exact every row that the training nodes depend on."""
        hidden = islice(layer_outputs(network, data.graph, features, data.train), len(self.tables))
        for table, (nodes, rows) in zip(self.tables, hidden, strict=True):
            table.index_copy_(0, nodes.long(), rows)

    def __call__(self, depth: int, block: Block, fresh: Tensor) -> Tensor:
        """The block's table: the fresh rows, then stored ones. The fresh ones are stored after."""
        assert block.ids is not None
        table = self.tables[depth - 1]
        rows = _Overwrite.apply(table.index_select(0, block.ids), fresh)
        table.index_copy_(0, block.ids[: len(fresh)].long(), fresh.detach())
        return rows


class _Overwrite(torch.autograd.Function):
    """Put fresh rows at the top of a table. Joining them would copy the stored rows again."""

    @staticmethod
    def forward(ctx: torch.autograd.function.FunctionCtx, rows: Tensor, fresh: Tensor) -> Tensor:
        ctx.mark_dirty(rows)
        ctx.count = len(fresh)  # type: ignore[attr-defined]
        rows[: len(fresh)] = fresh
        return rows

    @staticmethod
    def backward(ctx: torch.autograd.function.FunctionCtx, *grads: Tensor) -> tuple[None, Tensor]:
        return None, grads[0][: ctx.count].clone()  # type: ignore[attr-defined]
