"""The graph, and the dataset that puts features, labels and splits on it."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Graph:
    """Incoming edges as CSR: the sources of node v are `indices[indptr[v]:indptr[v + 1]]`.

    There are no self-loops and no duplicates.
    """

    indptr: Tensor  # int64
    indices: Tensor  # int32; ascending within a node in a stored graph
    symmetric: bool  # every edge has a reverse, of the same weight
    weight: Tensor | None = None  # float32, for each edge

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
        return self.weight is not None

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


@dataclass(frozen=True, eq=False)
class Dataset:
    graph: Graph
    features: Tensor  # float32, a row for each node
    labels: Tensor  # int64; negative where unknown
    classes: list[str]
    train: Tensor  # int32 node ids, as are val and test
    val: Tensor
    test: Tensor
    folder: Path | None = None  # the store, where what is derived from the graph is cached too
    notes: list[str] = field(default_factory=list)  # on how it was read
