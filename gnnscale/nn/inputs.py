"""A model's first stage: from the feature matrix to the first layer's table."""

from typing import cast

from torch import Tensor, nn

from gnnscale import ops
from gnnscale.core.batch import Batch, Block
from gnnscale.core.table import Table
from gnnscale.nn.typed import Projection


class Inputs(nn.Module):
    """The features after dropout. In a typed graph, each type's are then projected."""

    def __init__(self, dropout: float, projection: Projection | None) -> None:
        super().__init__()
        self.dropout = dropout
        self.projection = projection

    def forward(self, batch: Batch, features: Table, key: ops.Key | None) -> tuple[Block, Tensor]:
        """The first block and its table: the features themselves, unless rows must be made."""
        block = batch.blocks[0]
        if block.ids is None and key and self.dropout:
            block, _ = ops.trim_table(block, features)
        dropout = ops.Activation(dropout=self.dropout, key=key and key.fold(0), ids=block.ids)
        if batch.inputs is None:
            return self.project(block, ops.drop_features(features, dropout, block.ids), key)
        return self.project(block, ops.activate(batch.inputs, dropout), key)

    def project(
        self, block: Block, table: Table, key: ops.Key | None = None
    ) -> tuple[Block, Tensor]:
        rows = cast(Tensor, table)  # sparse only for a layer that `is_fused`, and so never looks
        if self.projection is None:
            return block, rows
        return self.projection(block, rows, key and key.fold(-1))
