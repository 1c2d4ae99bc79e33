"""Columns mapped to normal quantiles, which lets a network keep up with trees on a table."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.dataset import Dataset
from gnnscale.errors import UserError
from gnnscale.store.arrays import map_array, write_array
from gnnscale.store.cache import derived
from gnnscale.store.features import dense_chunks
from gnnscale.store.space import check_space

SCORES = np.linspace(-3.5, 3.5, 57)  # the normal quantiles at which a column's value is kept
SAMPLE_CELLS = 2**23


def learn_knots(data: Dataset, of_features: bool, of_degree: bool) -> Tensor:
    """Each column's values at `SCORES`, over the training nodes. The degree's come last."""
    if data.graph.types:
        raise UserError(
            "model.quantiles and model.degree need a plain graph, not a typed one. Remove them."
        )
    nodes = ops.ascending(data.train.nodes.flatten())
    nodes = nodes[:: len(nodes) // max(1000, SAMPLE_CELLS // data.features.shape[1]) + 1]
    if not len(nodes):  # a graph to predict on, whose model brings its own
        nodes = nodes.new_zeros(1)
    columns = [data.graph.weighted_degree[nodes].unsqueeze(1)] if of_degree else []
    if of_features:
        columns.insert(0, ops.take_rows(data.features, nodes.contiguous()).to_dense().float())
    ascending = np.sort(torch.cat(columns, 1).T.contiguous().numpy())
    places = torch.special.ndtr(torch.from_numpy(SCORES)).numpy() * (len(nodes) - 1)
    return torch.from_numpy(ascending[:, places.round().astype(int)]).contiguous()


@dataclass(frozen=True)
class NormalScores:
    knots_checksum: int
    of_features: bool
    of_degree: bool  # which becomes one more column

    @classmethod
    def of(cls, knots: Tensor, of_features: bool, of_degree: bool) -> "NormalScores":
        return cls(zlib.crc32(knots.numpy().data), of_features, of_degree)

    def __call__(self, data: Dataset, knots: Tensor) -> Dataset:
        width = data.features.shape[1] + self.of_degree

        def build(folder: Path) -> None:
            check_space(4 * data.graph.nodes * width, "That copy", "say model.quantiles=false")
            write_array(folder / "features.npy", self._chunks(data, knots), np.float32, width)

        folder = derived(data.folder, self, "Mapping columns to normal quantiles", build)
        return replace(data, features=map_array(folder / "features.npy"), folder=folder)

    def _chunks(self, data: Dataset, knots: Tensor) -> Iterator[np.ndarray]:
        curves = [_curve(column) for column in knots.numpy()]
        done = 0
        for chunk in dense_chunks(data.features):
            degree = data.graph.weighted_degree[done : done + len(chunk)]
            done += len(chunk)
            added = [degree[None]] if self.of_degree else []
            columns = torch.cat([chunk.float().T, *added]).numpy()
            for column, curve in zip(columns[-len(curves) :], curves, strict=True):
                column[:] = np.interp(column, *curve)
            yield columns.T


def _curve(knots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Equal values share their mean score. A column of two values becomes 0 and 1."""
    values, groups = np.unique(knots, return_inverse=True)
    if len(values) <= 2:
        return values, np.arange(len(values), dtype=float)
    mass = np.exp(-(SCORES**2) / 2)
    return values, np.bincount(groups, SCORES * mass) / np.bincount(groups, mass)
