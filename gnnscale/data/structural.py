"""Features made from the graph itself: FastRP, node2vec, and random ones as their baseline."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gnnscale import ops
from gnnscale.cache import cached_folder, map_array, write_array
from gnnscale.console import track
from gnnscale.data.ids import hashes, read_ids
from gnnscale.data.propagation import spread
from gnnscale.data.source import row_ranges
from gnnscale.data.spool import Spool
from gnnscale.errors import UserError
from gnnscale.graph import Dataset, Graph

WIDTH = 256
POWERS = (0.0, 1.0, 1.0, 1.0)  # FastRP's weights for one hop, two hops and so on
WALKS = 10  # from each node
LANDMARKS = 256


def with_structural_features(data: Dataset, kind: str, p: float = 1, q: float = 1) -> Dataset:
    if data.graph.types:
        raise UserError(
            f"dataset.features={kind} needs a plain graph. In a typed one, a type may simply have "
            "no features."
        )

    def build(folder: Path) -> None:
        if kind == "node2vec":
            table = _node2vec(data.graph, p, q)
        else:
            table = _on_disk(_random_rows(_id_hashes(data)))
            table = _fastrp(data.graph, table) if kind == "fastrp" else table
        width = table.shape[1]
        rows = (F.normalize(table[part]) * width**0.5 for part in row_ranges(len(table), width))
        write_array(folder / "features.npy", rows, np.float32, width)

    folder = cached_folder(data.folder, f"{kind}-{p}-{q}", f"Making {kind} features", build)
    return replace(data, features=map_array(folder / "features.npy"), folder=folder)


def landmarks(data: Dataset) -> list[int]:
    """A fixed random sample of the ids, as hashes, by which to know this graph again."""
    return np.sort(_id_hashes(data))[:LANDMARKS].tolist()


def share_of_landmarks(data: Dataset, marks: list[int]) -> float:
    return float(np.isin(marks, _id_hashes(data)).mean())


def _id_hashes(data: Dataset) -> np.ndarray:
    return np.concatenate([hashes(chunk)[:, 0] for chunk in read_ids(data).chunks])


def _random_rows(ids: np.ndarray) -> Iterator[Tensor]:
    """A third of the entries are 1 or -1.

    A row follows from the node's id, so it holds in a newer graph.
    """
    columns = torch.arange(WIDTH, dtype=torch.int32)
    for part in row_ranges(len(ids), WIDTH):
        cells = torch.from_numpy(ids[part]).int().unsqueeze(1) + columns * 0x61C88647
        draws = ops.uniform(ops.Key.of(0), cells.flatten()).view(-1, WIDTH)
        yield (draws < 1 / 6).float() - (draws >= 5 / 6).float()


def _on_disk(chunks: Iterator[Tensor]) -> Tensor:
    spool = Spool(np.float32)
    for chunk in chunks:
        spool.append(chunk)
    return torch.from_numpy(spool.array()).view(-1, WIDTH)


def _fastrp(graph: Graph, power: Tensor) -> Tensor:
    """A weighted sum of the powers (D⁻¹A)^k R, with each row of each scaled to unit length."""
    powers = []
    for weight in POWERS:
        power = _on_disk(spread(graph, power, "mean"))
        powers += [(weight, power)] * (weight > 0)
    parts = row_ranges(graph.nodes, WIDTH)
    return _on_disk(
        torch.stack([weight * F.normalize(table[part]) for weight, table in powers]).sum(0)
        for part in parts
    )


def _node2vec(graph: Graph, p: float, q: float) -> Tensor:
    from gnnscale.ops.cpu import skipgram

    generator, width = torch.Generator().manual_seed(0), skipgram.WIDTH
    inputs = torch.empty(graph.nodes, width).uniform_(
        -0.5 / width, 0.5 / width, generator=generator
    )
    outputs, order = (
        torch.zeros_like(inputs),
        torch.randperm(graph.nodes, generator=generator, dtype=torch.int32),
    )
    rounds = [(walk, roots) for walk in range(WALKS) for roots in order.split(4096)]
    for done, (walk, roots) in enumerate(track(rounds, "Walking")):
        rate = 0.025 * (1 - done / len(rounds))
        skipgram.train_walks(
            graph.indptr, graph.indices, roots, p, q, int(ops.Key.of(walk)), rate, inputs, outputs
        )
    return inputs - inputs.mean(0)
