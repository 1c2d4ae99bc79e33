"""The CPU's hashes, bit for bit, so that a seed draws the same on both."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from gnnscale.ops.cuda.launch import kernel, launch_over, places
from gnnscale.ops.keys import Key


@triton.jit
def hash64(key, counter):
    z = key.to(tl.uint64) + counter.to(tl.int64).to(tl.uint64) * 0x9E3779B97F4A7C15
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    return (z ^ (z >> 31)).to(tl.int64)


@triton.jit
def below(key, counter, bound):
    return (hash64(key, counter).to(tl.uint64) >> 32).to(tl.int64) * bound >> 32


@kernel()
def _hashes32(count, key, ids, out, BLOCK: tl.constexpr):
    at, live = places(count, BLOCK)
    word = tl.load(key)
    node = tl.load(ids + at, live, 0)
    z = (node.to(tl.uint32) ^ word.to(tl.uint32)) * 0x9E3779B1 + (word >> 32).to(tl.uint32)
    z = (z ^ (z >> 16)) * 0x85EBCA6B
    z = (z ^ (z >> 13)) * 0xC2B2AE35
    tl.store(out + at, (z ^ (z >> 16)).to(tl.int64), live)


def hashes32(key: Key, ids: Tensor) -> Tensor:
    out = torch.empty_like(ids, dtype=torch.int64)
    launch_over(len(ids), _hashes32, key.word, ids, out)
    return out


def uniform(key: Key, ids: Tensor) -> Tensor:
    return (hashes32(key, ids) >> 8).float() * 2**-24


@kernel()
def _integers(count, key, out, BLOCK: tl.constexpr):
    at, live = places(count, BLOCK)
    tl.store(out + at, hash64(tl.load(key), at) & 0x7FFFFFFFFFFFFFFF, live)


def integers(key: Key, count: int) -> Tensor:
    out = key.state.new_empty(count)
    launch_over(count, _integers, key.word, out)
    return out
