"""GINE's messages, each made in registers and added at once. See `forms.Messages`."""

import numba
import torch
from numba import prange
from torch import Tensor

from gnnscale.ops import buffers
from gnnscale.ops.arrays import Matrix, Stack
from gnnscale.ops.cpu.jit import helper, inlined, kernel
from gnnscale.ops.cpu.rows import ONE, RUN, prefetch_strip
from gnnscale.ops.cpu.sampling import TURN
from gnnscale.ops.cpu.simd import STRIP, element, keep, load, positive, store, zeros
from gnnscale.ops.forms import Messages, Transposed


@inlined
def _weight(work: Messages, e: int) -> float:
    return element(work.weight, e) if len(work.weight) else ONE


@inlined
def _message(work: Messages, u: int, e: int, column: int) -> float:
    """A strip of it, before the ReLU. Most of a row of category flags is zero."""
    width = work.table.shape[1]
    features = work.edge_table.shape[1]
    lanes = width - column
    first = element(work.edge_rows, e) * features
    sums = load(work.table, u * width + column, lanes)
    sums += load(work.edge_map, features * width + column, lanes)
    for f in range(features):
        value = element(work.edge_table, first + f)
        if value != 0:
            sums += value * load(work.edge_map, f * width + column, lanes)
    return sums


@helper
def _sum_turn(work: Messages, first: int, out: Matrix) -> None:
    width = out.shape[1]
    for v in range(first, min(first + TURN, len(out))):
        for column in range(0, width, STRIP):
            lanes = width - column
            sums = load(work.table, element(work.own, v) * width + column, lanes)
            for e in range(element(work.indptr, v), element(work.indptr, v + 1)):
                later = element(work.sources, min(e + RUN, len(work.sources) - 1))
                prefetch_strip(work.table, later * width + column, lanes)
                message = _message(work, element(work.sources, e), e, column)
                sums += _weight(work, e) * keep(message, positive(message))
            store(out, v * width + column, sums, lanes)


@kernel
def _sum(work: Messages, out: Matrix, threads: int) -> None:
    for thread in prange(threads):
        for first in range(thread * TURN, len(out), threads * TURN):
            _sum_turn(work, first, out)


def sum_messages(work: Messages) -> Tensor:
    out = buffers.empty(len(work.own), work.table.shape[1])
    _sum(work, out, numba.get_num_threads())
    return out


@inlined
def _add_to_map(work: Messages, e: int, column: int, grad: float, to_map: Matrix) -> None:
    width = to_map.shape[1]
    features = work.edge_table.shape[1]
    first = element(work.edge_rows, e) * features
    for f in range(features):
        value = element(work.edge_table, first + f)
        if value != 0:
            at = f * width + column
            store(to_map, at, load(to_map, at, STRIP) + value * grad, STRIP)


@helper
def _backward_turn(
    work: Messages, back: Transposed, first: int, grad: Matrix, to_table: Matrix, to_map: Matrix
) -> None:
    width = grad.shape[1]
    to_bias = (len(to_map) - 1) * to_map.shape[1]
    for u in range(first, min(first + TURN, len(to_table))):
        own = element(back.own, u)
        for column in range(0, width, STRIP):
            lanes = width - column
            sums = zeros()
            for t in range(element(back.indptr, u), element(back.indptr, u + 1)):
                e = element(back.order, t)
                row = _weight(work, e) * load(
                    grad, element(back.sources, t) * width + column, lanes
                )
                row = keep(row, positive(_message(work, u, e, column)))
                _add_to_map(work, e, column, row, to_map)
                sums += row
            store(to_map, to_bias + column, load(to_map, to_bias + column, STRIP) + sums, STRIP)
            if own >= 0:
                sums += load(grad, own * width + column, lanes)
            store(to_table, u * width + column, sums, lanes)


@kernel
def _backward(
    work: Messages, back: Transposed, grad: Matrix, to_table: Matrix, to_maps: Stack
) -> None:
    threads = len(to_maps)
    for thread in prange(threads):
        for first in range(thread * TURN, len(to_table), threads * TURN):
            _backward_turn(work, back, first, grad, to_table, to_maps[thread])


def sum_messages_backward(work: Messages, back: Transposed, grad: Tensor) -> tuple[Tensor, Tensor]:
    rows, width = work.edge_map.shape
    to_table = buffers.empty(*work.table.shape)
    to_maps = torch.zeros(numba.get_num_threads(), rows, -(-width // STRIP) * STRIP)
    _backward(work, back, grad, to_table, to_maps)
    return to_table, to_maps.sum(0)[:, :width]
