"""Graphs and subgraphs as examples, on disk."""

from pathlib import Path

import numpy as np

from gnnscale.core.dataset import Examples
from gnnscale.core.graph import Graph
from gnnscale.errors import UserError
from gnnscale.store.adjacency import edges_of
from gnnscale.store.arrays import map_array
from gnnscale.store.source import RawGraph, Sets

FILES = "member_indptr.npy", "members.npy"


def write_sets(folder: Path, raw: RawGraph, sets: Sets, graph: Graph) -> bool:
    """Return whether they are a collection of graphs."""
    np.save(folder / FILES[0], sets.indptr.astype(np.int64, copy=False))
    np.save(folder / FILES[1], sets.nodes.astype(np.int32, copy=False))
    owner = np.full(graph.nodes, -1, np.int32)
    owner[sets.nodes] = np.arange(len(sets.indptr) - 1, dtype=np.int32).repeat(np.diff(sets.indptr))
    if np.count_nonzero(owner >= 0) < len(sets.nodes):
        return False
    for chunk in edges_of(graph):
        is_between = owner[chunk.sources] != owner[chunk.destinations]
        if is_between.any() and sets.must_be_apart:
            ends = sorted(end[is_between.argmax()] for end in chunk[:2])
            named = [_described(raw, sets, node, owner[node]) for node in ends]
            raise UserError(
                f"{raw.origin}: an edge joins {' and '.join(named)}. Correct it; or for subgraphs "
                "of one graph, list their nodes in dataset.members."
            )
        if is_between.any():
            return False
    return True


def _described(raw: RawGraph, sets: Sets, node: int, owner: int) -> str:
    name = node if raw.ids is None else raw.ids[node]
    if owner < 0:
        return f"node {name} (of no graph)"
    return f"node {name} of graph {owner if sets.ids is None else sets.ids[owner]}"


def read_sets(folder: Path) -> Examples:
    return Examples(map_array(folder / FILES[1]), indptr=map_array(folder / FILES[0]))
