"""The graph that inductive training sees."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from gnnscale import ops
from gnnscale.cache import cached_folder, map_array, write_array
from gnnscale.data.adjacency import read_adjacency, write_adjacency
from gnnscale.data.source import CHUNK, EdgeChunk
from gnnscale.graph import Dataset


def training_part(data: Dataset) -> Dataset:
    """The training nodes and the edges between them, renumbered, as a dataset of its own.

    In a typed graph, the nodes of the types that have no labels stay too.
    """
    graph, kept, types = data.graph, data.train, data.graph.types
    if types:
        first, last = types.starts[types.labelled : types.labelled + 2]
        kept = torch.cat([torch.arange(first), kept, torch.arange(last, graph.nodes)]).int()
        types = replace(
            types, starts=torch.searchsorted(kept, kept.new_tensor(types.starts)).tolist()
        )

    def edges() -> Iterator[EdgeChunk]:
        for nodes in ops.split(graph, kept, max(CHUNK, len(kept)), 1, 1):
            found = ops.edges_between(graph, nodes, kept)
            sources, destinations = (
                torch.searchsorted(kept, ids).numpy()
                for ids in (found.sources, ops.per_edge(found, nodes))
            )
            weights = None if found.weight is None else found.weight.numpy()
            yield EdgeChunk(
                sources,
                destinations,
                weights,
                0 if found.relation is None else found.relation.numpy(),
            )

    def build(folder: Path) -> None:
        width = data.features.shape[1]
        rows = (data.features[nodes] for nodes in kept.split(CHUNK // width + 1))
        write_array(folder / "features.npy", rows, data.features.numpy().dtype, width)
        write_adjacency(folder, edges(), len(kept), len(types.relations) if types else 1)
        np.save(folder / "labels.npy", data.labels[kept])

    folder = cached_folder(data.folder, "training-part", "Cutting out the training graph", build)
    return replace(
        data,
        graph=read_adjacency(folder, graph.symmetric, types),
        features=map_array(folder / "features.npy"),
        labels=map_array(folder / "labels.npy"),
        train=torch.searchsorted(kept, data.train, out_int32=True),
        val=kept[:0],
        test=kept[:0],
        folder=folder,
    )
