"""Edges that the graph does not have: to a virtual node, and between nodes two hops apart."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.dataset import Dataset, Examples
from gnnscale.core.graph import Graph
from gnnscale.errors import UserError
from gnnscale.store.adjacency import read_adjacency, write_adjacency
from gnnscale.store.cache import derived
from gnnscale.store.edge_features import find, read_carried, write_carried
from gnnscale.store.features import read_features, write_like
from gnnscale.store.source import CHUNK, EdgeChunk, row_ranges


@dataclass(frozen=True)
class VirtualEdges:
    """Each node gets up to `two_hop` edges of weight 1 from the ends of walks of two steps.

    A virtual node is joined to every node, or in a collection to those of one graph, of which it
    is then a member. Such nodes come last, and they and the new edges have zeros for features.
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
        is_for_each = self.virtual_node and data.schema.is_collection
        hubs = data.schema.sets if is_for_each else int(self.virtual_node)
        hub_of = _hub_of(data) if is_for_each else torch.tensor(graph.nodes).expand(graph.nodes)

        def build(folder: Path) -> None:
            write_adjacency(folder, self._edges(graph, hub_of), graph.nodes + hubs)
            larger = partial(read_adjacency, folder, graph.symmetric)
            write_carried(folder, data.edge_features, larger, place_of)
            if hubs:
                blanks = (torch.zeros(p.stop - p.start, width) for p in row_ranges(hubs, width))
                rows = chain(data.features.split(CHUNK // width + 1), blanks)
                write_like(folder, rows, data.features)

        def place_of(sources: Tensor, destinations: Tensor, _: Tensor) -> Tensor:
            places = find(graph, sources, destinations.clamp(max=graph.nodes - 1), 0)
            return places.where(destinations < graph.nodes, -1)

        folder = derived(data.folder, self, "Adding virtual edges", build)
        if is_for_each:
            names = "train", "val", "test", "listed"
            sets: Any = {name: _with_hubs(getattr(data, name), hub_of) for name in names}
            data = replace(data, **sets)
        return replace(
            data,
            graph=read_adjacency(folder, graph.symmetric),
            features=read_features(folder, width) if hubs else data.features,
            folder=folder,
            edge_features=read_carried(folder, data.edge_features),
        )

    def _edges(self, graph: Graph, hub_of: Tensor) -> Iterator[EdgeChunk]:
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
                hub = hub_of[nodes].numpy()
                yield EdgeChunk(hub, nodes.numpy())
                yield EdgeChunk(nodes.numpy(), hub)


def _pairs(destinations: Tensor, sources: Tensor) -> Tensor:
    return destinations.long() << 32 | sources


def _hub_of(data: Dataset) -> Tensor:
    """A node that is in no graph is its own, and so gets no edge."""
    sets = cast(Examples, data.listed)
    hubs = ops.arange(len(sets), sets.nodes) + data.graph.nodes
    hub_of = ops.arange(data.graph.nodes, sets.nodes)
    hub_of[sets.nodes] = hubs.repeat_interleave(cast(Tensor, sets.indptr).diff())
    return hub_of


def _with_hubs(sets: Examples, hub_of: Tensor) -> Examples:
    indptr = cast(Tensor, sets.indptr)
    nodes = np.insert(sets.nodes.numpy(), indptr[1:].numpy(), hub_of[sets.nodes[indptr[:-1]]])
    return replace(sets, nodes=torch.from_numpy(nodes), indptr=indptr + torch.arange(len(indptr)))
