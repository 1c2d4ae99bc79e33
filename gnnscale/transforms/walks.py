"""Inputs that say what a node's surroundings look like, and nothing of which node it is."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gnnscale import ops
from gnnscale.core.dataset import Dataset, Examples
from gnnscale.core.graph import Graph
from gnnscale.core.sparse import SparseRows
from gnnscale.core.table import Table
from gnnscale.errors import UserError
from gnnscale.runtime.console import track
from gnnscale.store.arrays import map_array, write_array
from gnnscale.store.cache import derived
from gnnscale.store.features import read_features, write_like
from gnnscale.store.source import CHUNK, row_ranges
from gnnscale.store.spool import scratch_matrix

DEGREES = 12  # that have a flag each; the last is for all larger ones too
LANES = 32  # walkers that start in each graph at a time
RUN_NODES = 2**14
MOST_WORK = 2**30  # a graph's nodes times its edges


@dataclass(frozen=True)
class Degrees:
    """In the place of the features: the degree's logarithm, and a flag for each small degree."""

    def __call__(self, data: Dataset) -> Dataset:
        degree = data.graph.degree

        def build(folder: Path) -> None:
            parts = (degree[part] for part in row_ranges(len(degree), DEGREES))
            rows = (
                torch.column_stack([d.log1p(), F.one_hot(d.long().clamp(max=DEGREES - 1), DEGREES)])
                for d in parts
            )
            write_array(folder / "features.npy", rows, np.float32, DEGREES + 1)

        if data.graph.types:
            raise UserError("dataset.features=degree needs a plain graph, not a typed one.")
        folder = derived(data.folder, self, "Making degree features", build)
        schema = replace(data.schema, features=DEGREES + 1, structural="degree")
        features = map_array(folder / "features.npy")
        return replace(data, features=features, schema=schema, folder=folder)


@dataclass(frozen=True)
class ReturnChances:
    """More columns: the chance that a random walk is back after 2, 3, ... steps, which tells of
    the rings that a node is in (Dwivedi et al., 2022).
    """

    columns: int

    def __call__(self, data: Dataset) -> Dataset:
        if not data.schema.is_collection:
            raise UserError("model.walks is for task=graph on separate graphs. Remove it.")
        width = data.features.shape[1]

        def build(folder: Path) -> None:
            chances = torch.from_numpy(scratch_matrix(data.graph.nodes, self.columns))
            for run in track(list(cast(Examples, data.listed).runs(RUN_NODES)), "Walking"):
                self._walk(data.graph, run, chances)
            rows = CHUNK // 16
            joined = map(_beside, data.features.split(rows), chances.split(rows))
            write_like(folder, joined, data.features, self.columns)

        folder = derived(data.folder, self, "Computing walks' chances of return", build)
        return replace(data, features=read_features(folder, width + self.columns), folder=folder)

    def _walk(self, graph: Graph, sets: Examples, out: Tensor) -> None:
        for first, large in _rounds(sets):
            indptr = cast(Tensor, large.indptr)
            apart = ops.own_scope(graph, large.nodes).graph
            if (indptr.diff() * apart.indptr[indptr].diff()).max() > MOST_WORK:
                raise UserError("A graph is too large for model.walks. Say model.walks=0.")
            block = ops.whole(apart, apart.weighted_degree)
            lanes = torch.arange(apart.nodes) - indptr[:-1].repeat_interleave(indptr.diff()) - first
            starts = ((lanes >= 0) & (lanes < LANES)).nonzero().squeeze(1)
            cells = starts * LANES + lanes[starts]
            table = torch.zeros(apart.nodes * LANES).index_fill_(0, cells, 1).view(-1, LANES)
            chances = []
            for _ in range(self.columns + 1):
                table = ops.aggregate(block, table, "mean")
                chances.append(table.view(-1).index_select(0, cells))
            # The root spreads out the small chances, which are the ones that tell of rings.
            out[large.nodes[starts]] = torch.stack(chances[1:], 1).sqrt_()


def _rounds(sets: Examples) -> Iterator[tuple[int, Examples]]:
    """The first member that walkers start from, and the graphs that have so many."""
    sizes = cast(Tensor, sets.indptr).diff()
    for first in range(0, int(sizes.max()), LANES):
        yield first, sets[(sizes > first).nonzero().squeeze(1)]


def _beside(features: Table, more: Tensor) -> Table:
    if not isinstance(features, SparseRows):
        return torch.cat([cast(Tensor, features), more], 1)
    entries = features.entries
    count, width = more.shape
    columns = (features.width + ops.arange(width, more)).repeat(count)
    edges = ops.join(
        ops.Edges(entries.indptr, entries.indices, features.values),
        ops.Edges(torch.arange(count + 1) * width, columns, more.flatten()),
    )
    return SparseRows.of(edges.indptr, edges.sources, edges.weight, features.width + width)
