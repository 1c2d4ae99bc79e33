"""SGC and SIGN: features are propagated once, and training needs no edges."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.batch import Block
from gnnscale.cache import derive, write_array
from gnnscale.console import track
from gnnscale.graph import Dataset
from gnnscale.nn.layer import Dense
from gnnscale.nn.network import Network

CHUNK_FLOATS = 2**23


class SGC(Network):
    """A linear classifier on Â^K X, where K is `layers`."""

    def __init__(self, inputs: int, outputs: int, *, layers: int = 2, **options: Any) -> None:
        super().__init__(inputs, outputs, layer=Dense, layers=1, **options)
        self.hops = layers

    def inputs(self, data: Dataset) -> Tensor:
        return propagated(data, self.hops)


class SIGN(Network):
    """X, ÂX, ..., Â^K X, each through a linear map, then joined and through an MLP."""

    def __init__(
        self, inputs: int, outputs: int, *, layers: int = 2, hidden: int = 128, **options: Any
    ) -> None:
        parts = layers + 1
        super().__init__(parts * inputs, outputs, layer=Dense, hidden=hidden, layers=3, **options)
        self.hops, self.widths[1] = layers, parts * hidden
        self.layers[0] = Dense(parts * inputs, parts * hidden, False, parts)
        self.norms[0] = type(self.norms[0])(parts * hidden)
        self.layers[1] = Dense(parts * hidden, hidden, False)

    def inputs(self, data: Dataset) -> Tensor:
        def build(folder: Path) -> None:
            powers = [propagated(data, hops) for hops in range(self.hops + 1)]
            rows = max(1, CHUNK_FLOATS // self.widths[0])
            starts = track(range(0, data.graph.nodes, rows), "Joining")
            chunks = (torch.cat([x[start : start + rows] for x in powers], 1) for start in starts)
            write_array(folder / "features.npy", chunks, np.float32, self.widths[0])

        return derive(data.folder, f"sign-{self.hops}", "Joining propagated features", build)[
            "features"
        ]


def propagated(data: Dataset, hops: int) -> Tensor:
    """Â^hops X, made in chunks from the power before it."""
    if not hops:
        return data.features

    def build(folder: Path) -> None:
        graph, table = data.graph, propagated(data, hops - 1)

        def rows_of(nodes: Tensor) -> Tensor:
            edges = ops.in_edges(graph, nodes)
            block = Block(edges.indptr, edges.sources, nodes, graph.strength, weight=edges.weight)
            return ops.aggregate(block, table, "gcn")

        chunks = ops.split(graph, ops.arange(graph.nodes, table), CHUNK_FLOATS, table.shape[1], 4)
        rows = map(rows_of, track(chunks, f"Hop {hops}"))
        write_array(folder / "features.npy", rows, np.float32, table.shape[1])

    return derive(data.folder, f"power-{hops}", f"Propagating features, hop {hops}", build)[
        "features"
    ]
