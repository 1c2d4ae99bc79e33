"""What a sampler hands to a model."""

import functools
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Concatenate, NamedTuple, ParamSpec, Protocol, TypeVar

from torch import Tensor

from gnnscale.core.graph import Graph
from gnnscale.core.schema import Types
from gnnscale.core.table import Table

Arguments = ParamSpec("Arguments")
Derived = TypeVar("Derived")


class Chunking(Protocol):
    """A layer of inference, whose blocks all read one table and can share its product."""

    destinations: int
    edges: int
    room: int  # floats that the product may take

    def product(
        self, table: Table, weight: Tensor, bias: Tensor | None, relu: bool
    ) -> Tensor | None: ...


@dataclass(frozen=True, eq=False)
class Block:
    """One layer's edges, as CSR by destination. `sources` and `own` index rows of a table.

    A `padded` block has arrays of a fixed size, so that a GPU can replay the step. Its spare
    destinations repeat the first one's node and have no edges, and its spare edges come last.
    """

    indptr: Tensor  # int64
    sources: Tensor  # int32
    own: Tensor  # int32: the table row of each destination
    degree: Tensor  # float32: the in-degree to normalise by, for each table row
    ids: Tensor | None = None  # each table row's node; None where row v is node v
    weight: Tensor | None = None  # the edge's weight times the sampler's correction
    symmetric: bool = False  # the block is its own transpose
    relation: Tensor | None = None  # of each edge in a typed graph, ascending within a destination
    types: Types | None = None
    edge_ids: Tensor | None = None  # int64, if a layer `needs_edge_ids`
    edge_rows: Tensor | None = None  # int32: each edge's row of `edge_table`
    edge_table: Tensor | None = None  # the features, where the model reads them
    padded: bool = False
    chunk_of: Chunking | None = None
    fixed_table: weakref.ref[Table] | None = None  # one that every step gives it, unchanged
    _derived: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def destinations(self) -> int:
        return len(self.own)

    @property
    def table_rows(self) -> int:
        return len(self.degree)

    @functools.cached_property
    def destination_ids(self) -> Tensor:
        return self.own if self.ids is None else self.ids.index_select(0, self.own)


def once_per_block(
    function: Callable[Concatenate[Block, Arguments], Derived],
) -> Callable[Concatenate[Block, Arguments], Derived]:
    """Keep the result with the block, for the layers and steps that share it."""

    @functools.wraps(function)
    def cached(block: Block, /, *arguments: Arguments.args, **named: Arguments.kwargs) -> Derived:
        key = (function, *arguments, *named.items())
        if key not in block._derived:
            block._derived[key] = function(block, *arguments, **named)
        return block._derived[key]

    return cached


@dataclass(frozen=True, eq=False)
class Batch:
    """Blocks, input layer first. Each block's table is the output of the one before it.

    The first block's table is the feature matrix itself, unless the block has `ids`.
    """

    blocks: list[Block]
    seeds: Tensor  # the node of each output row
    loss_weight: Tensor | None = None  # for each seed; None for a plain mean
    inputs: Tensor | None = None  # the first block's table, if it has been made already
    unlabelled: Tensor | None = None  # the distinct nodes whose labels are no input
    presence: Tensor | None = None  # for attribution: a scale on each row's own learned inputs


class Scope(NamedTuple):
    """The graph that some nodes see in inference: the whole, or subgraphs side by side."""

    graph: Graph
    seeds: Tensor  # those nodes, as this graph numbers them
    ids: Tensor | None = None  # each of its nodes in the whole graph
