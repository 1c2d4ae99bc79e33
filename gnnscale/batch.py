"""What a sampler hands to a model."""

from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from gnnscale.graph import Types


@dataclass(frozen=True, eq=False)
class Block:
    """One layer's edges, as CSR by destination. `sources` and `own` index rows of a table."""

    indptr: Tensor  # int64
    sources: Tensor  # int32
    own: Tensor  # int32: the table row of each destination
    degree: Tensor  # float32: the in-degree to normalise by, for each table row
    ids: Tensor | None = None  # each table row's node; None where row v is node v
    weight: Tensor | None = None  # the edge's weight times the sampler's correction
    symmetric: bool = False  # the block is its own transpose
    relation: Tensor | None = None  # of each edge in a typed graph, ascending within a destination
    types: Types | None = None
    # What ops derives from the block, so that layers and steps which share it do so once.
    memo: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def destinations(self) -> int:
        return len(self.own)

    @property
    def table_rows(self) -> int:
        return len(self.degree)

    @property
    def destination_ids(self) -> Tensor:
        return self.own if self.ids is None else self.ids.index_select(0, self.own)


@dataclass(frozen=True, eq=False)
class Batch:
    """Blocks, input layer first. Each block's table is the output of the one before it.

    The first block's table is the feature matrix itself, unless the block has `ids`.
    """

    blocks: list[Block]
    targets: Tensor  # the node of each output row
    loss_weight: Tensor | None = None  # for each target; None for their plain mean
    inputs: Tensor | None = None  # the first block's table, if it has been made already
