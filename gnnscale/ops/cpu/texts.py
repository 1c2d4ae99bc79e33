"""Kernels that hash texts and number them. Only reading a graph's tables loads them."""

import numpy as np

from gnnscale.ops.arrays import Bits, Ids, ReadBytes, ReadIds
from gnnscale.ops.cpu.hashing import hash64
from gnnscale.ops.cpu.jit import kernel
from gnnscale.ops.cpu.simd import element, prefetch

AHEAD = 16
LOW = 0xFFFFFFFF


@kernel
def _fingerprints(starts: ReadIds, content: ReadBytes, out: Bits) -> None:
    for i in range(len(out)):
        start = element(starts, i)
        end = element(starts, i + 1)
        one = end - start
        other = start - end
        for at in range(start, end, 8):
            word = 0
            for byte in range(at, min(at + 8, end)):
                word = word << 8 | element(content, byte)
            one = hash64(one ^ word, 1)
            other = hash64(other, word)
        out[i, 0] = one
        out[i, 1] = other & ~LOW


def fingerprints(starts: np.ndarray, content: np.ndarray) -> np.ndarray:
    """Two words for each text; the second's low half is clear, for a number to go in."""
    out = np.empty((len(starts) - 1, 2), np.int64)
    _fingerprints(starts, content, out)
    return out


@kernel
def _look_up(slots: Bits, prints: Bits, count: int, out: Ids) -> None:
    last = len(slots) - 1
    for i in range(len(out)):
        prefetch(slots, 2 * (prints[min(i + AHEAD, len(out) - 1), 0] & last))
        at = prints[i, 0] & last
        while slots[at, 1] & LOW and (
            slots[at, 0] != prints[i, 0] or slots[at, 1] & ~LOW != prints[i, 1]
        ):
            at = (at + 1) & last
        if count >= 0 and not slots[at, 1] & LOW:
            count += 1
            slots[at, 0] = prints[i, 0]
            slots[at, 1] = prints[i, 1] | count
        out[i] = (slots[at, 1] & LOW) - 1


def look_up(slots: np.ndarray, prints: np.ndarray, count: int) -> np.ndarray:
    """Each text's number in an open-addressed table.

    New ones get numbers from `count` on, or -1 if that is -1.
    """
    out = np.empty(len(prints), np.int32)
    _look_up(slots, prints, count, out)
    return out
