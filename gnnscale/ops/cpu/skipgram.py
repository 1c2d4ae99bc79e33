"""node2vec's biased walks and skip-gram updates. One thread, so that the result repeats exactly."""

import math

import numpy as np

from gnnscale.ops.arrays import Ids, Matrix, Offsets
from gnnscale.ops.cpu.hashing import below, hash64
from gnnscale.ops.cpu.jit import inlined, kernel
from gnnscale.ops.cpu.rows import prefetch_row
from gnnscale.ops.cpu.scopes import find
from gnnscale.ops.cpu.simd import STRIP, load, store, total

WIDTH = STRIP
LENGTH = 20
WINDOW = 5
NEGATIVES = 3
TRIES = 32  # after which a step is taken as drawn, so that no p or q can stall a walk


@inlined
def _step(
    indptr: Offsets, indices: Ids, before: int, here: int, p: float, q: float, key: int
) -> int:
    """A neighbour, by rejection: weighted 1/p if it is `before`, 1 if next to that, else 1/q."""
    degree = indptr[here + 1] - indptr[here]
    there = here
    for attempt in range(TRIES if degree else 0):
        there = indices[indptr[here] + below(key, 2 * attempt, degree)]
        if before == here or p == q == 1:
            break
        near = find(indices[indptr[before] : indptr[before + 1]], there) >= 0
        weight = 1 / p if there == before else 1.0 if near else 1 / q
        if below(key, 2 * attempt + 1, 1 << 24) < (1 << 24) * weight / max(1 / p, 1.0, 1 / q):
            break
    return there


@kernel
def train_walks(
    indptr: Offsets,
    indices: Ids,
    roots: Ids,
    p: float,
    q: float,
    key: int,
    rate: float,
    inputs: Matrix,
    outputs: Matrix,
) -> None:
    """One walk from each root. Each node on it learns to tell those near it from random ones."""
    walk = np.empty(LENGTH, np.int64)
    noise = np.empty(LENGTH * NEGATIVES, np.int64)
    for root in roots:
        if indptr[root] == indptr[root + 1]:
            continue
        own_key = hash64(key, root)
        walk[0] = root
        for i in range(len(noise)):  # the source of a random edge: a node, by its degree
            noise[i] = indices[(hash64(own_key, -1 - i) & (2**63 - 1)) % len(indices)]
            prefetch_row(outputs, noise[i])
        for i in range(1, LENGTH):
            walk[i] = _step(
                indptr, indices, walk[max(i - 2, 0)], walk[i - 1], p, q, hash64(own_key, i)
            )
            prefetch_row(inputs, walk[i])
            prefetch_row(outputs, walk[i])
        for i in range(LENGTH):
            first = max(i - WINDOW, 0)
            last = min(i + WINDOW + 1, LENGTH)
            vector = moved = load(inputs, walk[i] * WIDTH, STRIP)
            for j in range(first, last + NEGATIVES):
                is_near = j < last
                if j != i:
                    at = (walk[j] if is_near else noise[i * NEGATIVES + j - last]) * WIDTH
                    other = load(outputs, at, STRIP)
                    chance = 1 / (1 + math.exp(-total(vector * other)))
                    # The few negatives stand for one beside each near node.
                    pull = rate * (
                        1 - chance if is_near else -chance * (last - first - 1) / NEGATIVES
                    )
                    store(outputs, at, other + pull * vector, STRIP)
                    moved += pull * other
            store(inputs, walk[i] * WIDTH, moved, STRIP)
