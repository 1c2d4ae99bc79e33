"""Features averaged over the graph, in chunks, into the cache."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.batch import Block
from gnnscale.core.dataset import Dataset
from gnnscale.core.disk import DiskRows
from gnnscale.core.graph import Graph
from gnnscale.runtime.console import track
from gnnscale.runtime.memory import Memory
from gnnscale.runtime.reading import file_at
from gnnscale.store.arrays import map_array, write_array
from gnnscale.store.cache import derived, is_derived
from gnnscale.store.space import check_space
from gnnscale.transforms.features import dense_features


def spread(graph: Graph, table: Tensor, reduce: ops.Reduce, memory: Memory) -> Iterator[Tensor]:
    """Every node's aggregate of the table, a chunk of rows at a time."""
    width = table.shape[1]
    host = torch.device("cpu")
    every_node = ops.arange(graph.nodes, table)

    def blocks(budget: int, node_cost: int, edge_cost: int) -> Iterator[Block]:
        chunks = ops.split(graph, every_node, budget, node_cost, edge_cost)
        for nodes in track(chunks, "Propagating"):
            yield ops.block_of(ops.in_edges(graph, nodes), nodes, graph.weighted_degree)

    if file_at(table.data_ptr()) and not memory.holds(table.nbytes + 4 * graph.edges):
        rows = DiskRows(table, memory.room_for_rows(graph.nodes))
        for block in blocks(ops.room_for_sums(rows), width + 8, 3):
            parts = ops.stream(block, rows, None, None, reduce).split(
                memory.chunk_floats // width + 1
            )
            yield from map(torch.clone, parts)  # so that the last does not keep them all
            del parts
        return
    for block in blocks(
        memory.chunk_floats, 2 * width, 4 if ops.is_at_hand(table, host) else 2 * width
    ):
        block, rows_read = ops.stage(block, table, host)
        yield ops.aggregate(block, cast(Tensor, rows_read), reduce)


@dataclass(frozen=True)
class Power:
    """The features become Â^hops X, made from the power before it."""

    hops: int

    def __call__(self, data: Dataset, memory: Memory) -> Dataset:
        return replace(data, features=self.table(data, memory))

    def table(self, data: Dataset, memory: Memory) -> Tensor:
        if not self.hops:
            return dense_features(data.features, data.folder)

        def build(folder: Path) -> None:
            table = Power(self.hops - 1).table(data, memory)
            check_space(4 * table.numel(), f"Hop {self.hops} of the features", "use model=sage")
            rows = spread(data.graph, table, "gcn", memory)
            write_array(folder / "features.npy", rows, np.float32, table.shape[1])

        folder = derived(data.folder, self, f"Propagating features, hop {self.hops}", build)
        return map_array(folder / "features.npy")


@dataclass(frozen=True)
class JoinedPowers:
    """The features become X, ÂX, ..., Â^hops X side by side, so that a node's are read together."""

    hops: int

    def __call__(self, data: Dataset, memory: Memory) -> Dataset:
        def build(folder: Path) -> None:
            width = (self.hops + 1) * data.features.shape[1]
            missing = sum(not is_derived(data.folder, Power(hop + 1)) for hop in range(self.hops))
            size = 4 * data.graph.nodes * (width + missing * data.features.shape[1])
            check_space(size, "The propagated features", "lower model.layers")
            powers = [Power(hops).table(data, memory) for hops in range(self.hops + 1)]
            rows = memory.chunk_floats // width + 1
            chunks = (
                torch.cat([power[start : start + rows].float() for power in powers], 1)
                for start in track(range(0, data.graph.nodes, rows), "Joining")
            )
            write_array(folder / "features.npy", chunks, np.float32, width)

        folder = derived(data.folder, self, "Joining propagated features", build)
        return replace(data, features=map_array(folder / "features.npy"))
