"""What a dataset's reader gives to the store."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

CHUNK = 2**22  # elements handled at a time while a graph is prepared


class EdgeChunk(NamedTuple):
    sources: np.ndarray
    destinations: np.ndarray
    weights: np.ndarray | None = None


class Split(NamedTuple):
    train: np.ndarray
    val: np.ndarray
    test: np.ndarray


@dataclass
class RawGraph:
    """A graph as it was read. Edges and features come in chunks, so neither need fit in memory."""

    origin: str  # what to call it in a message
    nodes: int
    edges: Iterable[EdgeChunk]
    features: Iterable[np.ndarray]
    labels: np.ndarray  # class numbers; negative or NaN where unknown
    split: Split | None = None  # None to draw one
    directed: bool = False
    class_names: list[str] | None = None
    notes: list[str] = field(default_factory=list)  # what the user should know about the reading


@dataclass
class Source:
    """A dataset. Its fields and its files together decide what `read` returns."""

    def files(self) -> list[Path]:
        """The files that `read` depends on, downloaded if need be."""
        return []

    def read(self) -> RawGraph:
        raise NotImplementedError


def row_chunks(matrix: np.ndarray) -> Iterator[np.ndarray]:
    rows = max(1, CHUNK // max(1, matrix.shape[1]))
    return (matrix[start : start + rows] for start in range(0, len(matrix), rows))


def edge_chunks(
    sources: np.ndarray, destinations: np.ndarray, weights: np.ndarray | None = None
) -> Iterator[EdgeChunk]:
    for start in range(0, len(sources), CHUNK):
        part = slice(start, start + CHUNK)
        yield EdgeChunk(
            sources[part], destinations[part], None if weights is None else weights[part]
        )
