"""Turn a stream of timed edges into CSR files. Repeats stay apart, in order of time."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch

from gnnscale import ops
from gnnscale.core.graph import Clock
from gnnscale.core.schema import Timeline
from gnnscale.core.time import NEVER
from gnnscale.runtime.console import bar, track
from gnnscale.store.adjacency import check_size
from gnnscale.store.arrays import array_writer, map_array
from gnnscale.store.edge_features import NONE, ROWS, EdgeFeatureWriter
from gnnscale.store.source import CHUNK, EdgeChunk, RawGraph, row_ranges
from gnnscale.store.spool import Spool, scratch_matrix

EDGE_TIME = "edge_time.npy"
NODE_TIME = "node_time.npy"
_KINDS = {"indices.npy": np.int32, EDGE_TIME: np.float64, ROWS: np.int32}


def write_events(
    folder: Path, raw: RawGraph, edges: Iterable[EdgeChunk], features: EdgeFeatureWriter
) -> str:
    """An edge's time is when its source can first be seen along it.

    Ties keep the order of their files, which no later row can change.
    """
    assert raw.node_time is not None and raw.types is not None
    relations = len(raw.types.relations)
    check_size(raw.nodes, relations)
    np.save(folder / NODE_TIME, raw.node_time)
    rows = Spool(np.int32)
    spools = {name: Spool(kind) for name, kind in _KINDS.items()}
    indptr = torch.zeros(raw.nodes * relations + 1, dtype=torch.int64)
    with bar("Reading edges") as shown:
        for row, *arrays in _directed(raw, edges, features, relations):
            ops.claim_places(indptr[1:], torch.from_numpy(row))  # which counts them
            for spool, array in zip((rows, *spools.values()), (row, *arrays), strict=True):
                spool.append(array)
            shown.update(0, f"{rows.size:,}")
    np.save(folder / "indptr.npy", indptr.cumsum_(0).numpy())
    if not (zeros := features.write_table()):
        del spools[ROWS]
    grouped = _by_row(indptr[:-1].clone(), rows.array(), spools)
    if zeros:
        grouped[ROWS][grouped[ROWS] == NONE] = zeros
    _write_in_order(folder, indptr.numpy(), grouped, relations)
    return f"{rows.size:,} directed edges, each kept apart"


def _directed(
    raw: RawGraph, edges: Iterable[EdgeChunk], features: EdgeFeatureWriter, relations: int
) -> Iterator[tuple[np.ndarray, ...]]:
    """Each one's row, source, time and row of features."""
    assert raw.node_time is not None
    for chunk in edges:
        count = len(chunk.sources)
        own = np.full(count, NONE) if chunk.features is None else features.add(chunk.features)
        time = raw.node_time[chunk.sources]
        time = time if chunk.times is None else np.maximum(chunk.times, time)
        kept = np.flatnonzero((chunk.sources != chunk.destinations) & (time < NEVER))
        row = (chunk.destinations * relations + chunk.relation).astype(np.int32)
        yield row[kept], chunk.sources[kept], time[kept], own[kept]


def _by_row(
    cursor: torch.Tensor, rows: np.ndarray, spools: dict[str, Spool]
) -> dict[str, np.ndarray]:
    given = {name: spool.array() for name, spool in spools.items()}
    grouped = {name: scratch_matrix(len(rows) + 1, 1, _KINDS[name])[:-1, 0] for name in given}
    for part in track(list(row_ranges(len(rows), 1)), "Sorting edges"):
        places = ops.claim_places(cursor, torch.from_numpy(rows[part])).numpy()
        for name, array in given.items():
            grouped[name][places] = array[part]
    return grouped


def _write_in_order(
    folder: Path, indptr: np.ndarray, grouped: dict[str, np.ndarray], relations: int
) -> None:
    cuts = np.unique(np.r_[0, indptr.searchsorted(range(0, indptr[-1], CHUNK)), len(indptr) - 1])
    with array_writer(folder / "relation.npy", np.uint8) as add_relations:
        for first, last in pairwise(cuts):
            row = np.arange(first, last).repeat(np.diff(indptr[first : last + 1]))
            add_relations(row % relations)
            parts = {name: each[indptr[first] : indptr[last]] for name, each in grouped.items()}
            time = parts[EDGE_TIME]
            if ((time[1:] < time[:-1]) & (row[1:] == row[:-1])).any():
                order = np.lexsort((time, row))
                for part in parts.values():
                    part[:] = part[order]
    for name, array in grouped.items():
        np.save(folder / name, array)


def read_clock(folder: Path, timeline: Timeline) -> Clock:
    return Clock(map_array(folder / EDGE_TIME), map_array(folder / NODE_TIME), timeline.period)
