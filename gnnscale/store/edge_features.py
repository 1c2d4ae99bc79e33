"""Edge features on disk: a table of distinct rows, and each stored edge's row of it."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.dataset import EdgeFeatures
from gnnscale.core.graph import Graph
from gnnscale.errors import UserError
from gnnscale.store.adjacency import edges_of
from gnnscale.store.arrays import array_writer, map_array, write_array
from gnnscale.store.source import EdgeChunk, row_chunks, row_ranges
from gnnscale.store.spool import Spool, scratch_matrix

ROWS = "edge_rows.npy"
TABLE = "edge_table.npy"
NONE = -1
SCREENED = 1000  # rows, that tell whether a chunk's repeat


class EdgeFeatureWriter:
    """Edges pass through `noting` on their way to the adjacency, and are then found in that."""

    def __init__(self, origin: str, folder: Path) -> None:
        self.origin = origin
        self.folder = folder
        self.width = 0
        self.table = Spool(np.float32)
        self.edges = Spool(np.int32)  # for each: the source, destination, relation and row

    def noting(self, chunks: Iterable[EdgeChunk]) -> Iterator[EdgeChunk]:
        for chunk in chunks:
            if chunk.features is not None and chunk.features.size:
                ends = chunk.sources, chunk.destinations
                columns = np.broadcast_arrays(*ends, chunk.relation, self.add(chunk.features))
                self.edges.append(np.stack(columns, 1, dtype=np.int32, casting="unsafe"))
            yield chunk._replace(features=None)

    def add(self, features: np.ndarray) -> np.ndarray:
        """Each one's row of the table."""
        self.width = features.shape[1]
        distinct, rows = _distinct(features.astype(np.float32, copy=False))
        if not np.isfinite(distinct).all():
            raise UserError(
                f"{self.origin}: an edge feature is infinite. Replace it with a finite number."
            )
        rows += self.table.size // self.width
        self.table.append(distinct)
        return rows

    def write_table(self) -> int:
        """For edges that are not merged. Return the last row's number, or 0 with no table."""
        if not self.table.size:
            self.width = 0
            return 0
        table = self.table.array().reshape(-1, self.width)
        chunks = chain(row_chunks(table), [np.zeros((1, self.width))])
        write_array(self.folder / TABLE, chunks, np.float32, self.width)
        return len(table)

    def finish(self, graph: Graph) -> int:
        """Return the width. Repeats take their mean, and a reversed copy its edge's row."""
        if not self.width:
            return 0
        table = torch.from_numpy(self.table.array()).view(-1, self.width)
        edges = torch.from_numpy(self.edges.array()).view(-1, 4)
        rows = _new_rows(self.folder, graph)

        def found() -> Iterator[tuple[Tensor, Tensor]]:
            for part in row_ranges(len(edges), 1):
                *ends, own = edges[part].T
                places = find(graph, *ends)
                yield places[places >= 0], own[places >= 0]

        is_mixed = torch.zeros(graph.edges, dtype=torch.bool)
        for places, own in found():
            is_mixed[places[(rows[places] != NONE) & (rows[places] != own)]] = True
            rows.numpy()[places.numpy()] = own.numpy()
            is_mixed[places[rows[places] != own]] = True
        mixed = is_mixed.nonzero().squeeze(1)
        with array_writer(self.folder / TABLE, np.float32, self.width) as append:
            for part in row_ranges(*table.shape):
                append(table[part])
            if len(mixed):
                _append_means(append, table, mixed, found())
                rows[mixed] = len(table) + ops.arange(len(mixed), rows)
            append(np.zeros((1, self.width)))
        if not graph.types and graph.symmetric and (rows == NONE).any():
            _fill(rows, graph, lambda sources, ends, _: rows[find(graph, ends, sources, 0)])
        rows.masked_fill_(rows == NONE, len(table) + len(mixed))
        return self.width


def _distinct(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows, if they repeat at all, and each row's place among them."""
    weights = np.random.default_rng(0).integers(2**63, size=features.shape[1], dtype=np.uint64)

    def hashes(rows: np.ndarray) -> np.ndarray:
        return rows.view(np.uint32) @ (weights | 1)

    features = np.ascontiguousarray(features)
    if 2 * len(np.unique(hashes(features[:SCREENED]))) > min(len(features), SCREENED):
        return features, np.arange(len(features))
    words = hashes(features)
    known = np.unique(words)
    places = known.searchsorted(words)
    examples = np.empty(len(known), np.int64)
    examples[places] = np.arange(len(places))
    distinct = features[examples]
    is_exact = np.array_equal(distinct[places], features)  # unless two hashes are alike by chance
    return (distinct, places) if is_exact else (features, np.arange(len(features)))


def _append_means(
    append: Callable[[Any], None],
    table: Tensor,
    mixed: Tensor,
    found: Iterator[tuple[Tensor, Tensor]],
) -> None:
    sums = torch.from_numpy(scratch_matrix(len(mixed), table.shape[1]))
    counts = torch.zeros(len(mixed))
    for places, own in found:
        at = torch.searchsorted(mixed[:-1], places)
        at, own = at[mixed[at] == places], own[mixed[at] == places]
        counts.index_add_(0, at, torch.ones(len(at)))
        for part in row_ranges(len(at), table.shape[1]):
            sums.index_add_(0, at[part], table[own[part]])
    for part in row_ranges(*sums.shape):
        append(sums[part] / counts[part, None])


def _new_rows(folder: Path, graph: Graph) -> Tensor:
    rows = np.lib.format.open_memmap(folder / ROWS, "w+", np.int32, (graph.edges,))
    return torch.from_numpy(rows).fill_(NONE)


def _fill(rows: Tensor, graph: Graph, row_of: Callable[[Tensor, Tensor, Tensor], Tensor]) -> None:
    """Give the edges that have no row what `row_of` says of their ends and relation."""
    done = 0
    for chunk in edges_of(graph):
        part = rows[done : done + len(chunk.sources)]
        done += len(part)
        wanted = (part == NONE).nonzero().squeeze(1)
        arrays = chunk.sources, chunk.destinations, chunk.relation
        part[wanted] = row_of(*(torch.as_tensor(array)[wanted].int() for array in arrays))


def find(graph: Graph, sources: Tensor, destinations: Tensor, relation: Tensor | int) -> Tensor:
    """Each edge's place in a stored graph, or -1."""
    if graph.types is None:
        return ops.find_edges(graph, destinations, sources)
    rows = destinations * len(graph.types.relations) + relation
    return ops.find_edges(graph.by_relation, rows, sources)


def read_edge_features(folder: Path) -> EdgeFeatures | None:
    if not (folder / TABLE).exists():
        return None
    return EdgeFeatures(map_array(folder / ROWS), map_array(folder / TABLE))


def write_carried(
    folder: Path,
    features: EdgeFeatures | None,
    read_graph: Callable[[], Graph],
    place_of: Callable[[Tensor, Tensor, Tensor], Tensor],
) -> None:
    """For a graph made from another. `place_of` finds its edges there, or gives -1."""
    if features is None:
        return
    graph = read_graph()
    blank = len(features.table) - 1

    def row_of(*edges: Tensor) -> Tensor:
        places = place_of(*edges)
        return features.rows[places].where(places >= 0, blank)

    _fill(_new_rows(folder, graph), graph, row_of)


def read_carried(folder: Path, features: EdgeFeatures | None) -> EdgeFeatures | None:
    return features and EdgeFeatures(map_array(folder / ROWS), features.table)
