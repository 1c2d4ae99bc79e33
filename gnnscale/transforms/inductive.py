"""The graph that inductive training sees."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.dataset import Dataset
from gnnscale.core.graph import Graph
from gnnscale.store.adjacency import read_adjacency, write_adjacency
from gnnscale.store.cache import derived
from gnnscale.store.edge_features import find, read_carried, write_carried
from gnnscale.store.features import read_features, write_like
from gnnscale.store.source import CHUNK, EdgeChunk


@dataclass(frozen=True)
class TrainingPart:
    """The training nodes and the edges between them, renumbered, as a dataset of its own.

    In a typed graph, the nodes of the types that have no labels stay too.
    """

    def __call__(self, data: Dataset) -> Dataset:
        graph = data.graph
        kept = ops.ascending(data.train.nodes.flatten())
        types = graph.types
        if types:
            before = torch.arange(types.labelled_nodes.start)
            after = torch.arange(types.labelled_nodes.stop, graph.nodes)
            kept = torch.cat([before, kept, after]).int()
            starts = torch.searchsorted(kept, kept.new_tensor(types.starts))
            types = replace(types, starts=starts.tolist())

        def build(folder: Path) -> None:
            width = data.features.shape[1]
            rows = (ops.take_rows(data.features, nodes) for nodes in kept.split(CHUNK // width + 1))
            write_like(folder, rows, data.features)
            relations = len(types.relations) if types else 1
            write_adjacency(folder, _edges_among(graph, kept), len(kept), relations)
            part = partial(read_adjacency, folder, graph.symmetric, types)
            write_carried(folder, data.edge_features, part, place_of)

        def place_of(sources: Tensor, destinations: Tensor, relation: Tensor) -> Tensor:
            return find(graph, kept[sources], kept[destinations], relation)

        folder = derived(data.folder, self, "Cutting out the training graph", build)
        renumbered = torch.searchsorted(kept, data.train.nodes, out_int32=True)
        return replace(
            data,
            graph=read_adjacency(folder, graph.symmetric, types),
            features=read_features(folder, data.features.shape[1]),
            train=replace(data.train, nodes=renumbered),
            val=data.val[:0],
            test=data.test[:0],
            folder=folder,
            edge_features=read_carried(folder, data.edge_features),
        )


def _edges_among(graph: Graph, kept: Tensor) -> Iterator[EdgeChunk]:
    for nodes in ops.split(graph, kept, max(CHUNK, len(kept)), 1, 1):
        edges = ops.edges_between(graph, nodes, kept)
        yield EdgeChunk(
            torch.searchsorted(kept, edges.sources).numpy(),
            torch.searchsorted(kept, ops.per_edge(edges, nodes)).numpy(),
            None if edges.weight is None else edges.weight.numpy(),
            0 if edges.relation is None else edges.relation.numpy(),
        )
