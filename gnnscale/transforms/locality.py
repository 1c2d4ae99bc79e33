"""The graph renumbered so that neighbours lie near each other, and are more often in cache."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.graph import Graph
from gnnscale.store.arrays import map_array, write_array
from gnnscale.store.cache import derived
from gnnscale.store.source import CHUNK

GROUP = 4096  # nodes whose rows stay in cache together


class Renumbered(NamedTuple):
    graph: Graph
    ids: Tensor  # each of its nodes in the original
    numbers: Tensor  # each of the original's nodes in it


@dataclass(frozen=True)
class ByCommunity:
    """For a graph without edge data. Each node's edges keep their order, and so sums do too."""

    def __call__(self, graph: Graph, store: Path | None) -> Renumbered:
        def build(folder: Path) -> None:
            from gnnscale.ops.cpu.grouping import group_nodes

            ids = torch.from_numpy(group_nodes(graph, GROUP).argsort(kind="stable")).int()
            numbers = ops.places_of(ids, graph.nodes)
            np.save(folder / "ids.npy", ids)
            np.save(folder / "numbers.npy", numbers)
            np.save(folder / "indptr.npy", np.r_[0, graph.indptr.diff()[ids].cumsum(0)])
            write_array(folder / "indices.npy", _sources(graph, ids, numbers), np.int32)

        folder = derived(store, self, "Ordering nodes by community", build)
        indptr, indices, ids, numbers = (
            map_array(folder / f"{name}.npy") for name in ("indptr", "indices", "ids", "numbers")
        )
        return Renumbered(Graph(indptr, indices, graph.symmetric), ids, numbers)


def _sources(graph: Graph, ids: Tensor, numbers: Tensor) -> Iterator[Tensor]:
    for nodes in ops.split(graph, ids, CHUNK, 1, 1):
        yield numbers.index_select(0, ops.in_edges(graph, nodes).sources)
