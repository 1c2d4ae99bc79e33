"""The graph that inductive training sees."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from gnnscale import ops
from gnnscale.cache import build_once, write_array
from gnnscale.data.adjacency import write_adjacency
from gnnscale.data.source import CHUNK, EdgeChunk, RawGraph
from gnnscale.data.store import open_store
from gnnscale.graph import Dataset


def training_part(data: Dataset) -> Dataset:
    """The training nodes and the edges between them, renumbered, as a dataset of its own."""
    assert data.folder is not None
    graph, train = data.graph, data.train

    def edges() -> Iterator[EdgeChunk]:
        for nodes in ops.split(graph, train, CHUNK, 1, 1):
            found = ops.edges_between(graph, nodes, train)
            ends = (
                torch.searchsorted(train, ids)
                for ids in (found.sources, ops.per_edge(found, nodes))
            )
            sources, destinations = (ids.numpy() for ids in ends)
            yield EdgeChunk(
                sources, destinations, None if found.weight is None else found.weight.numpy()
            )

    def build(folder: Path) -> None:
        width, labels = data.features.shape[1], data.labels[train].numpy()
        rows = (data.features[nodes] for nodes in train.split(CHUNK // width + 1))
        write_array(folder / "features.npy", rows, data.features.numpy().dtype, width)
        write_adjacency(RawGraph("", len(train), edges(), [], labels, directed=True), folder)
        everyone = np.arange(len(train), dtype=np.int32)
        for name, array in {
            "labels": labels,
            "train": everyone,
            "val": everyone[:0],
            "test": everyone[:0],
        }.items():
            np.save(folder / f"{name}.npy", array)
        (folder / "about.json").write_bytes((folder.parent / "about.json").read_bytes())

    part = open_store(
        build_once(data.folder / "training-part", "Cutting out the training graph", build)
    )
    return replace(part, notes=[])
