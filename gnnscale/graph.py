"""The graph, and the dataset that puts features, labels and splits on it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Relation(NamedTuple):
    source: int  # a node type's number
    name: str
    destination: int


@dataclass(frozen=True)
class Types:
    """The kinds of node and edge.

    Node type t has the ids from `starts[t]` up to `starts[t + 1]`.
    """

    names: list[str]
    starts: list[int]
    widths: list[int]  # how many of the feature matrix's first columns each type fills
    relations: list[Relation]
    labelled: int

    def of(self, ids: Tensor) -> Tensor:
        return torch.bucketize(ids, ids.new_tensor(self.starts[1:-1]), right=True)

    def title(self, relation: Relation) -> str:
        return f"{self.names[relation.source]}__{relation.name}__{self.names[relation.destination]}"


@dataclass(frozen=True, eq=False)
class Graph:
    """Incoming edges as CSR: the sources of node v are `indices[indptr[v]:indptr[v + 1]]`.

    There are no self-loops, and no duplicates within a relation. A stored graph has each node's
    edges in order of relation, then of source.
    """

    indptr: Tensor  # int64
    indices: Tensor  # int32
    symmetric: bool  # every edge has a reverse, of the same weight
    weight: Tensor | None = None  # float32, for each edge
    relation: Tensor | None = None  # uint8, for each edge of a typed graph
    types: Types | None = None
    slots: Tensor | None = None  # as `indptr`, with a row `v * relations + r` for each relation r

    @classmethod
    def edgeless(cls, nodes: int) -> "Graph":
        return cls(
            torch.zeros(nodes + 1, dtype=torch.int64), torch.empty(0, dtype=torch.int32), True
        )

    @property
    def nodes(self) -> int:
        return len(self.indptr) - 1

    @property
    def edges(self) -> int:
        return len(self.indices)

    @property
    def has_edge_data(self) -> bool:
        """Whether whoever takes edges needs to know their positions too."""
        return self.weight is not None or self.relation is not None

    @cached_property
    def degree(self) -> Tensor:
        """In-degrees, as floats."""
        return self.indptr.diff().float()

    @cached_property
    def strength(self) -> Tensor:
        """What layers normalise by: the degree, with each edge counted at its weight."""
        if self.weight is None:
            return self.degree
        return torch.segment_reduce(self.weight, "sum", offsets=self.indptr)

    @cached_property
    def by_relation(self) -> "Graph":
        """The same edges, with a row for each node and relation."""
        assert self.slots is not None
        return replace(self, indptr=self.slots, symmetric=False)


@dataclass(frozen=True, eq=False)
class Dataset:
    graph: Graph
    features: Tensor  # a row for each node; float32, or float16 where stored so
    labels: Tensor  # a row for each node, in the form that the task takes
    classes: list[str]  # the name of each of a model's outputs
    train: Tensor  # int32 ids of labelled nodes, ascending, as are val and test
    val: Tensor
    test: Tensor
    task: str = "classes"  # or multilabel, or regression
    folder: Path | None = None  # where what is derived from this graph is cached
    about: dict[str, Any] = field(default_factory=dict)  # how it was read; see data/store.py
    store: Path | None = None  # the prepared graph that it came from, which has the ids
