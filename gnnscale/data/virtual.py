"""Edges that the graph does not have: to a virtual node, and between nodes two hops apart."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import torch

from gnnscale import ops
from gnnscale.cache import cached_folder, map_array, write_array
from gnnscale.data.adjacency import read_adjacency, write_adjacency
from gnnscale.data.source import CHUNK, EdgeChunk, row_chunks
from gnnscale.errors import UserError
from gnnscale.graph import Dataset


def with_virtual_edges(data: Dataset, virtual_node: bool, two_hop: int) -> Dataset:
    """Each node gets up to `two_hop` edges from the ends of random walks of two steps.

    The virtual node comes last, is joined to every node, and has zeros for features.
    """
    graph = data.graph
    if graph.types:
        raise UserError(
            "dataset.virtual_node and dataset.virtual_edges need a plain graph, not a typed one."
        )

    def edges() -> Iterator[EdgeChunk]:
        parts = ops.split(graph, ops.arange(graph.nodes, graph.indices), CHUNK, two_hop + 2, 1)
        for number, nodes in enumerate(parts):
            real = ops.in_edges(graph, nodes)
            weights = None if real.weight is None else real.weight.numpy()
            yield EdgeChunk(real.sources.numpy(), ops.per_edge(real, nodes).numpy(), weights)
            starts, _, ends = ops.walk(graph, nodes.repeat(two_hop), 2, ops.Key.of(number)).numpy()
            hub = np.full(len(nodes) * virtual_node, graph.nodes)
            spokes = nodes.numpy()[: len(hub)]
            yield from (EdgeChunk(ends, starts), EdgeChunk(hub, spokes), EdgeChunk(spokes, hub))
            if graph.symmetric:
                yield EdgeChunk(starts, ends)

    def build(folder: Path) -> None:
        write_adjacency(folder, edges(), graph.nodes + virtual_node)
        if virtual_node:
            features = data.features.numpy()
            rows = chain(row_chunks(features), [np.zeros_like(features[:1])])
            write_array(folder / "features.npy", rows, features.dtype, features.shape[1])

    folder = cached_folder(
        data.folder, f"virtual-{int(virtual_node)}-{two_hop}", "Adding virtual edges", build
    )
    features = map_array(folder / "features.npy") if virtual_node else data.features
    labels = torch.cat([data.labels, data.labels[:1]]) if virtual_node else data.labels
    return replace(
        data,
        graph=read_adjacency(folder, graph.symmetric),
        features=features,
        labels=labels,
        folder=folder,
    )
