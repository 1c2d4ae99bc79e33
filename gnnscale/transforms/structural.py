"""Features made from the graph itself: spectral, FastRP, node2vec, and random as a baseline."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gnnscale import ops
from gnnscale.core.dataset import Dataset
from gnnscale.core.graph import Graph
from gnnscale.runtime.console import track
from gnnscale.runtime.memory import Memory
from gnnscale.store.arrays import map_array, write_array
from gnnscale.store.cache import derived
from gnnscale.store.ids import node_hashes
from gnnscale.store.source import row_ranges
from gnnscale.store.spool import spooled_matrix
from gnnscale.transforms.propagation import spread
from gnnscale.transforms.spectral import spectral_rows

WIDTH = 256
POWERS = (0.0, 1.0, 1.0, 1.0)  # FastRP's weights for one hop, two hops and so on
WALKS = 10  # from each node
LANDMARKS = 256  # ids, a fixed random sample, by which to know a graph again


@dataclass(frozen=True)
class StructuralFeatures:
    """They take the place of the graph's own. `p` and `q` are node2vec's."""

    kind: str
    p: float = 1.0
    q: float = 1.0

    def __call__(self, data: Dataset, memory: Memory) -> Dataset:
        def build(folder: Path) -> None:
            table = self._table(data, memory)
            width = table.shape[1]
            rows = (F.normalize(table[part]) * width**0.5 for part in row_ranges(len(table), width))
            write_array(folder / "features.npy", rows, np.float32, width)
            np.save(folder / "landmarks.npy", np.sort(node_hashes(data))[:LANDMARKS])

        folder = derived(data.folder, self, f"Making {self.kind} features", build)
        features = map_array(folder / "features.npy")
        schema = replace(
            data.schema,
            features=features.shape[1],
            structural=self.kind,
            landmarks=np.load(folder / "landmarks.npy").tolist(),
        )
        graph = data.graph
        if graph.types:
            widths = [features.shape[1]] * len(graph.types.names)
            graph = replace(graph, types=replace(graph.types, widths=widths))
        return replace(data, graph=graph, features=features, schema=schema, folder=folder)

    def _table(self, data: Dataset, memory: Memory) -> Tensor:
        if self.kind == "node2vec":
            return _node2vec(data.graph, self.p, self.q)
        random = spooled_matrix(_random_rows(node_hashes(data)), WIDTH)
        if self.kind == "spectral":
            return spooled_matrix(spectral_rows(data.graph, random, memory), WIDTH)
        return _fastrp(data.graph, random, memory) if self.kind == "fastrp" else random


def share_of_landmarks(data: Dataset, marks: list[int]) -> float:
    return float(np.isin(marks, node_hashes(data)).mean())


def _random_rows(ids: np.ndarray) -> Iterator[Tensor]:
    """A third of the entries are 1 or -1.

    A row follows from the node's id, so it holds in a newer graph.
    """
    columns = torch.arange(WIDTH, dtype=torch.int32)
    for part in row_ranges(len(ids), WIDTH):
        cells = torch.from_numpy(ids[part]).int().unsqueeze(1) + columns * 0x61C88647
        draws = ops.uniform(ops.Key.of(0), cells.flatten()).view(-1, WIDTH)
        yield (draws < 1 / 6).float() - (draws >= 5 / 6).float()


def _fastrp(graph: Graph, power: Tensor, memory: Memory) -> Tensor:
    """A weighted sum of the powers (D⁻¹A)^k R, with each row of each scaled to unit length."""
    powers = []
    for weight in POWERS:
        power = spooled_matrix(spread(graph, power, "mean", memory), WIDTH)
        if weight:
            powers.append((weight, power))
    parts = row_ranges(graph.nodes, WIDTH)
    sums = (
        torch.stack([weight * F.normalize(table[part]) for weight, table in powers]).sum(0)
        for part in parts
    )
    return spooled_matrix(sums, WIDTH)


def _node2vec(graph: Graph, p: float, q: float) -> Tensor:
    from gnnscale.ops.cpu import skipgram

    generator = torch.Generator().manual_seed(0)
    width = skipgram.WIDTH
    inputs = torch.empty(graph.nodes, width).uniform_(
        -0.5 / width, 0.5 / width, generator=generator
    )
    outputs = torch.zeros_like(inputs)
    order = torch.randperm(graph.nodes, generator=generator, dtype=torch.int32)
    rounds = [(walk, roots) for walk in range(WALKS) for roots in order.split(4096)]
    for done, (walk, roots) in enumerate(track(rounds, "Walking")):
        rate = 0.025 * (1 - done / len(rounds))
        skipgram.train_walks(
            graph.indptr, graph.indices, roots, p, q, int(ops.Key.of(walk)), rate, inputs, outputs
        )
    return inputs - inputs.mean(0)
