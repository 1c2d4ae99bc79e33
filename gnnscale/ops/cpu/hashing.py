"""Random numbers as hashes of a key and a counter."""

import numpy as np

from gnnscale.ops.cpu.jit import inlined
from gnnscale.ops.forms import CHANCE_BITS


@inlined
def hash64(key: int, counter: int) -> int:
    """The SplitMix64 generator's output number `counter` from the state `key`."""
    z = np.uint64(key) + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(z ^ (z >> np.uint64(31)))  # type: ignore[return-value]


@inlined
def hash32(key: int, node: int) -> np.uint32:
    """A cheaper hash with MurmurHash3's constants, for loops over every edge: it vectorises."""
    z = np.uint32(np.uint32(node ^ key) * np.uint32(0x9E3779B1) + np.uint32(key >> 32))
    z = np.uint32((z ^ (z >> np.uint32(16))) * np.uint32(0x85EBCA6B))
    z = np.uint32((z ^ (z >> np.uint32(13))) * np.uint32(0xC2B2AE35))
    return np.uint32(z ^ (z >> np.uint32(16)))


@inlined
def below(key: int, counter: int, bound: int) -> int:
    """A whole number from 0 to `bound - 1`, for a bound under 2 ** 31."""
    return ((hash64(key, counter) >> 32) & 0xFFFFFFFF) * bound >> 32


@inlined
def survivors(key: int, strip: int, keep: int) -> int:
    """64 bits, each set with chance `keep / 2 ** CHANCE_BITS`.

    ORing a random word in takes a chance p to (p + 1) / 2 and ANDing one takes it to p / 2, so
    the binary digits of `keep` build it, the lowest first. A rate of one half costs one hash.
    """
    bits = 0
    for digit in range(CHANCE_BITS):
        if keep & ((2 << digit) - 1):
            word = hash64(key, strip * CHANCE_BITS + digit)
            bits = bits | word if keep >> digit & 1 else bits & word
    return bits
