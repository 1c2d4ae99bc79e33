"""The graph."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from gnnscale.core.schema import Types


@dataclass(frozen=True, eq=False)
class Clock:
    """A timed graph is typed. Its edges may repeat, and are in order of relation and time."""

    edges: Tensor  # after which each one can be seen
    nodes: Tensor  # of each one's row
    period: float  # see `Timeline`
    gives_degrees: bool = True  # whether the outermost nodes of a sample need theirs


@dataclass(frozen=True, eq=False)
class Graph:
    """Incoming edges as CSR: the sources of node v are `indices[indptr[v]:indptr[v + 1]]`.

    There are no self-loops, and no duplicates within a relation. A stored graph has each node's
    edges in order of relation, then of source, and an edge's id is its place in that order.
    """

    indptr: Tensor  # int64
    indices: Tensor  # int32
    symmetric: bool  # every edge has a reverse, of the same weight
    weight: Tensor | None = None  # float32, for each edge
    relation: Tensor | None = None  # uint8, for each edge of a typed graph
    types: Types | None = None
    relation_indptr: Tensor | None = None  # with a row `v * relations + r` for each relation r
    edge_ids: Tensor | None = None  # int64: in a subgraph, each edge's id in the stored graph
    gives_edge_ids: bool = False  # whether the edges that are taken from it carry their ids
    edge_rows: Tensor | None = None  # int32: each edge's row of `edge_table`
    edge_table: Tensor | None = None  # the features, where a model reads them
    padded: bool = False  # whether they come in arrays of a fixed size; see `Block.padded`
    whole_degree: Tensor | None = None  # if these edges are a sample: the `weighted_degree` of all
    clock: Clock | None = None

    @classmethod
    def edgeless(cls, nodes: int) -> "Graph":
        indptr = torch.zeros(nodes + 1, dtype=torch.int64)
        return cls(indptr, torch.empty(0, dtype=torch.int32), symmetric=True)

    @property
    def nodes(self) -> int:
        return len(self.indptr) - 1

    @property
    def edges(self) -> int:
        return len(self.indices)

    @property
    def has_edge_data(self) -> bool:
        """Whether whoever takes edges needs to know their positions too."""
        arrays = self.weight, self.relation, self.edge_rows
        return self.gives_edge_ids or any(array is not None for array in arrays)

    @cached_property
    def degree(self) -> Tensor:
        """In-degrees, as floats."""
        return self.indptr.diff().float()

    @cached_property
    def weighted_degree(self) -> Tensor:
        """What layers normalise by: the degree, with each edge counted at its weight."""
        if self.whole_degree is not None:
            return self.whole_degree
        if self.weight is None:
            return self.degree
        return torch.segment_reduce(self.weight, "sum", offsets=self.indptr)

    def edges_into(self, nodes: Tensor) -> int:
        return int(self.degree.index_select(0, nodes).sum(dtype=torch.float64))

    @cached_property
    def by_relation(self) -> "Graph":
        """The same edges, with a row for each node and relation."""
        assert self.relation_indptr is not None
        return replace(self, indptr=self.relation_indptr, symmetric=False)
