"""Turn a stream of edges into CSR files, with an external sort whose memory follows the nodes."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gnnscale import ops
from gnnscale.core.graph import Graph
from gnnscale.core.schema import Types
from gnnscale.errors import UserError
from gnnscale.runtime.console import bar, track
from gnnscale.runtime.threads import map_ahead
from gnnscale.store.arrays import array_writer, map_array
from gnnscale.store.source import CHUNK, EdgeChunk
from gnnscale.store.spool import Spool

MERGE = 2 * CHUNK  # edges merged at a time
SORTERS = 2  # threads; writing what they make takes a third
MOST_ROWS = 2**31 - 2
MOST_RELATIONS = 255

Sorted = tuple[np.ndarray, np.ndarray | None]  # edges as keys, and any weights


def check_edges(
    origin: str, chunks: Iterable[EdgeChunk], sources: int, destinations: int
) -> Iterator[EdgeChunk]:
    """The chunks, once their ends are known to be below those counts and their weights usable."""
    before = 0
    for chunk in chunks:
        for ends, nodes in ((chunk.sources, sources), (chunk.destinations, destinations)):
            if len(ends) and (ends.min() < 0 or ends.max() >= nodes):
                at = int(np.argmax((ends < 0) | (ends >= nodes)))
                raise UserError(
                    f"{origin}: edge {before + at + 1} names node {ends[at]}, but the nodes are "
                    f"numbered 0 to {nodes - 1}. Correct the edge, or add the node."
                )
        if (
            chunk.weights is not None
            and not (usable := (chunk.weights >= 0) & (chunk.weights < 1e30)).all()
        ):
            at = int(usable.argmin())
            raise UserError(
                f"{origin}: edge {before + at + 1} has the weight {chunk.weights[at]}. Weights "
                "must be finite numbers, 0 or more."
            )
        before += len(chunk.sources)
        yield chunk


def check_size(nodes: int, relations: int) -> None:
    if nodes * relations > MOST_ROWS or relations > MOST_RELATIONS:
        raise UserError(
            f"A graph may have at most {MOST_RELATIONS} relations, and {MOST_ROWS:,} nodes times "
            "relations."
        )


def write_adjacency(
    folder: Path,
    edges: Iterable[EdgeChunk],
    nodes: int,
    relations: int = 1,
    both_ways: bool = False,
) -> str:
    """Write the CSR, with a row for each node and relation, and say what was merged or dropped.

    An edge is one number, row first, so that sorting the numbers makes the CSR.
    """
    check_size(nodes, relations)
    rows = nodes * relations
    sampled_rows = [np.empty(0, np.int64)]  # enough to tell where to cut the merge
    stride = max(1, MERGE // 2**13)
    starts = [0]
    given = 0
    keys = Spool(np.int64)
    weights = Spool(np.float32)

    def run_of(chunk: EdgeChunk) -> tuple[int, Sorted]:
        return len(chunk.sources), _sorted(*_keys(chunk, relations, both_ways))

    with bar("Reading edges") as shown:
        for count, (run, run_weights) in map_ahead(run_of, edges, SORTERS):
            if run_weights is not None:  # an earlier relation may have had none
                weights.append(np.broadcast_to(np.float32(1), keys.size - weights.size))
                weights.append(run_weights)
            keys.append(run)
            sampled_rows.append(run[::stride] >> 32)
            starts.append(keys.size)
            given += count
            shown.update(0, f"{given:,}")
    if weights.size:
        weights.append(np.broadcast_to(np.float32(1), keys.size - weights.size))
    cuts = np.sort(np.concatenate(sampled_rows))[:: MERGE // stride]
    bounds = np.unique(np.r_[0, cuts, np.arange(0, rows, MERGE), rows])
    with ExitStack() as stack:

        def writer(name: str, dtype: type) -> Callable[[Any], None]:
            return stack.enter_context(array_writer(folder / f"{name}.npy", dtype))

        add_indptr = writer("indptr", np.int64)
        add_indices = writer("indices", np.int32)
        stored = 0
        add_weights = writer("weight", np.float32) if weights.size else None
        add_relations = writer("relation", np.uint8) if relations > 1 else None
        add_indptr([0])
        for (first, last), (run, run_weights) in zip(
            pairwise(bounds), _merged(keys, weights, starts, bounds), strict=True
        ):
            add_indptr(stored + np.bincount((run >> 32) - first, minlength=last - first).cumsum())
            add_indices(run.astype(np.int32))
            if add_weights:
                add_weights(run_weights)
            if add_relations:
                add_relations((run >> 32) % relations)
            stored += len(run)
    ways = 1 + both_ways
    dropped = given - keys.size // ways
    repeats = (keys.size - stored) // ways
    loops = "self-loops and edges of weight 0" if weights.size else "self-loops"
    return f"{given:,} edges read: {dropped:,} {loops} dropped, {repeats:,} repeats merged"


def read_adjacency(folder: Path, symmetric: bool, types: Types | None = None) -> Graph:
    indptr = map_array(folder / "indptr.npy")
    indices = map_array(folder / "indices.npy")
    weight = map_array(folder / "weight.npy") if (folder / "weight.npy").exists() else None
    if types is None:
        return Graph(indptr, indices, symmetric, weight)
    count = len(types.relations)
    relation = (
        map_array(folder / "relation.npy")
        if count > 1
        else torch.zeros_like(indices, dtype=torch.uint8)
    )
    return Graph(indptr[::count].contiguous(), indices, symmetric, weight, relation, types, indptr)


def edges_of(graph: Graph) -> Iterator[EdgeChunk]:
    for nodes in ops.split(graph, ops.arange(graph.nodes, graph.indices), CHUNK, 1, 1):
        edges = ops.in_edges(graph, nodes)
        yield EdgeChunk(
            edges.sources.numpy(),
            ops.per_edge(edges, nodes).numpy(),
            None if edges.weight is None else edges.weight.numpy(),
            np.zeros(len(edges.sources), np.uint8)
            if edges.relation is None
            else edges.relation.numpy(),
        )


def _keys(chunk: EdgeChunk, relations: int, both_ways: bool) -> Sorted:
    proper = chunk.sources != chunk.destinations
    if chunk.weights is not None:
        proper &= chunk.weights.astype(np.float32) > 0
    kept = slice(None) if proper.all() else proper
    sources, destinations = chunk.sources[kept], chunk.destinations[kept]
    relation = chunk.relation[kept] if isinstance(chunk.relation, np.ndarray) else chunk.relation
    weights = None if chunk.weights is None else chunk.weights[kept].astype(np.float32)
    keys = np.empty((1 + both_ways, len(sources)), np.int64)
    ways = (destinations, sources), (sources, destinations)
    for way, (rows, columns) in zip(keys, ways, strict=False):
        way[:] = rows
        if relations > 1:
            way *= relations
            way += relation
        way <<= 32
        np.bitwise_or(way, columns, out=way, dtype=np.int64, casting="unsafe")
    return keys.ravel(), None if weights is None else np.tile(weights, len(keys))


def _sorted(keys: np.ndarray, weights: np.ndarray | None) -> Sorted:
    if weights is None:
        keys.sort()
        return keys, None
    order = keys.argsort()
    return keys[order], weights[order]


def _merged(keys: Spool, weights: Spool, starts: list[int], bounds: np.ndarray) -> Iterator[Sorted]:
    """The distinct edges of each range of rows, from all the sorted runs.

    Repeats take their mean weight.
    """
    every_key = keys.array()
    every_weight = weights.array()
    places = [
        start + every_key[start:end].searchsorted(bounds << 32) for start, end in pairwise(starts)
    ]

    def merge(i: int) -> Sorted:
        pieces = [slice(0), *(slice(run[i], run[i + 1]) for run in places)]
        run = np.concatenate([every_key[piece] for piece in pieces])
        run, run_weights = _sorted(
            run, np.concatenate([every_weight[piece] for piece in pieces]) if weights.size else None
        )
        is_first = np.ones(len(run), bool)
        is_first[1:] = run[1:] != run[:-1]
        if run_weights is not None:
            group = is_first.cumsum() - 1
            run_weights = np.bincount(group, run_weights) / np.bincount(group)
        return run[is_first], run_weights

    return map_ahead(merge, track(range(len(bounds) - 1), "Sorting edges"), SORTERS)
