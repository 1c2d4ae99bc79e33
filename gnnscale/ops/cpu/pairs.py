"""Kernels about pairs of nodes: their edges, their surroundings and their ranks."""

from typing import Any

import numpy as np
from numba import prange

from gnnscale.ops.arrays import Floats, IdMatrix, Ids, Matrix, Offsets, ReadBytes, Stack
from gnnscale.ops.cpu.jit import helper, inlined, kernel, signed


@inlined
def _first_not_below(values: Ids, low: int, high: int, wanted: int) -> int:
    while low < high:
        middle = (low + high) >> 1
        if values[middle] < wanted:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def find(indptr: Offsets, indices: Ids, rows: Ids, columns: Ids, out: Offsets) -> None:
    for i in prange(len(out)):
        end = indptr[rows[i] + 1]
        at = _first_not_below(indices, indptr[rows[i]], end, columns[i])
        out[i] = at if at < end and indices[at] == columns[i] else -1


@kernel
def mark_hidden(
    indptr: Offsets,
    sources: Ids,
    ids: Ids,
    relation: ReadBytes,
    rows: Ids,
    spans: IdMatrix,
    hidden: Offsets,
    out: Offsets,
    counts: Offsets,
) -> None:
    """For each of a block's `rows`, `hidden[span]` are its hidden edges as `relation << 32 | id`.

    `out` gets their places among the block's edges, or -1 for those that it does not have;
    and `counts` how many each row has, one place on.
    """
    for i in prange(len(rows)):
        first = spans[i, 0]
        last = spans[i, 1]
        done = spans[i, 2]
        out[done : done + last - first] = -1
        for e in range(indptr[rows[i]], indptr[rows[i] + 1]):
            key: Any = np.int64(ids[sources[e]] if len(ids) else sources[e])
            if len(relation):
                key |= np.int64(relation[e]) << 32
            at = _first_not_below(hidden, first, last, key)
            if at < last and hidden[at] == key:
                out[done + at - first] = e
                counts[rows[i] + 1] += 1


@kernel
def copy_others(dropped: Offsets, values: Ids, out: Ids) -> None:
    """All but those at the ascending places."""
    for i in prange(len(dropped) + 1):
        gap = signed(i)
        start = dropped[gap - 1] + 1 if gap else 0
        end = dropped[gap] if gap < len(dropped) else len(values)
        for e in range(start, end):
            out[e - gap] = values[e]


@kernel
def rescale(
    before: Offsets, old: Floats, indptr: Offsets, weight: Floats, rows: Ids, shares: Floats
) -> None:
    """Make each of these rows' weights add up to that share of what the old ones did."""
    for i in prange(len(rows)):
        row = rows[i]
        wanted = left = np.float32(0)
        for e in range(before[row], before[row + 1]):
            wanted += old[e] * shares[i]
        for e in range(indptr[row], indptr[row + 1]):
            left += weight[e]
        for e in range(indptr[row], indptr[row + 1] if left > 0 else 0):
            weight[e] *= wanted / left


@kernel
def overlaps(indptr: Offsets, indices: Ids, pairs: IdMatrix, out: Matrix) -> None:
    """Each pair's common neighbours, counted as 1 and as 1 over their degree."""
    for i in prange(len(pairs)):
        few = pairs[i, 0]
        many = pairs[i, 1]
        if indptr[few + 1] - indptr[few] > indptr[many + 1] - indptr[many]:
            few, many = many, few
        at = indptr[many]
        end = indptr[many + 1]
        for e in range(indptr[few], indptr[few + 1]):
            w = indices[e]
            at = _first_not_below(indices, at, end, w)
            if at < end and indices[at] == w:
                out[i, 0] += 1
                out[i, 1] += np.float32(1) / np.float32(indptr[w + 1] - indptr[w])


@kernel
def overlap_rows(indptr: Offsets, indices: Ids, sources: Ids, first: int, out: Stack) -> None:
    """Likewise, for each source with each of the nodes from `first` on."""
    for i in prange(len(sources)):
        for e in range(indptr[sources[i]], indptr[sources[i] + 1]):
            w = indices[e]
            share = np.float32(1) / np.float32(indptr[w + 1] - indptr[w])
            for f in range(indptr[w], indptr[w + 1]):
                column = indices[f] - first
                if 0 <= column < out.shape[2]:
                    out[0, i, column] += 1
                    out[1, i, column] += share


@helper
def _search(
    indptr: Offsets, indices: Ids, start: int, other: int, hops: int, levels: Ids, queue: Ids
) -> tuple[int, int]:
    """Breadth first, but not along an edge to `other`. Returns how many nodes and edges it met.

    The nodes are in `queue`, and `levels` has 1 more than their distance.
    """
    queue[0] = start
    levels[start] = 1
    done = edges = 0
    count = 1
    while done < count and levels[queue[done]] <= hops:
        u = queue[done]
        for e in range(indptr[u], indptr[u + 1]):
            v = indices[e]
            if done or v != other:
                edges += 1
                if not levels[v]:
                    levels[v] = levels[u] + 1
                    queue[count] = v
                    count += 1
        done += 1
    return count, edges


@inlined
def _closeness(level: int, hops: int) -> float:
    return (hops + 2 - level) / (hops + 1) if level else 0.0


@kernel
def balls(
    indptr: Offsets,
    indices: Ids,
    pairs: IdMatrix,
    hops: int,
    levels: IdMatrix,
    queues: IdMatrix,
    out: Matrix,
) -> None:
    """A search from each end, which meet if the ends are within twice `hops`."""
    threads = len(levels) // 2
    for thread in prange(threads):
        here, there = levels[2 * thread], levels[2 * thread + 1]
        near, far = queues[2 * thread], queues[2 * thread + 1]
        for i in range(thread, len(pairs), threads):
            u, v = pairs[i, 0], pairs[i, 1]
            near_count, out[i, 1] = _search(indptr, indices, u, v, hops, here, near)
            far_count, out[i, 2] = _search(indptr, indices, v, u, hops, there, far)
            for w in far[:far_count]:
                if here[w]:
                    out[i, 0] = max(out[i, 0], _closeness(here[w] + there[w] - 1, 2 * hops))
                there[w] = 0
            for w in near[:near_count]:
                here[w] = 0


@kernel
def closeness_rows(
    indptr: Offsets,
    indices: Ids,
    sources: Ids,
    first: int,
    hops: int,
    levels: IdMatrix,
    queues: IdMatrix,
    out: Matrix,
) -> None:
    for thread in prange(len(levels)):
        level, queue = levels[thread], queues[thread]
        for i in range(thread, len(sources), len(levels)):
            count, _ = _search(indptr, indices, sources[i], -1, hops, level, queue)
            for place in range(count):
                v = queue[place]
                if 0 <= v - first < out.shape[1]:
                    out[i, v - first] = _closeness(level[v], hops)
                level[v] = 0


@helper
def _twice_ahead(scores: Matrix, row: int, score: float) -> int:
    """An equal score counts as half a higher one."""
    above = np.int32(0)
    level = np.int32(0)
    values = scores[row]
    for column in range(len(values)):
        above = np.int32(above + (values[column] > score))
        level = np.int32(level + (values[column] >= score))
    return int(np.int64(above) + level)


@kernel
def rank(scores: Matrix, queries: IdMatrix, indptr: Offsets, siblings: Ids, out: Matrix) -> None:
    """Each query is one of its row's `siblings`. It is ranked without the others, then with."""
    for i in prange(len(queries)):
        row = queries[i, 0]
        score = scores[row, queries[i, 1]]
        ahead = _twice_ahead(scores, row, score)
        out[i, 1] = (ahead + 1) / 2
        for e in range(indptr[row], indptr[row + 1]):
            ahead -= (scores[row, siblings[e]] > score) + (scores[row, siblings[e]] >= score)
        out[i, 0] = ahead / 2 + 1
