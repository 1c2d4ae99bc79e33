"""A graph with features, and the examples to learn from on it."""

from dataclasses import dataclass
from pathlib import Path
from typing import IO

from torch import Tensor

from gnnscale.core.graph import Graph
from gnnscale.core.links import Links
from gnnscale.core.schema import Schema
from gnnscale.core.table import Table


@dataclass(frozen=True, eq=False)
class Examples:
    """Things to predict. An example is a node, or a row of several, such as a pair.

    In a batch, `nodes` are rows of the encoder's output.
    """

    nodes: Tensor  # int32
    labels: Tensor | None = None  # in the form that the objective takes

    def __len__(self) -> int:
        return len(self.nodes)

    def __getitem__(self, places: Tensor | slice) -> "Examples":
        return Examples(self.nodes[places], None if self.labels is None else self.labels[places])


@dataclass(frozen=True, eq=False)
class Dataset:
    graph: Graph
    features: Table  # a row for each node; float32, unless stored or viewed with 16 bits
    train: Examples
    val: Examples
    test: Examples
    schema: Schema
    folder: Path | None = None  # where what is derived from this graph is cached
    store: Path | None = None  # the prepared graph that it came from, which has the ids
    lease: IO[bytes] | None = None  # while this is open, the store is not pruned
    pairs: Tensor | None = None  # the ends of each row of an edge table that holds the examples
    links: Links | None = None  # once a task on pairs has split the edges
