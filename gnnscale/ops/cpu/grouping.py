"""Label propagation with a cap on sizes, for partitioning. Only graphs that need it load it."""

import numpy as np

from gnnscale.core.graph import Graph
from gnnscale.ops.arrays import Ids, Offsets
from gnnscale.ops.cpu.hashing import hash32
from gnnscale.ops.cpu.jit import kernel
from gnnscale.ops.cpu.simd import element, prefetch
from gnnscale.runtime.console import track

VOTERS = 64  # a node listens to at most this many of its neighbours in a round
ROUNDS = 8


@kernel
def _round(indptr: Offsets, indices: Ids, labels: Ids, sizes: Ids, cap: int, key: int) -> None:
    """Each node in turn takes the commonest label among its neighbours that has room."""
    votes = np.zeros(len(sizes), np.uint8)
    for v in range(len(labels)):
        step = -(-(indptr[v + 1] - indptr[v]) // VOTERS) or 1
        voters = range(indptr[v] + key % step, indptr[v + 1], step)
        for e in voters:
            prefetch(labels, element(indices, min(e + VOTERS, len(indices) - 1)))
            votes[np.uint32(element(labels, element(indices, e)))] += 1
        best = labels[v]
        top = np.int64(votes[labels[v]]) << 32
        for e in voters:
            label = element(labels, element(indices, e))
            # The hash breaks ties.
            rank = np.int64(element(votes, label)) << 32 | np.int64(hash32(key, label))
            votes[np.uint32(label)] = 0
            if rank > top and rank >> 32 and (label == labels[v] or sizes[label] < cap):
                best = label
                top = rank
        sizes[labels[v]] -= 1
        sizes[best] += 1
        labels[v] = best


def move_nodes(graph: Graph, labels: np.ndarray, cap: int, rounds: int = ROUNDS // 2) -> np.ndarray:
    """Move nodes to the label of most of their neighbours, filling none past `cap`."""
    sizes = np.bincount(labels).astype(np.int32)
    for key in track(range(rounds), "Grouping nodes"):
        _round(graph.indptr, graph.indices, labels, sizes, cap, key)
    return labels


def group_nodes(graph: Graph, cap: int) -> np.ndarray:
    """Each node's group, numbered from 0.

    Groups that stay tiny, as isolated nodes do, are pooled.
    """
    labels = move_nodes(graph, np.arange(graph.nodes, dtype=np.int32), cap, ROUNDS)
    sizes = np.bincount(labels)
    large = sizes > cap // 4
    pool = max(cap // 4, 1)
    numbers = np.where(large, large.cumsum() - 1, large.sum() + (sizes * ~large).cumsum() // pool)
    return numbers.astype(np.int32)[labels]
