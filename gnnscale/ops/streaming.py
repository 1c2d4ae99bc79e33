"""A linear layer over a table on disk, which is read once and in order.

Only the destinations' sums stay in memory. Each run of the table is multiplied, and added to the
sums that it has edges to. No gradient is kept.
"""

from dataclasses import replace

import torch
from torch import Tensor

from gnnscale.core.batch import Block
from gnnscale.core.disk import DiskRows
from gnnscale.ops import buffers
from gnnscale.ops.activation import IDENTITY, Activation
from gnnscale.ops.linear import linear, linear_into
from gnnscale.ops.mixing import Reduce, of_products, side_by_side

RUN_SHARE = 0.12  # of the table's room, for a run's product; each run costs a look at every edge


def room_for_sums(table: DiskRows) -> int:
    """In floats."""
    return int(table.room * (1 - RUN_SHARE)) // 4


def stream(
    block: Block,
    table: DiskRows,
    weight: Tensor | None,
    bias: Tensor | None,
    reduce: Reduce,
    activation: Activation = IDENTITY,
) -> Tensor:
    """As `convolve`, or without a weight as `aggregate`."""
    from gnnscale.ops.cpu.accumulating import accumulate

    table.release()
    with_own = weight is not None and len(weight) == 2
    mixing = of_products(block, reduce, with_own)
    sums = buffers.empty(block.destinations, table.shape[1] if weight is None else weight.shape[2])
    sums.zero_()
    if weight is not None:
        weight = side_by_side(weight)
    width = sums.shape[1] * (1 + with_own)
    blocks = max(1, int(RUN_SHARE * table.room) // (4 * width * table.block_rows))
    run = buffers.empty(min(blocks * table.block_rows, len(table)), width)
    for first, rows in table.blocks():
        at = first % len(run)
        place = run[at : at + len(rows)]
        rows = rows.float() if rows.dtype == torch.float16 else rows
        linear_into(place, rows, weight)
        if at + len(rows) == len(run) or first + len(rows) == len(table):
            accumulate(mixing, first - at, run[: at + len(rows)], sums)
    return linear(sums, None, bias, replace(activation, out=sums))
