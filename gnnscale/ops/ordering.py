"""Whether a layer multiplies or aggregates first, and which rows of its table it multiplies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import is_

import torch
from torch import Tensor

from gnnscale.core.batch import Block, Chunking, once_per_block
from gnnscale.core.disk import DiskRows
from gnnscale.core.sparse import SparseRows
from gnnscale.core.table import Table
from gnnscale.ops.activation import IDENTITY, Activation
from gnnscale.ops.edges import compact
from gnnscale.ops.linear import linear, linear_into, mix, transform
from gnnscale.ops.mixing import Reduce, aggregation, of_neighbours, of_products, side_by_side
from gnnscale.ops.streaming import stream

GATHER_COST = 24  # gathering one float takes about as long as this many multiply-adds


_compacted = once_per_block(compact)


def trim_table(block: Block, table: Table) -> tuple[Block, Tensor | None]:
    """The block and the rows to read, leaving out the rows of a large table that it never reads."""
    # Padding repeats a node, and each repeat needs a row of its own to take its gradient.
    repeats_rows = block.padded and block.ids is None
    if repeats_rows or (not table.requires_grad and 2 * block.destinations <= block.table_rows):
        return _compacted(block)
    return block, None


@dataclass(eq=False)
class Chunks:
    """The blocks that make up one layer of inference, which need multiply their table only once."""

    destinations: int
    edges: int
    room: int  # floats that the product may take
    step: int  # floats of it that are made at a time
    allocate: Callable[[int, int, torch.dtype], Tensor]
    _operands: tuple[object, ...] = ()
    _weight: Tensor | None = None
    _product: Tensor | None = None

    def product(
        self, table: Table, weight: Tensor, bias: Tensor | None, relu: bool
    ) -> Tensor | None:
        """The same for every chunk. A layer that asks for a second product shares none."""
        operands = (table, bias, relu)
        width = weight.shape[2]
        if self._weight is None:
            self._operands = operands
            self._weight = weight
            self._product = self.allocate(len(table), width, table.dtype)
            rows = max(1, self.step // width)
            parts: Sequence[Table] = table.split(rows)
            for part, out in zip(parts, self._product.split(rows), strict=True):
                linear_into(out, part, weight, bias, relu)
        # By value, since a layer may reshape its weight for each chunk.
        elif not (all(map(is_, operands, self._operands)) and weight.equal(self._weight)):
            self.room = 0
            self._product = None
        return self._product


def _sharing(block: Block, product_width: int) -> Chunking | None:
    chunks = block.chunk_of
    return chunks if chunks and block.table_rows * product_width <= chunks.room else None


def project(
    block: Block, table: Table, weight: Tensor, bias: Tensor | None = None, relu: bool = False
) -> tuple[Block, Tensor]:
    """The block, and as its table the rows that it reads times `weight`, plus `bias`."""
    chunks = _sharing(block, weight.shape[2])
    product = chunks.product(table, weight, bias, relu) if chunks else None
    if product is not None:
        return block, product
    block, rows = trim_table(block, table)
    return block, linear(table, weight, bias, Activation(relu, dtype=table.dtype), rows)


def multiplies_first(block: Block, table: Table, out: int, gathered: int, products: int) -> bool:
    """Whether it is cheaper to multiply the table's rows than the destinations' aggregates.

    Aggregating first would sum `gathered` floats an edge; either way a row takes `products`.
    """
    if isinstance(table, SparseRows):
        return True
    width = table.shape[1]
    chunks = _sharing(block, products // max(width, 1))
    destinations, edges = (
        (chunks.destinations, chunks.edges) if chunks else (block.destinations, len(block.sources))
    )
    rows = min(block.table_rows, edges + destinations)
    saved = GATHER_COST * edges * (gathered - out)
    return saved > (rows - destinations) * products + GATHER_COST * rows * width


def convolve(
    block: Block,
    table: Table,
    weight: Tensor,
    bias: Tensor | None,
    reduce: Reduce,
    activation: Activation = IDENTITY,
) -> Tensor:
    """activation(aggregate @ weight + bias), in whichever order the sizes make cheapest.

    A weight of two parts maps the destination's own row with the first.
    """
    parts, width, out = weight.shape
    with_own = parts == 2
    if isinstance(table, DiskRows):
        return stream(block, table, weight, bias, reduce, activation)
    if isinstance(table, SparseRows):
        return _convolve_sparse(block, table, weight, bias, reduce, activation)
    is_fixed = block.fixed_table is not None and block.fixed_table() is table
    if is_fixed and len(block.sources) * min(width, out) > parts * block.destinations * width:
        aggregates = _fixed_aggregate(block, table, reduce, with_own)
        return linear(aggregates, weight.reshape(1, -1, out), bias, activation)
    if multiplies_first(block, table, out, width, weight.numel()):
        block, products = project(block, table, side_by_side(weight))
        return convolve_products(block, products, with_own, bias, reduce, activation)
    if table.requires_grad and block.table_rows > 1.5 * block.destinations:
        # The fused backward pass would multiply, and keep, every row of the table.
        aggregates = _aggregate(block, table, reduce, with_own)
        return linear(aggregates, weight.reshape(1, -1, out), bias, activation)
    return transform(table, weight, bias, aggregation(block, reduce, with_own), block, activation)


def convolve_products(
    block: Block,
    products: Tensor,
    with_own: bool,
    bias: Tensor | None,
    reduce: Reduce,
    activation: Activation = IDENTITY,
) -> Tensor:
    """The rest of `convolve`, for a table that has been multiplied by the weight `side_by_side`."""
    return transform(products, None, bias, of_products(block, reduce, with_own), block, activation)


def sum_neighbours(block: Block, table: Tensor) -> Tensor:
    """GCN's sum, without the destination itself."""
    return transform(table, None, None, of_neighbours(block, "gcn"), block, IDENTITY)


def add_neighbours(block: Block, table: Tensor, in_halves: bool) -> Tensor:
    """The own row plus that, each from a row's half or all."""
    mixing = of_products(block, "gcn", True)._replace(read_halves=in_halves)
    return transform(table, None, None, mixing, block, IDENTITY)


def _aggregate(block: Block, table: Tensor, reduce: Reduce, with_own: bool) -> Tensor:
    return mix(table, aggregation(block, reduce, with_own), block)


_fixed_aggregate = once_per_block(_aggregate)


def _convolve_sparse(
    block: Block,
    table: SparseRows,
    weight: Tensor,
    bias: Tensor | None,
    reduce: Reduce,
    activation: Activation,
) -> Tensor:
    """Only the destinations' rows meet the own rows' weight."""
    *own_weight, neighbour_weight = weight.split(1)
    read, messages = project(block, table, neighbour_weight)
    if not own_weight:
        return transform(messages, None, bias, aggregation(read, reduce, False), read, activation)
    rows = transform(messages, None, None, of_neighbours(read, reduce), read, IDENTITY)
    return linear(rows + linear(table, own_weight[0], rows=block.own), None, bias, activation)
