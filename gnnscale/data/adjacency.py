"""Turn a stream of edges into CSR files, with an external sort whose memory follows the nodes."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import numpy as np

from gnnscale.cache import array_writer
from gnnscale.console import bar, track
from gnnscale.data.source import CHUNK, EdgeChunk, RawGraph
from gnnscale.errors import UserError

MERGE = 4 * CHUNK  # edges merged at a time


def write_adjacency(raw: RawGraph, folder: Path) -> list[str]:
    """Write indptr, indices and any weights, and return notes on what was merged or dropped.

    An edge is one number, destination first, so that sorting the numbers makes the CSR.
    """
    degree, starts, given = np.zeros(raw.nodes, np.int64), [0], 0
    spool = {"keys": folder / "keys.spool", "weights": folder / "weights.spool"}
    weighted = False
    with (
        array_writer(spool["keys"], np.int64) as add_keys,
        array_writer(spool["weights"], np.float32) as add_weights,
        bar("Reading edges") as shown,
    ):
        for chunk in raw.edges:
            keys, weights = _sorted(*_keys(raw, chunk, given))
            add_keys(keys)
            if weights is not None:
                add_weights(weights)
                weighted = True
            np.add.at(degree, keys >> 32, 1)
            starts.append(starts[-1] + len(keys))
            given += len(chunk.sources)
            shown.update(0, f"{given:,}")
    indptr = np.zeros(raw.nodes + 1, np.int64)
    with ExitStack() as stack:
        add_indices = stack.enter_context(array_writer(folder / "indices.npy", np.int32))
        if weighted:
            add_weights = stack.enter_context(array_writer(folder / "weight.npy", np.float32))
        for first, last, keys, weights in _merged(spool, starts, degree, weighted):
            indptr[first + 1 : last + 1] = indptr[first] + keys.searchsorted(
                np.arange(first + 1, last + 1) << 32
            )
            add_indices(keys.astype(np.int32))
            if weights is not None:
                add_weights(weights)
    np.save(folder / "indptr.npy", indptr)
    for path in spool.values():
        path.unlink()
    ways = 1 if raw.directed else 2
    loops, repeats = given - starts[-1] // ways, (starts[-1] - int(indptr[-1])) // ways
    kind = "directed" if raw.directed else "undirected"
    return [
        f"{given:,} edges read as {kind}: {loops:,} self-loops dropped, {repeats:,} repeats merged"
    ]


def _keys(raw: RawGraph, chunk: EdgeChunk, before: int) -> tuple[np.ndarray, np.ndarray | None]:
    for ends in chunk[:2]:
        assert ends is not None
        if len(ends) and (ends.min() < 0 or ends.max() >= raw.nodes):
            at = int(np.argmax((ends < 0) | (ends >= raw.nodes)))
            raise UserError(
                f"{raw.origin}: edge {before + at} names node {ends[at]}, but the nodes are numbered "
                f"0 to {raw.nodes - 1}. Correct the edge, or add the node."
            )
    proper = chunk.sources != chunk.destinations
    sources, destinations = (
        ends[proper].astype(np.int64) for ends in (chunk.sources, chunk.destinations)
    )
    keys = destinations << 32 | sources
    weights = None if chunk.weights is None else chunk.weights[proper].astype(np.float32)
    if raw.directed:
        return keys, weights
    return np.r_[keys, sources << 32 | destinations], None if weights is None else np.tile(
        weights, 2
    )


def _sorted(keys: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
    if weights is None:
        keys.sort()
        return keys, None
    order = keys.argsort()
    return keys[order], weights[order]


def _merged(
    spool: dict[str, Path], starts: list[int], degree: np.ndarray, weighted: bool
) -> Iterator[tuple[int, int, np.ndarray, np.ndarray | None]]:
    """Ranges of destinations, each with its distinct edges. Repeats take their mean weight."""
    every_key, every_weight = (np.asarray(np.load(path, mmap_mode="r")) for path in spool.values())
    cuts = degree.cumsum().searchsorted(np.arange(MERGE, starts[-1], MERGE))
    bounds = np.unique(np.r_[0, cuts, len(degree)])
    places = [
        start + every_key[start:end].searchsorted(bounds << 32) for start, end in pairwise(starts)
    ]
    for i in track(range(len(bounds) - 1), "Sorting edges"):
        pieces = [slice(0), *(slice(run[i], run[i + 1]) for run in places)]
        keys = np.concatenate([every_key[piece] for piece in pieces])
        weights = np.concatenate([every_weight[piece] for piece in pieces]) if weighted else None
        keys, weights = _sorted(keys, weights)
        is_first = np.ones(len(keys), bool)
        is_first[1:] = keys[1:] != keys[:-1]
        if weights is not None:
            group = is_first.cumsum() - 1
            weights = np.bincount(group, weights) / np.bincount(group)
        yield bounds[i], bounds[i + 1], keys[is_first], weights
