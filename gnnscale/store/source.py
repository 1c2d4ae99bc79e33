"""What a dataset's reader gives to the store."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from gnnscale.core.options import Options, Seed
from gnnscale.core.schema import Schema, Timeline, Types
from gnnscale.store.labels import Labels, Split

CHUNK = 2**20  # elements handled at a time while a graph is prepared
STRUCTURAL = ("spectral", "fastrp", "node2vec", "random", "degree")  # features from the graph
MOST_FEATURES = 100_000

LabelWish = Literal["auto", "classes", "multilabel", "regression"]
# What the labels and the split are about. Links have a split at most.
Subject = Literal["nodes", "links", "edges", "graphs"]
PAIRS = ("links", "edges")


class EdgeChunk(NamedTuple):
    sources: np.ndarray
    destinations: np.ndarray
    weights: np.ndarray | None = None
    relation: int | np.ndarray = 0
    features: np.ndarray | None = None
    times: np.ndarray | None = None

    def among(self, kept: Any) -> "EdgeChunk":
        parts: Any = (each[kept] if isinstance(each, np.ndarray) else each for each in self)
        return EdgeChunk(*parts)


@dataclass(frozen=True)
class SparseChunks:
    """Features that a file holds as a sparse matrix. Iterating gives dense chunks."""

    width: int
    density: float
    compressed: Callable[[], Iterator[Any]]  # SciPy's CSR arrays
    are_flags: bool = False  # of categories, which a weight embeds at any width

    def __iter__(self) -> Iterator[np.ndarray]:
        for chunk in self.compressed():
            yield from (chunk[rows].toarray() for rows in row_ranges(*chunk.shape))


class Encoded(NamedTuple):
    """Features that are made for any range of rows."""

    width: int
    rows: Callable[[slice], np.ndarray]

    def chunks(self, count: int) -> Iterator[np.ndarray]:
        return map(self.rows, row_ranges(count, self.width // 8))  # tall: a column costs a call


class ExampleRows(NamedTuple):
    """A table's rows as the examples, in place of the nodes: edges, or nodes at times."""

    relation: int | None  # of edges
    nodes: np.ndarray
    labels: Labels | None
    split: Split | None
    features: Iterable[np.ndarray] = ()
    time: np.ndarray | None = None


class Sets(NamedTuple):
    """Graphs or subgraphs as the examples, in place of the nodes. None is empty."""

    indptr: np.ndarray
    nodes: np.ndarray  # ascending within each
    labels: Labels | None
    split: Split | None
    ids: Any = None  # an Arrow array
    must_be_apart: bool = False


@dataclass
class RawGraph:
    """A graph as it was read. Edges and features come in chunks, so neither need fit in memory."""

    origin: str  # what to call it in a message
    nodes: int
    edges: Iterable[EdgeChunk]
    features: Iterable[np.ndarray]  # none at all if the graph has no features
    labels: Labels | None
    split: Split | None = None  # None to draw one
    directed: bool = False
    types: Types | None = None  # a typed graph's edges include any reversed ones already
    ids: Any = None  # an Arrow array of the user's id for each node that has a label or may get one
    other_ids: dict[int, Any] = field(default_factory=dict)  # likewise for the other node types
    notes: list[str] = field(default_factory=list)  # what the user should know about the reading
    spec: dict[str, Any] = field(default_factory=dict)  # how to read a newer graph alike
    rows: ExampleRows | None = None
    sets: Sets | None = None
    timeline: Timeline | None = None
    node_time: np.ndarray | None = None  # with that: of each node's row


@dataclass(kw_only=True)
class Source:
    """A dataset. Its fields and its stamp together decide what `read` returns."""

    split_seed: Seed = 0
    half: bool = False  # whether to store features in 16 bits
    trained_on: Schema | None = None  # the run's, when the graph is read for prediction
    resumed: Schema | None = None  # the run's, when it is read to train on

    @property
    def saved(self) -> Schema | None:
        return self.trained_on or self.resumed

    @classmethod
    def locate(cls, options: Options) -> Options:
        """The options with their paths made absolute, so that a run can be used from anywhere."""
        return options

    def files(self) -> list[Path]:
        """The files that `read` depends on, downloaded if need be."""
        return []

    def stamp(self) -> object:
        """Any write to a file moves its change time, even if its size and dates are put back."""
        found = [(str(path.resolve()), path.stat()) for path in self.files()]
        return [
            (name, status.st_size, status.st_mtime_ns, status.st_ctime_ns) for name, status in found
        ]

    def read(self) -> RawGraph:
        raise NotImplementedError


def row_ranges(rows: int, width: int) -> Iterator[slice]:
    step = max(1, CHUNK // max(1, width))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def row_chunks(matrix: np.ndarray) -> Iterator[np.ndarray]:
    return (matrix[rows] for rows in row_ranges(*matrix.shape))


def edge_chunks(
    sources: np.ndarray, destinations: np.ndarray, weights: np.ndarray | None = None
) -> Iterator[EdgeChunk]:
    for part in row_ranges(len(sources), 1):
        yield EdgeChunk(
            sources[part], destinations[part], None if weights is None else weights[part]
        )


def with_features(chunks: Iterable[EdgeChunk], features: Encoded | None) -> Iterator[EdgeChunk]:
    """Given a row for each edge, in order."""
    if features is None:
        yield from chunks
        return
    done = 0
    for chunk in chunks:
        for part in row_ranges(len(chunk.sources), features.width // 8):
            rows = features.rows(slice(done + part.start, done + part.stop))
            yield chunk.among(part)._replace(features=rows)
        done += len(chunk.sources)
