"""Graph attention, fused: scores, softmax and the weighted sum, with no row copied per edge.

A destination's own row is one more entry after its edges, so the entries of destination v are
numbered from `indptr[v] + v` to `indptr[v + 1] + v`.
"""

import math
from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from numba import prange
from torch import Tensor

from gnnscale.ops import buffers
from gnnscale.ops.arrays import Ids, Matrix, Stack
from gnnscale.ops.cpu.hashing import below, hash64
from gnnscale.ops.cpu.jit import helper, inlined, kernel
from gnnscale.ops.cpu.rows import OWN_AHEAD, RUN, prefetch_row, prefetch_strip
from gnnscale.ops.cpu.sampling import TURN
from gnnscale.ops.cpu.simd import STRIP, element, load, prefetch, store, total, zeros
from gnnscale.ops.forms import CHANCE_BITS, SLOPE, Attention, Transposed

# A bare float or a signed index would cost a conversion or a test in the inner loops.
_single: Any = np.float32
_unsigned: Any = np.uintp
_ZERO = _single(0)
_ONE = _single(1)
_SLOPE = _single(SLOPE)


class _Grads(NamedTuple):
    out: Matrix  # given
    score: Matrix  # for each entry and head
    own_score: Matrix  # for each destination and head
    queries: Matrix
    bias: Matrix


@inlined
def _exp(x: float) -> float:
    """exp(x) for x <= 0, to float precision. A call to the C library would spill every register."""
    y = max(x, _single(-87)) * _single(1 / math.log(2))
    whole = np.floor(y + _single(0.5))
    r = (y - whole) * _single(math.log(2))
    series = _ONE
    for term in (6, 5, 4, 3, 2, 1):
        series = _ONE + series * r * _single(1 / term)
    return series * np.int32((np.int32(whole) + 127) << 23).view(np.float32)


@inlined
def _dots(
    work: Attention, row: int, column: int, vectors: Matrix, at: int, out: Matrix, entry: int
) -> None:
    """Each head's view of a table row from `column` on, times that head's vector from `at` on."""
    heads, width = work.source_vector.shape
    for h in range(heads):
        sums = zeros()
        start = _start(work, row, h) + column
        for j in range(0, width, STRIP):
            lanes = width - j
            sums += load(work.table, start + j, lanes) * load(vectors, at + h * width + j, lanes)
        out[_unsigned(entry), _unsigned(h)] = total(sums)


@inlined
def _source(work: Attention, v: int, e: int) -> int:
    """The table row of edge e of destination v, or its own row one past its edges."""
    is_edge = e < element(work.indptr, v + 1)
    return element(work.sources, e) if is_edge else element(work.own, v)


@inlined
def _bias_row(work: Attention, v: int, e: int) -> int:
    return e if e < element(work.indptr, v + 1) else len(work.sources) + v


@inlined
def _start(work: Attention, row: int, head: int) -> int:
    """Where a head's view of a table row starts. Heads share the row if it is one head wide."""
    stride = work.table.shape[1]
    width = work.source_vector.shape[1]
    return row * stride + (head * width if stride > width else 0)


@inlined
def _entries(work: Attention, v: int) -> range:
    """The edges of v, and one more for itself unless there are queries."""
    return range(element(work.indptr, v), element(work.indptr, v + 1) + (not work.queries.shape[1]))


@inlined
def _slope(work: Attention) -> float:
    return _ONE if work.queries.shape[1] else _SLOPE


@inlined
def _prefetch(work: Attention, ids: Ids, at: int) -> None:
    if at < len(ids):
        prefetch_row(work.table, element(ids, at))


@inlined
def _dropout(work: Attention, v: int, entry: int, head: int) -> float:
    certain = 1 << CHANCE_BITS
    if work.keep == certain:
        return _ONE
    counter = (entry - v - work.indptr[v]) * len(work.source_vector) + head
    survives = below(hash64(work.key[0], work.ids[v]), counter, certain) < work.keep
    return _single(certain / work.keep) if survives else _ZERO


@inlined
def _softmax(work: Attention, v: int, h: int, own: float, shares: Matrix) -> None:
    """Turn one head's scores into shares, each signed by its side of the LeakyReLU."""
    heads = shares.shape[1]
    top = _single(-np.inf)
    mass = _ZERO
    for e in _entries(work, v):
        top = max(top, element(shares, (e + v) * heads + h) + own)
    top = max(top, _slope(work) * top)
    for e in _entries(work, v):
        score = element(shares, (e + v) * heads + h) + own
        share = _exp(max(score, _slope(work) * score) - top)
        if len(work.weight) and e < work.indptr[v + 1]:
            share *= element(work.weight, e)
        mass += share
        shares[_unsigned(e + v), _unsigned(h)] = math.copysign(share, score)
    for e in _entries(work, v):
        shares[_unsigned(e + v), _unsigned(h)] /= mass


@helper
def _attend_turn(work: Attention, first: int, shares: Matrix, out: Matrix) -> None:
    (heads, width) = work.source_vector.shape
    values = work.queries.shape[1]
    vectors = work.queries if values else work.source_vector
    for v in range(first, min(first + TURN, len(out))):
        for e in _entries(work, v):
            _prefetch(work, work.sources, e + RUN)
            _dots(work, _source(work, v, e), 0, vectors, v * values, shares, e + v)
            for h in range(work.bias.shape[1]):
                shares[e + v, h] += work.bias[_bias_row(work, v, e), h]
        if not values:
            _prefetch(work, work.own, v + OWN_AHEAD)
            _dots(work, work.own[v], 0, work.own_vector, 0, out, v)  # borrows the row for a moment
        for h in range(heads):
            _softmax(work, v, h, _ZERO if values else out[v, h], shares)
        for h in range(heads):
            for j in range(0, width, STRIP):
                lanes = width - j
                sums = zeros()
                for e in _entries(work, v):
                    row = load(work.table, _start(work, _source(work, v, e), h) + values + j, lanes)
                    sums += (
                        abs(element(shares, (e + v) * heads + h))
                        * _dropout(work, v, e + v, h)
                        * row
                    )
                store(out, (v * heads + h) * width + j, sums, lanes)


@kernel
def _attend(work: Attention, shares: Matrix, out: Matrix, threads: int) -> None:
    for thread in prange(threads):
        for first in range(thread * TURN, len(out), threads * TURN):
            _attend_turn(work, first, shares, out)


def attend(work: Attention) -> tuple[Tensor, Tensor]:
    heads, width = work.source_vector.shape
    shares = buffers.empty(len(work.sources) + len(work.own), heads)
    out = buffers.empty(len(work.own), heads * width)
    _attend(work, shares, out, numba.get_num_threads())
    return out, shares


@inlined
def _softmax_backward(
    work: Attention, v: int, head: int, shares: Matrix, to_score: Matrix
) -> float:
    """Turn one head's gradients for the shares into those for the scores, and return their sum."""
    mean = _ZERO
    own = _ZERO
    h = _unsigned(head)
    for e in _entries(work, v):
        to_score[_unsigned(e + v), h] *= _dropout(work, v, e + v, head)
        mean += abs(shares[_unsigned(e + v), h]) * to_score[_unsigned(e + v), h]
    for e in _entries(work, v):
        share = shares[_unsigned(e + v), h]
        grad = max(share, -_slope(work) * share) * (to_score[_unsigned(e + v), h] - mean)
        to_score[_unsigned(e + v), h] = grad
        own += grad
    return own


@helper
def _score_grads_turn(
    work: Attention, first: int, shares: Matrix, grads: _Grads, sums: Stack
) -> None:
    (heads, width) = work.source_vector.shape
    values = work.queries.shape[1]
    for v in range(first, min(first + TURN, len(work.own))):
        if not values:
            _prefetch(work, work.own, v + OWN_AHEAD)
        for e in _entries(work, v):
            _prefetch(work, work.sources, e + RUN)
            _dots(
                work, _source(work, v, e), values, grads.out, v * heads * width, grads.score, e + v
            )
        for h in range(heads):
            own = grads.own_score[v, h] = _softmax_backward(work, v, h, shares, grads.score)
            if work.bias.size:
                for e in _entries(work, v):
                    grads.bias[_bias_row(work, v, e), h] = grads.score[e + v, h]
            for j in range(0, width, STRIP):
                lanes = width - j
                at = h * width + j
                to_vector = zeros()
                row = zeros()
                for e in _entries(work, v):
                    row = load(work.table, _start(work, _source(work, v, e), h) + j, lanes)
                    to_vector += element(grads.score, (e + v) * heads + h) * row
                if values:
                    store(grads.queries, v * values + at, to_vector, lanes)
                    continue
                store(sums, at, load(sums, at, lanes) + to_vector, lanes)
                at += heads * width  # the last row read was the destination's own
                store(sums, at, load(sums, at, lanes) + own * row, lanes)


@kernel
def _score_grads(work: Attention, shares: Matrix, grads: _Grads, sums: Stack) -> None:
    threads = len(sums) // 2
    for thread in prange(threads):
        for first in range(thread * TURN, len(work.own), threads * TURN):
            _score_grads_turn(work, first, shares, grads, sums[2 * thread :])


@helper
def _table_grad_turn(
    work: Attention, back: Transposed, first: int, shares: Matrix, grads: _Grads, out: Matrix
) -> None:
    (heads, width) = work.source_vector.shape
    values = work.queries.shape[1]
    shared = heads > 1 and out.shape[1] == width
    for u in range(first, min(first + TURN, len(out))):
        start = back.indptr[u]
        end = back.indptr[u + 1]
        own = -1 if values else back.own[u]
        for t in range(start + RUN // 2, min(end + RUN // 2, len(back.sources))):
            prefetch(shares, (element(back.order, t) + element(back.sources, t)) * heads)
            prefetch(grads.score, (element(back.order, t) + element(back.sources, t)) * heads)
        for j in range(0, width, STRIP):
            lanes = width - j
            sums = zeros()
            for h in range(heads):
                to = _start(work, u, h) + j
                to_score = _ZERO
                to_key = zeros()
                sums = sums if shared else zeros()
                for t in range(start, end + (own >= 0)):
                    ahead = (
                        element(back.sources, min(t + RUN // 2, len(back.sources) - 1))
                        if t < end
                        else own
                    )
                    prefetch_strip(grads.out, (ahead * heads + h) * width + j, width - j)
                    v = element(back.sources, t) if t < end else own
                    entry = v + (element(back.order, t) if t < end else work.indptr[v + 1])
                    at = (v * heads + h) * width + j
                    score = element(grads.score, entry * heads + h)
                    share = abs(element(shares, entry * heads + h)) * _dropout(work, v, entry, h)
                    sums += share * load(grads.out, at, lanes)
                    to_score += score
                    if values:
                        to_key += score * load(work.queries, at, lanes)
                if values:
                    store(out, to, to_key, lanes)
                else:
                    sums += to_score * load(work.source_vector, h * width + j, lanes)
                if own >= 0:
                    sums += grads.own_score[own, h] * load(work.own_vector, h * width + j, lanes)
                if not shared or h == heads - 1:
                    store(out, to + values, sums, lanes)


@kernel
def _table_grad(
    work: Attention, back: Transposed, shares: Matrix, grads: _Grads, out: Matrix, threads: int
) -> None:
    for thread in prange(threads):
        for first in range(thread * TURN, len(out), threads * TURN):
            _table_grad_turn(work, back, first, shares, grads, out)


def attend_backward(
    work: Attention, back: Transposed | None, shares: Tensor, grad: Tensor
) -> tuple[Tensor | None, Tensor, Tensor, Tensor]:
    threads = numba.get_num_threads()
    (heads, width) = work.source_vector.shape
    to_own_score = torch.empty(len(work.own), heads)
    to_queries, to_bias = torch.empty_like(work.queries), torch.empty_like(work.bias)
    grads = _Grads(grad, buffers.empty(*shares.shape), to_own_score, to_queries, to_bias)
    sums = torch.zeros(2 * threads, heads, width)
    to_table = None
    _score_grads(work, shares, grads, sums)
    if back is not None:
        to_table = buffers.empty(*work.table.shape)
        _table_grad(work, back, shares, grads, to_table, threads)
    return to_table, sums.unflatten(0, (threads, 2)).sum(0), to_queries, to_bias
