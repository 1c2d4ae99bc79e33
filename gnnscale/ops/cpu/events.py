"""Kernels for a graph whose rows are in order of time."""

from typing import NamedTuple

import numpy as np
from numba import prange

from gnnscale.ops.arrays import Floats, Ids, Matrix, Offsets, Times
from gnnscale.ops.cpu.hashing import below, hash64
from gnnscale.ops.cpu.jit import helper, inlined, kernel, signed


class Events(NamedTuple):
    indptr: Offsets
    indices: Ids
    time: Times
    period: Times  # one number


class Taken(NamedTuple):
    indptr: Offsets  # of each row that was asked for
    sources: Ids
    positions: Offsets
    age: Floats


@inlined
def _count_before(events: Events, row: int, time: float) -> int:
    low = events.indptr[row]
    high = events.indptr[row + 1]
    while low < high:
        middle = low + high >> 1
        if events.time[middle] < time:
            low = middle + 1
        else:
            high = middle
    return low - events.indptr[row]


@kernel
def count_before(events: Events, rows: Ids, time: Times, out: Offsets) -> None:
    for i in prange(len(rows)):
        out[i] = _count_before(events, rows[i], time[i])


@helper
def _take_row(
    events: Events, row: int, time: float, earlier: int, spread: bool, key: int, i: int, out: Taken
) -> None:
    first = out.indptr[i]
    count = out.indptr[i + 1] - first
    for j in range(count):
        offset = earlier - count + j
        if spread:
            within = below(hash64(key, i), j, earlier) if key else earlier // 2
            offset = (j * earlier + within) // count
        position = events.indptr[row] + offset
        out.positions[first + j] = position
        out.sources[first + j] = events.indices[position]
        out.age[first + j] = (time - events.time[position]) / events.period[0]


@kernel
def take(
    events: Events, rows: Ids, time: Times, earlier: Offsets, spread: bool, key: int, out: Taken
) -> None:
    """The latest of each row's `earlier` edges; or one from each of even runs of them.

    Without a key, that is the middle one.
    """
    for i in prange(len(rows)):
        _take_row(events, rows[i], time[i], earlier[i], spread, key, signed(i), out)


@kernel
def ages_back(events: Events, rows: Ids, time: Times, steps: Ids, out: Matrix) -> None:
    """Each row's count of earlier edges, and then the age of those so many steps back."""
    for i in prange(len(rows)):
        count = _count_before(events, rows[i], time[i])
        out[0, i] = count
        for j in range(len(steps)):
            out[j + 1, i] = np.inf
            if count >= steps[j]:
                then = events.time[events.indptr[rows[i]] + count - steps[j]]
                out[j + 1, i] = (time[i] - then) / events.period[0]


@kernel
def claim(cursor: Offsets, rows: Ids, out: Offsets) -> None:
    """The next free place in each row, in turn."""
    for i in range(len(rows)):
        out[i] = cursor[rows[i]]
        cursor[rows[i]] += 1
