"""Features averaged over the graph, in chunks, into the cache."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.cache import derive, write_array
from gnnscale.console import track
from gnnscale.graph import Dataset, Graph
from gnnscale.memory import chunk_floats


def spread(graph: Graph, table: Tensor, reduce: ops.Reduce) -> Iterator[Tensor]:
    """Every node's aggregate of the table, a chunk of rows at a time."""
    width, host = table.shape[1], torch.device("cpu")
    edge_cost = 4 if ops.is_at_hand(table, host) else 2 * width
    for nodes in track(
        ops.split(graph, ops.arange(graph.nodes, table), chunk_floats(), 2 * width, edge_cost),
        "Propagating",
    ):
        block = ops.block_of(ops.in_edges(graph, nodes), nodes, graph.strength)
        yield ops.aggregate(*ops.stage(block, table, host), reduce)


def propagated(data: Dataset, hops: int) -> Tensor:
    """Â^hops X, made from the power before it."""
    if not hops:
        return data.features

    def build(folder: Path) -> None:
        table = propagated(data, hops - 1)
        write_array(
            folder / "features.npy", spread(data.graph, table, "gcn"), np.float32, table.shape[1]
        )

    return derive(data.folder, f"power-{hops}", f"Propagating features, hop {hops}", build)[
        "features"
    ]


def side_by_side(data: Dataset, hops: int) -> Tensor:
    """X, ÂX, ..., Â^hops X as one matrix, so that a node's are read together."""

    def build(folder: Path) -> None:
        powers = [propagated(data, power) for power in range(hops + 1)]
        width = (hops + 1) * data.features.shape[1]
        rows = chunk_floats() // width + 1
        starts = track(range(0, data.graph.nodes, rows), "Joining")
        chunks = (
            torch.cat([x[start : start + rows].float() for x in powers], 1) for start in starts
        )
        write_array(folder / "features.npy", chunks, np.float32, width)

    return derive(data.folder, f"powers-{hops}", "Joining propagated features", build)["features"]
