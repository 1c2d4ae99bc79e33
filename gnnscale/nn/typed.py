"""What layers for typed graphs share: rows grouped by node type, and the input projection."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from gnnscale import ops
from gnnscale.core.batch import Block, once_per_block
from gnnscale.core.schema import Types
from gnnscale.nn.layer import glorot, zeros


class NodeList(NamedTuple):
    """Some nodes, and where their features are in a table."""

    ids: Tensor
    places: Tensor | None  # None where the table has just their rows
    types: Types | None
    is_every_node: bool = False  # in order


class Grouping:
    """Rows sorted by kind, so that each kind's weights meet one run of them."""

    def __init__(self, kinds: Tensor, count: int) -> None:
        self.sizes: list[int] = kinds.bincount(minlength=count).tolist()
        self.order = kinds.argsort(stable=True)
        self.place = torch.empty_like(self.order)  # of each row in that order
        self.place[self.order] = torch.arange(len(kinds), device=kinds.device)
        self.is_sorted = bool((kinds.diff() >= 0).all())

    @classmethod
    def by_type(cls, types: Types, ids: Tensor) -> "Grouping":
        return cls(types.of(ids), len(types.names))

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
    return Grouping.by_type(block.types, ids), Grouping.by_type(block.types, block.destination_ids)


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
        if rows.types.widths == [features.shape[1]]:  # one type, and so one kernel
            return ops.linear(features, self.weights[0], self.biases[0], activation, rows.places)
        grouping = Grouping.by_type(rows.types, rows.ids)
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


class Runs:
    """A block's edges in runs, each of one destination and relation. No run is empty."""

    def __init__(self, block: Block) -> None:
        assert block.types is not None and block.relation is not None
        relations = len(block.types.relations)
        firsts = torch.arange(block.destinations + 1, device=block.own.device) * relations
        keys = ops.per_edge(block, firsts[:-1]) + block.relation
        keys, sizes = keys.unique_consecutive(return_counts=True)
        self.indptr = torch.cat([sizes.new_zeros(1), sizes.cumsum(0)])
        self.of_destinations = torch.searchsorted(keys, firsts)
        self.grouping = Grouping(keys % relations, relations)
        self.weight = block.weight
        edges = ops.Edges(self.indptr, block.sources, block.weight)
        mass = ops.row_sums(edges)
        self.shares = edges.times(ops.per_edge(edges, 1 / mass.where(mass > 0, 1))).weight

    def transformed(self, table: Tensor, rows: Tensor, weights: Tensor, is_mean: bool) -> Tensor:
        """For each destination, the sum of each run's aggregate times its relation's weight."""
        aggregates = ops.sum_rows(table, self.indptr, rows, self.shares if is_mean else self.weight)
        parts = zip(self.grouping.split(aggregates), weights.unbind(), strict=True)
        products = torch.cat([part @ weight for part, weight in parts])
        return ops.sum_rows(products, self.of_destinations, self.grouping.place.int())


@once_per_block
def runs_of(block: Block) -> Runs:
    return Runs(block)
