"""Graph attention, fused: scores, softmax and the weighted sum, with no row copied per edge.

A destination's own row is one more entry after its edges, so the entries of destination v are
numbered from `indptr[v] + v` to `indptr[v + 1] + v`.
"""

import math
from typing import NamedTuple

import numba
import numpy as np
import torch
from numba import prange
from torch import Tensor

from gnnscale.ops.arrays import Ids, Matrix, Stack
from gnnscale.ops.cpu.hashing import below
from gnnscale.ops.cpu.jit import helper, inlined, kernel
from gnnscale.ops.cpu.rows import OWN_AHEAD, RUN, first_lanes, prefetch_row, prefetch_strip
from gnnscale.ops.cpu.sampling import TURN
from gnnscale.ops.cpu.simd import STRIP, element, load, store, total, zeros
from gnnscale.ops.forms import CHANCE_BITS, SLOPE, Attention, Transposed

_ZERO, _ONE, _SLOPE = np.float32(0), np.float32(1), np.float32(SLOPE)


class _Grads(NamedTuple):
    out: Matrix  # given
    score: Matrix  # for each entry and head
    own_score: Matrix  # for each destination and head


@inlined
def _exp(x: float) -> float:
    """exp(x) for x <= 0, to float precision. A call to the C library would spill every register."""
    y = max(x, np.float32(-87)) * np.float32(1 / math.log(2))
    whole = np.floor(y + np.float32(0.5))
    r, series = (y - whole) * np.float32(math.log(2)), _ONE
    for term in (6, 5, 4, 3, 2, 1):
        series = _ONE + series * r * np.float32(1 / term)
    return series * np.int32((np.int32(whole) + 127) << 23).view(np.float32)


@inlined
def _dots(work: Attention, row: int, vectors: Matrix, at: int, out: Matrix, entry: int) -> None:
    """Each head's view of a table row, times that head's vector from `at` on."""
    heads, width = work.source_vector.shape
    for h in range(heads):
        sums, start = zeros(), _start(work, row, h)
        for column in range(0, width, STRIP):
            lanes = first_lanes(width - column)
            sums += load(work.table, start + column, lanes) * load(
                vectors, at + h * width + column, lanes
            )
        out[np.uintp(entry), np.uintp(h)] = total(sums)


@inlined
def _source(work: Attention, v: int, e: int) -> int:
    """The table row of edge e of destination v, or its own row one past its edges."""
    is_edge = e < element(work.indptr, v + 1)
    return element(work.sources, e) if is_edge else element(work.own, v)


@inlined
def _start(work: Attention, row: int, head: int) -> int:
    """Where a head's view of a table row starts. Heads share the row if it is one head wide."""
    stride, width = work.table.shape[1], work.source_vector.shape[1]
    return row * stride + (head * width if stride > width else 0)


@inlined
def _prefetch(work: Attention, ids: Ids, at: int) -> None:
    if at < len(ids):
        prefetch_row(work.table, element(ids, at))


@inlined
def _dropout(work: Attention, entry: int, head: int) -> float:
    certain = 1 << CHANCE_BITS
    if work.keep == certain:
        return _ONE
    survives = below(work.key, entry * len(work.source_vector) + head, certain) < work.keep
    return np.float32(certain / work.keep) if survives else _ZERO


@inlined
def _attend_row(work: Attention, v: int, shares: Matrix, out: Matrix) -> None:
    heads, width = work.source_vector.shape
    start, end = work.indptr[v], work.indptr[v + 1]
    _prefetch(work, work.own, v + OWN_AHEAD)
    for e in range(start, end + 1):
        _prefetch(work, work.sources, e + RUN)
        _dots(work, _source(work, v, e), work.source_vector, 0, shares, e + v)
    _dots(work, work.own[v], work.own_vector, 0, out, v)  # borrows the row until it is written
    for h in range(heads):
        own, top, mass = out[v, h], np.float32(-np.inf), _ZERO
        for e in range(start, end + 1):
            top = max(top, element(shares, (e + v) * heads + h) + own)
        top = max(top, _SLOPE * top)
        for e in range(start, end + 1):
            score = element(shares, (e + v) * heads + h) + own
            share = _exp(max(score, _SLOPE * score) - top)
            if len(work.weight) and e < end:
                share *= element(work.weight, e)
            mass += share
            # The sign remembers which side of the LeakyReLU the score was on.
            shares[np.uintp(e + v), np.uintp(h)] = math.copysign(share, score)
        for e in range(start, end + 1):
            shares[np.uintp(e + v), np.uintp(h)] /= mass
    for h in range(heads):
        for column in range(0, width, STRIP):
            lanes, sums = first_lanes(width - column), zeros()
            for e in range(start, end + 1):
                row = load(work.table, _start(work, _source(work, v, e), h) + column, lanes)
                sums += abs(element(shares, (e + v) * heads + h)) * _dropout(work, e + v, h) * row
            store(out, (v * heads + h) * width + column, sums, lanes)


@helper
def _attend_turn(work: Attention, first: int, shares: Matrix, out: Matrix) -> None:
    for v in range(first, min(first + TURN, len(out))):
        _attend_row(work, v, shares, out)


@kernel
def _attend(work: Attention, shares: Matrix, out: Matrix, threads: int) -> None:
    for thread in prange(threads):
        for first in range(thread * TURN, len(out), threads * TURN):
            _attend_turn(work, first, shares, out)


def attend(work: Attention) -> tuple[Tensor, Tensor]:
    """Each destination's weighted sums, heads side by side, and the shares for the backward pass."""
    heads, width = work.source_vector.shape
    shares = torch.empty(len(work.sources) + len(work.own), heads)
    out = torch.empty(len(work.own), heads * width)
    _attend(work, shares, out, numba.get_num_threads())
    return out, shares


@helper
def _score_grads_row(work: Attention, v: int, shares: Matrix, grads: _Grads, sums: Stack) -> None:
    heads, width = work.source_vector.shape
    start, end = work.indptr[v], work.indptr[v + 1]
    _prefetch(work, work.own, v + OWN_AHEAD)
    for e in range(start, end + 1):
        _prefetch(work, work.sources, e + RUN)
        _dots(work, _source(work, v, e), grads.out, v * heads * width, grads.score, e + v)
    for h in range(heads):
        mean, own = _ZERO, _ZERO
        for e in range(start, end + 1):
            grads.score[e + v, h] *= _dropout(work, e + v, h)
            mean += abs(shares[e + v, h]) * grads.score[e + v, h]
        for e in range(start, end + 1):
            share = shares[e + v, h]
            grads.score[e + v, h] = max(share, -_SLOPE * share) * (grads.score[e + v, h] - mean)
            own += grads.score[e + v, h]
        grads.own_score[v, h] = own
        for column in range(0, width, STRIP):
            lanes, at = first_lanes(width - column), h * width + column
            to_vector, row = load(sums, at, lanes), zeros()
            for e in range(start, end + 1):
                row = load(work.table, _start(work, _source(work, v, e), h) + column, lanes)
                to_vector += grads.score[e + v, h] * row
            store(sums, at, to_vector, lanes)
            at += heads * width  # the last row read was the destination's own
            store(sums, at, load(sums, at, lanes) + own * row, lanes)


@kernel
def _score_grads(work: Attention, shares: Matrix, grads: _Grads, sums: Stack) -> None:
    threads = len(sums) // 2
    for thread in prange(threads):
        for turn in range(thread * TURN, len(work.own), threads * TURN):
            for v in range(turn, min(turn + TURN, len(work.own))):
                _score_grads_row(work, v, shares, grads, sums[2 * thread :])


@helper
def _table_grad_row(
    work: Attention, back: Transposed, u: int, shares: Matrix, grads: _Grads, out: Matrix
) -> None:
    heads, width = work.source_vector.shape
    start, end, own = back.indptr[u], back.indptr[u + 1], back.own[u]
    for h in range(heads):
        to = _start(work, u, h)
        for column in range(0, width, STRIP):
            lanes, to_score = first_lanes(width - column), _ZERO
            sums = load(out, to + column, lanes) if h and out.shape[1] == width else zeros()
            for t in range(start, end + (own >= 0)):
                if t + RUN < len(back.sources):
                    ahead = element(back.sources, t + RUN) * heads + h
                    prefetch_strip(grads.out, ahead * width + column, width - column)
                v = element(back.sources, t) if t < end else own
                entry = v + (element(back.order, t) if t < end else work.indptr[v + 1])
                share = abs(shares[entry, h]) * _dropout(work, entry, h)
                sums += share * load(grads.out, (v * heads + h) * width + column, lanes)
                to_score += grads.score[entry, h]
            sums += to_score * load(work.source_vector, h * width + column, lanes)
            if own >= 0:
                sums += grads.own_score[own, h] * load(work.own_vector, h * width + column, lanes)
            store(out, to + column, sums, lanes)


@kernel
def _table_grad(
    work: Attention, back: Transposed, shares: Matrix, grads: _Grads, out: Matrix, threads: int
) -> None:
    for thread in prange(threads):
        for turn in range(thread * TURN, len(out), threads * TURN):
            for u in range(turn, min(turn + TURN, len(out))):
                _table_grad_row(work, back, u, shares, grads, out)


def attend_backward(
    work: Attention, back: Transposed | None, shares: Tensor, grad: Tensor
) -> tuple[Tensor | None, Tensor, Tensor]:
    """Gradients for the table (if `back` is given), the source vector and the own vector."""
    threads, (heads, width) = numba.get_num_threads(), work.source_vector.shape
    grads = _Grads(grad, torch.empty_like(shares), torch.empty(len(work.own), heads))
    sums = torch.zeros(2 * threads, heads, width)
    _score_grads(work, shares, grads, sums)
    to_table = None
    if back is not None:
        to_table = torch.empty_like(work.table)
        _table_grad(work, back, shares, grads, to_table, threads)
    to_source_vector, to_own_vector = sums.unflatten(0, (threads, 2)).sum(0)
    return to_table, to_source_vector, to_own_vector
