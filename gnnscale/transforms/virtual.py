"""Edges that the graph does not have: to a virtual node, and between nodes two hops apart."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.dataset import Dataset
from gnnscale.core.graph import Graph
from gnnscale.errors import UserError
from gnnscale.store.adjacency import read_adjacency, write_adjacency
from gnnscale.store.cache import derived
from gnnscale.store.features import read_features, write_like
from gnnscale.store.source import CHUNK, EdgeChunk


@dataclass(frozen=True)
class VirtualEdges:
    """Each node gets up to `two_hop` edges of weight 1 from the ends of walks of two steps.

    The virtual node comes last, is joined to every node, and has zeros for features.
    """

    virtual_node: bool
    two_hop: int
    over_real_edges: bool = False  # if so, a walk's edge is averaged into a real one that it meets

    def __call__(self, data: Dataset) -> Dataset:
        graph = data.graph
        width = data.features.shape[1]
        if graph.types:
            raise UserError(
                "dataset.virtual_node and dataset.virtual_edges need a plain graph, not a typed "
                "one."
            )

        def build(folder: Path) -> None:
            write_adjacency(folder, self._edges(graph), graph.nodes + self.virtual_node)
            if self.virtual_node:
                rows = chain(data.features.split(CHUNK // width + 1), [torch.zeros(1, width)])
                write_like(folder, rows, data.features)

        folder = derived(data.folder, self, "Adding virtual edges", build)
        features = read_features(folder, width) if self.virtual_node else data.features
        graph = read_adjacency(folder, graph.symmetric)
        return replace(data, graph=graph, features=features, folder=folder)

    def _edges(self, graph: Graph) -> Iterator[EdgeChunk]:
        every_node = ops.arange(graph.nodes, graph.indices)
        for number, nodes in enumerate(ops.split(graph, every_node, CHUNK, self.two_hop + 2, 1)):
            real = ops.in_edges(graph, nodes)
            destinations = ops.per_edge(real, nodes)
            weights = None if real.weight is None else real.weight.numpy()
            yield EdgeChunk(real.sources.numpy(), destinations.numpy(), weights)

            starts, _, ends = ops.walk(graph, nodes.repeat(self.two_hop), 2, ops.Key.of(number))
            if not self.over_real_edges:
                is_new = ~torch.isin(_pairs(starts, ends), _pairs(destinations, real.sources))
                starts = starts[is_new]
                ends = ends[is_new]
            yield EdgeChunk(ends.numpy(), starts.numpy())
            if graph.symmetric:
                yield EdgeChunk(starts.numpy(), ends.numpy())

            if self.virtual_node:
                hub = np.full(len(nodes), graph.nodes)
                yield EdgeChunk(hub, nodes.numpy())
                yield EdgeChunk(nodes.numpy(), hub)


def _pairs(destinations: Tensor, sources: Tensor) -> Tensor:
    return destinations.long() << 32 | sources
