"""What layers for typed graphs share: rows grouped by node type, and the input projection."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from gnnscale import ops
from gnnscale.core.batch import Block, once_per_block
from gnnscale.core.graph import Graph
from gnnscale.core.schema import Types
from gnnscale.nn.layer import glorot, zeros


class NodeList(NamedTuple):
    """Some nodes, and where their features are in a table."""

    ids: Tensor
    places: Tensor | None  # None where the table has just their rows
    types: Types | None
    is_every_node: bool = False  # in order


class Grouping:
    """Rows sorted by node type, so that each type's weights meet one run of them."""

    def __init__(self, types: Types, ids: Tensor) -> None:
        kinds = types.of(ids)
        self.sizes: list[int] = kinds.bincount(minlength=len(types.names)).tolist()
        self.order = kinds.argsort(stable=True)
        self.place = torch.empty_like(self.order)  # of each row in that order
        self.place[self.order] = torch.arange(len(ids), device=ids.device)
        self.is_sorted = bool((kinds.diff() >= 0).all())

    def split(self, rows: Tensor) -> tuple[Tensor, ...]:
        return (rows if self.is_sorted else _Shuffle.apply(rows, self.order, self.place)).split(
            self.sizes
        )

    def merge(self, parts: Iterable[Tensor]) -> Tensor:
        rows = torch.cat(list(parts))
        return rows if self.is_sorted else _Shuffle.apply(rows, self.place, self.order)


class _Shuffle(torch.autograd.Function):
    """A permutation of rows. Its gradient is a gather too, where torch's would add into zeros."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, order: Tensor, inverse: Tensor) -> Tensor:
        ctx.inverse = inverse
        return rows.index_select(0, order)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return grad.index_select(0, ctx.inverse), None, None


@once_per_block
def groupings(block: Block) -> tuple[Grouping, Grouping]:
    """Of the block's table and of its destinations."""
    assert block.types is not None
    ids = ops.arange(block.table_rows, block.own) if block.ids is None else block.ids
    return Grouping(block.types, ids), Grouping(block.types, block.destination_ids)


class Projection(nn.Module):
    """Each node type's features through a linear map of its own.

    A type with no features gets its bias.
    """

    def __init__(self, types: Types, outputs: int) -> None:
        super().__init__()
        self.weights = nn.ParameterList(glorot(1, width, outputs) for width in types.widths)
        self.biases = nn.ParameterList(zeros(outputs) for _ in types.widths)
        for width, bias in zip(types.widths, self.biases, strict=True):
            if not width:
                nn.init.normal_(bias, std=0.1)  # a ReLU would never learn from zero

    def forward(self, features: Tensor, rows: NodeList, activation: ops.Activation) -> Tensor:
        assert rows.types is not None
        grouping = Grouping(rows.types, rows.ids)
        places = ops.arange(len(features), features) if rows.places is None else rows.places

        def project(places: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
            width = weight.shape[1]
            if width == features.shape[1]:
                return ops.linear(features, weight, bias, rows=places)
            if width:
                return ops.linear(features[:, :width].index_select(0, places), weight, bias)
            return bias.expand(len(places), -1)

        projected = map(project, grouping.split(places), self.weights, self.biases)
        return ops.activate(grouping.merge(projected), activation)


@once_per_block
def of_relation(block: Block, relation: int) -> Block:
    """The block with the edges of one relation alone."""
    assert block.types is not None
    rows = ops.arange(block.destinations, block.own) * len(block.types.relations) + relation
    return ops.block_of(ops.in_edges(_by_relation(block), rows), block.own, block.degree, block.ids)


@once_per_block
def _by_relation(block: Block) -> Graph:
    return ops.graph_of(replace(block, indptr=ops.relation_indptr(block), relation=None))
