"""Turn a block into the sparse linear map that a layer asks for, and into its transpose."""

from typing import Literal

from torch import Tensor

from gnnscale.core.batch import Block, once_per_block
from gnnscale.ops.backends import backend
from gnnscale.ops.edges import arange
from gnnscale.ops.forms import Mixing, Transposed

Reduce = Literal["sum", "mean", "gcn", "gin"]


def aggregation(block: Block, reduce: Reduce, with_own: bool) -> Mixing:
    """The neighbours' aggregate, beside the own row if `with_own`. Else GCN's and GIN's add it."""
    mixing = Mixing.summing(block.indptr, block.sources, block.own)
    if block.weight is not None:
        mixing = mixing._replace(weight=block.weight)
    if reduce == "gin":
        return mixing._replace(write_halves=with_own)
    degree = block.degree.index_select(0, block.own)
    if reduce == "gcn":
        mixing = mixing._replace(row_scale=(degree + 1).rsqrt(), write_halves=with_own)
        if not with_own:
            mixing = mixing._replace(own_scale=1 / (degree + 1))
        if block.symmetric or block.table_rows <= len(block.sources):
            return mixing._replace(source_scale=(block.degree + 1).rsqrt())
        # The table may be the whole graph, and a step must not cost a pass over that.
        weight = (block.degree.index_select(0, block.sources) + 1).rsqrt()
        return mixing._replace(weight=weight if block.weight is None else weight * block.weight)
    if reduce == "mean":
        mixing = mixing._replace(row_scale=1 / degree.where(degree > 0, 1))
    return mixing._replace(write_halves=True) if with_own else mixing._replace(own=block.own[:0])


def of_neighbours(block: Block, reduce: Reduce) -> Mixing:
    return aggregation(block, reduce, True)._replace(own=block.own[:0], write_halves=False)


def side_by_side(weight: Tensor) -> Tensor:
    """A weight's parts as one, whose product has the own half and then the neighbours'."""
    return weight.transpose(0, 1).reshape(1, weight.shape[1], -1)


def of_products(block: Block, reduce: Reduce, with_own: bool) -> Mixing:
    """The aggregation of a table of such products."""
    return aggregation(block, reduce, with_own)._replace(read_halves=with_own, write_halves=False)


@once_per_block
def transposed(block: Block, with_order: bool) -> Transposed:
    """The block's edges by table row."""
    if block.symmetric and not with_order:
        return Transposed(block.indptr, block.sources, block.indptr[:0], block.own)
    indptr, rows, order = backend(block.own).transpose(
        block.indptr, block.sources, block.table_rows, with_order
    )
    own = block.own.new_full((block.table_rows,), -1)
    if block.table_rows:  # HGT's table of messages may be empty
        own[block.own] = arange(block.destinations, own)
    return Transposed(indptr, rows, order, own)


def backwards(mixing: Mixing, block: Block | None) -> Mixing:
    """The transpose of a mixing made from `block`, or of the identity.

    Halves are left as they are.
    """
    if block is None:
        return mixing
    reorder = len(mixing.weight) > 0 and not block.symmetric
    back = transposed(block, with_order=reorder)
    return mixing._replace(
        rows=block.table_rows,
        indptr=back.indptr,
        sources=back.sources,
        weight=mixing.weight.index_select(0, back.order) if reorder else mixing.weight,
        row_scale=mixing.source_scale,
        source_scale=mixing.row_scale,
        own=back.own if len(mixing.own) else mixing.own,
        own_scale=mixing.own_scale[back.own] if len(mixing.own_scale) else mixing.own_scale,
    )
