"""LightGCN (He et al., 2020): learned rows, averaged over hops with no weight or ReLU."""

from dataclasses import replace
from typing import Any, ClassVar

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.batch import Batch, Block, once_per_block
from gnnscale.core.options import Options
from gnnscale.core.schema import Types
from gnnscale.core.table import Table
from gnnscale.errors import UserError
from gnnscale.nn.encoder import Exchange
from gnnscale.nn.heads import HeadMaker, NodeHead
from gnnscale.nn.layer import Layer
from gnnscale.nn.network import Network


class Light(Layer):
    """One step of Horner's rule for the mean of E, ÂE, ..., Â^K E, where Â has no self-loops.

    Between layers a row is a node's E, and beside it the sum so far.
    """

    has_own_activation = True

    def __init__(self, inputs: int, outputs: int, last: bool, terms: int) -> None:
        super().__init__()
        self.width = outputs
        self.last = last
        self.terms = terms

    @classmethod
    def check(cls, options: Options) -> None:
        unfit = [
            key
            for key in ("norm", "residual", "learned_residual", "classifier")
            if options.get(key)
        ]
        if unfit:
            raise UserError(f"model=lightgcn has no weights for model.{unfit[0]}. Remove it.")
        if not (options.get("ids") or options.get("projection")):
            raise UserError("model=lightgcn needs model.ids=true, model.projection=true or both.")

    @classmethod
    def is_linear(cls, options: Options) -> bool:
        return True

    def forward(self, block: Block, h: Tensor, activation: ops.Activation) -> Tensor:
        is_first = h.shape[1] == self.width
        rows = ops.add_neighbours(_without_loops(block), h, in_halves=not is_first)
        if self.last:
            return rows / self.terms
        return torch.cat([_of_destinations(block, h[:, : self.width]), rows], 1)


def _of_destinations(block: Block, table: Tensor) -> Tensor:
    return table if block.symmetric else table.index_select(0, block.own)


@once_per_block
def _without_loops(block: Block) -> Block:
    """GCN's normalisation counts a loop in each degree."""
    return replace(block, degree=block.degree.where(block.degree > 0, 1) - 1)


class LightGCN(Network):
    task_options: ClassVar[Options] = {"head": "dot", "loss": "softmax", "cosine": True}
    has_linear_inputs = True

    def __init__(
        self,
        inputs: int,
        outputs: int,
        types: Types | None = None,
        head: HeadMaker = NodeHead,
        **options: Any,
    ) -> None:
        super().__init__(
            inputs, outputs, types, head, layer=Light, terms=options["layers"] + 1, **options
        )
        widths = self.encoder.widths
        widths[1:-1] = [2 * width for width in widths[1:-1]]

    @classmethod
    def layer_of(cls, options: Options) -> type[Layer]:
        return Light

    def forward(
        self,
        batch: Batch,
        features: Table,
        key: ops.Key | None = None,
        exchange: Exchange | None = None,
    ) -> Tensor:
        """Joining the two halves would double a step's time, so they stay apart where they can."""
        if exchange or self.encoder.dropout:
            return super().forward(batch, features, key, exchange)
        first, rows = self.inputs(batch, features, key)
        sums = rows
        for block in (first, *batch.blocks[1:]):
            rows = _of_destinations(block, rows)
            sums = ops.sum_neighbours(_without_loops(block), sums).add_(rows)
        return sums / (len(batch.blocks) + 1)
