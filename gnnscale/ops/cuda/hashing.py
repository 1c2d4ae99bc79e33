"""The CPU's hashes, bit for bit, so that a seed draws the same on both."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from gnnscale.ops.cuda.launch import launch
from gnnscale.ops.keys import Key

BLOCK = 1024


@triton.jit
def hash64(key, counter):
    z = key.to(tl.uint64) + counter.to(tl.int64).to(tl.uint64) * 0x9E3779B97F4A7C15
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    return (z ^ (z >> 31)).to(tl.int64)


@triton.jit
def _hashes(keys, counters, out, count, BLOCK: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = at < count
    tl.store(
        out + at, hash64(tl.load(keys + at, inside, 0), tl.load(counters + at, inside, 0)), inside
    )


def hashes(keys: Tensor, counters: Tensor) -> Tensor:
    keys, counters = (part.contiguous() for part in torch.broadcast_tensors(keys, counters.long()))
    out = torch.empty_like(keys)
    launch(
        _hashes, (triton.cdiv(out.numel(), BLOCK),), keys, counters, out, out.numel(), BLOCK=BLOCK
    )
    return out


def below(keys: Tensor, counters: Tensor, bounds: Tensor | int) -> Tensor:
    return (hashes(keys, counters) >> 32 & 0xFFFFFFFF) * bounds >> 32


@triton.jit
def _hashes32(key, ids, out, count, BLOCK: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    word = tl.load(key)
    node = tl.load(ids + at, at < count, 0)
    z = (node.to(tl.uint32) ^ word.to(tl.uint32)) * 0x9E3779B1 + (word >> 32).to(tl.uint32)
    z = (z ^ (z >> 16)) * 0x85EBCA6B
    z = (z ^ (z >> 13)) * 0xC2B2AE35
    tl.store(out + at, (z ^ (z >> 16)).to(tl.int64), at < count)


def hashes32(key: Key, ids: Tensor) -> Tensor:
    out = torch.empty_like(ids, dtype=torch.int64)
    launch(_hashes32, (triton.cdiv(len(ids), BLOCK),), key.word, ids, out, len(ids), BLOCK=BLOCK)
    return out


def uniform(key: Key, ids: Tensor) -> Tensor:
    return (hashes32(key, ids) >> 8).float() * 2**-24


def integers(key: Key, count: int) -> Tensor:
    return hashes(key.word, torch.arange(count, device=key.state.device)) & (2**63 - 1)
