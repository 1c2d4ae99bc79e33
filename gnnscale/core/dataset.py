"""A graph with features, and the examples to learn from on it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from typing import IO, Any

import torch
from torch import Tensor

from gnnscale.core.graph import Graph
from gnnscale.core.links import Links
from gnnscale.core.schema import Schema
from gnnscale.core.table import Table


@dataclass(frozen=True, eq=False)
class Examples:
    """Things to predict. An example is a node, a row of several, or with `indptr` a set.

    In a batch, `nodes` are rows of the encoder's output.
    """

    nodes: Tensor  # int32; a set's are ascending
    labels: Tensor | None = None  # in the form that the objective takes
    indptr: Tensor | None = None
    features: Tensor | None = None  # the example's own, which the head reads
    time: Tensor | None = None  # it sees only what came strictly before

    def __len__(self) -> int:
        return len(self.nodes) if self.indptr is None else len(self.indptr) - 1

    def __getitem__(self, places: Tensor | slice) -> "Examples":
        labels, features, time = (
            None if each is None else each[places]
            for each in (self.labels, self.features, self.time)
        )
        if self.indptr is None:
            return Examples(self.nodes[places], labels, None, features, time)
        starts = self.indptr[:-1][places]
        sizes = self.indptr[1:][places] - starts
        indptr = torch.cat([sizes.new_zeros(1), sizes.cumsum(0)])
        if isinstance(places, slice) and places.step is None and len(starts):
            nodes = self.nodes[starts[0] : starts[0] + indptr[-1]]
        else:
            shifts = (starts - indptr[:-1]).repeat_interleave(sizes)
            nodes = self.nodes.index_select(0, shifts.add_(torch.arange(len(shifts)).to(shifts)))
        return Examples(nodes, labels, indptr, features)

    @classmethod
    def joined(cls, parts: Sequence["Examples"]) -> "Examples":
        def whole(arrays: list[Any]) -> Any:
            if arrays[0] is None or len(arrays) == 1:
                return arrays[0]
            return torch.cat(arrays)

        sizes = whole([None if part.indptr is None else part.indptr.diff() for part in parts])
        return cls(
            whole([part.nodes for part in parts]),
            whole([part.labels for part in parts]),
            None if sizes is None else torch.cat([sizes.new_zeros(1), sizes.cumsum(0)]),
            whole([part.features for part in parts]),
            whole([part.time for part in parts]),
        )

    def runs(self, nodes: int) -> Iterator["Examples"]:
        """The sets in order, in runs of about so many nodes."""
        assert self.indptr is not None
        counts = (self.indptr[:-1] // nodes).unique_consecutive(return_counts=True)[1]
        return (self[first:last] for first, last in pairwise([0, *accumulate(counts.tolist())]))


@dataclass(frozen=True, eq=False)
class EdgeFeatures:
    """Alike edges share a row. The last row is zeros, for edges that have no features."""

    rows: Tensor  # int32, for each edge of a graph
    table: Tensor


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
    listed: Examples | None = None  # unless nodes are the examples: all of them, without labels
    links: Links | None = None  # once a task on pairs has split the edges
    edge_features: EdgeFeatures | None = None
