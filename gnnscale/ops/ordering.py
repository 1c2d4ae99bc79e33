"""Whether a layer multiplies or aggregates first, and which rows of its table it multiplies."""

from operator import is_

import torch
from torch import Tensor

from gnnscale.batch import Block
from gnnscale.ops.activation import IDENTITY, Activation
from gnnscale.ops.edges import compact
from gnnscale.ops.linear import aggregate, linear, transform
from gnnscale.ops.mixing import Reduce, aggregation

GATHER_COST = 24  # gathering one float takes about as long as this many multiply-adds


def trim_table(block: Block, table: Tensor) -> tuple[Block, Tensor | None]:
    """The block and the rows to read, leaving out the rows of a large table that it never reads."""
    if table.requires_grad or 2 * block.destinations > block.table_rows:
        return block, None
    if "compact" not in block.memo:
        block.memo["compact"] = compact(block)
    return block.memo["compact"]


class Chunks:
    """The blocks that make up one layer of inference, which need multiply their table only once."""

    def __init__(self, destinations: int, edges: int, room: int) -> None:
        self.destinations, self.edges, self.room = destinations, edges, room  # room is in floats
        self._operands: tuple[object, ...] = ()
        self._weight = self._product = torch.empty(0)

    def adopt(self, block: Block) -> None:
        if self.edges > block.table_rows:  # or each block's own rows are fewer
            block.memo["chunks"] = self

    def product(self, table: Tensor, weight: Tensor, bias: Tensor | None, relu: bool) -> Tensor:
        """Kept for the next chunk. A weight is compared by value, since layers reshape theirs."""
        operands = table, bias, relu
        if not (
            self._operands
            and all(map(is_, operands, self._operands))
            and weight.equal(self._weight)
        ):
            self._product = linear(table, weight, bias, Activation(relu))
            self._operands, self._weight = operands, weight
        return self._product


def _sharing(block: Block, product_width: int) -> Chunks | None:
    chunks: Chunks | None = block.memo.get("chunks")
    return chunks if chunks and block.table_rows * product_width <= chunks.room else None


def project(
    block: Block, table: Tensor, weight: Tensor, bias: Tensor | None = None, relu: bool = False
) -> tuple[Block, Tensor]:
    """The block, and as its table the rows that it reads times `weight`, plus `bias`."""
    chunks = _sharing(block, weight.shape[2])
    if chunks is None:
        block, rows = trim_table(block, table)
        return block, linear(table, weight, bias, Activation(relu), rows)
    return block, chunks.product(table, weight, bias, relu)


def multiplies_first(block: Block, width: int, out: int, gathered: int, products: int) -> bool:
    """Whether it is cheaper to multiply the table's rows than the destinations' aggregates.

    Aggregating first would sum `gathered` floats an edge; either way a row takes `products`.
    """
    chunks = _sharing(block, products // max(width, 1))
    destinations, edges = (
        (chunks.destinations, chunks.edges) if chunks else (block.destinations, len(block.sources))
    )
    rows = min(block.table_rows, edges + destinations)
    saved = GATHER_COST * edges * (gathered - out)
    return saved > (rows - destinations) * products + GATHER_COST * rows * width


def convolve(
    block: Block,
    table: Tensor,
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
    if multiplies_first(block, width, out, width, weight.numel()):
        block, table = project(block, table, weight.transpose(0, 1).reshape(1, width, -1))
        mixing = aggregation(block, reduce, with_own)
        mixing = mixing._replace(read_halves=with_own, write_halves=False)
        return transform(table, None, bias, mixing, block, activation)
    if table.requires_grad and block.table_rows > 1.5 * block.destinations:
        # The fused backward pass would multiply, and keep, every row of the table.
        aggregates = aggregate(block, table, reduce, with_own)
        return linear(aggregates, weight.reshape(1, -1, out), bias, activation)
    return transform(table, weight, bias, aggregation(block, reduce, with_own), block, activation)
