"""Edge features, for layers that have no rule of their own for them."""

from typing import cast

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.batch import Block, once_per_block
from gnnscale.nn.layer import Layer, glorot
from gnnscale.nn.typed import runs_of


@once_per_block
def mean_edge_features(block: Block) -> Tensor:
    """For each destination. In a typed graph, the sum of each relation's mean."""
    rows = cast(Tensor, block.edge_rows)
    weight = torch.ones_like(rows, dtype=torch.float32) if block.weight is None else block.weight
    relations = len(block.types.relations) if block.types else 1
    groups = ops.per_edge(block, torch.arange(block.destinations, device=rows.device) * relations)
    if block.relation is not None:
        groups += block.relation
    mass = weight.new_zeros(block.destinations * relations).index_add_(0, groups, weight)
    shares = weight / mass.where(mass > 0, 1).index_select(0, groups)
    return ops.sum_rows(cast(Tensor, block.edge_table), block.indptr, rows, shares)


class WithEdgeMean(Layer):
    """Any layer, plus a learned map of the mean of its edges' features.

    With a mean aggregate, that makes each message W h_u + W' e. Given a number of
    `relations`, each has a map of its own.
    """

    def __init__(self, layer: Layer, edge_width: int, outputs: int, relations: int = 1) -> None:
        super().__init__()
        self.layer = layer
        self.weight = glorot(relations, edge_width, outputs)
        self.is_fused = layer.is_fused
        self.copies_edges = layer.copies_edges

    def forward(self, block: Block, h: Tensor, activation: ops.Activation) -> Tensor:
        rows = self.layer(block, h, ops.Activation(key=activation.key))
        if len(self.weight) == 1:
            return ops.activate(
                rows + ops.linear(mean_edge_features(block), self.weight), activation
            )
        table, places = cast(Tensor, block.edge_table), cast(Tensor, block.edge_rows)
        added = runs_of(block).transformed(table, places, self.weight, is_mean=True)
        return ops.activate(rows + added, activation)
