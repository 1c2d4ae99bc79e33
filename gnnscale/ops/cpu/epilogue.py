"""What follows a layer, in one pass over its rows and in their place. See `forms.Epilogue`."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numba import prange
from torch import Tensor

from gnnscale.ops import buffers
from gnnscale.ops.arrays import Matrix, Stack
from gnnscale.ops.cpu.hashing import survivors
from gnnscale.ops.cpu.jit import helper, inlined, kernel, signed
from gnnscale.ops.cpu.rows import ONE, live_lanes, prefetch_row, row_key
from gnnscale.ops.cpu.simd import STRIP, element, keep, largest, load, positive, store, total, zeros
from gnnscale.ops.forms import CHANCE_BITS, NORM_EPSILON, Epilogue, EpilogueTrace, Finish

PART = 128  # rows whose sums are added in single precision
AHEAD = 2  # rows
_single: Any = np.float32


@inlined
def _first(count: int) -> int:
    """The mask of the first `count` lanes."""
    return -1 if count >= STRIP else (1 << count) - 1


@inlined
def _standardise(work: Epilogue, rows: Matrix, v: int) -> tuple[float, float]:
    """Leave row v centred. Return the factor that standardises it, and its largest size."""
    width = rows.shape[1]
    mean = size = _single(0)
    sums = zeros()
    if not len(work.mean):
        for column in range(0, width, STRIP):
            sums += load(rows, v * width + column, width - column)
        mean = total(sums) / _single(width)
        sums = zeros()
    for column in range(0, width, STRIP):
        lanes = width - column
        row = load(rows, v * width + column, lanes)
        if len(work.mean):
            row = (row - load(work.mean, column, lanes)) * load(work.scales, column, lanes)
        else:
            row = keep(-mean + row, _first(lanes))
        store(rows, v * width + column, row, lanes)
        sums += row * row
        size = max(size, largest(row))
    if len(work.mean):
        return ONE, size
    return ONE / np.sqrt(total(sums) / _single(width) + _single(NORM_EPSILON)), size


@inlined
def _forward_row(
    work: Epilogue, finish: Finish, rows: Matrix, v: int, carried: Matrix, trace: EpilogueTrace
) -> None:
    width = rows.shape[1]
    certain = 1 << CHANCE_BITS
    key = row_key(finish, v)
    slot = element(work.slots, v) if len(work.slots) else -1
    factor, size = _standardise(work, rows, v) if len(work.weight) else (ONE, ONE)
    steps = _single(32767) / max(size, _single(1e-30))
    if trace.standard.size:
        trace.factors[v, 0] = factor
        trace.factors[v, 1] = factor / steps
    for column in range(0, width, STRIP):
        lanes = width - column
        at = v * width + column
        row = load(rows, at, lanes)
        if trace.standard.size:
            store(trace.standard, at, steps * row, lanes)
        if len(work.weight):
            row = factor * row * load(work.weight, column, lanes) + load(finish.bias, column, lanes)
        active = positive(row) if finish.relu else -1
        row = keep(row, active)
        if work.residual.size:
            row += load(work.residual, at, lanes)
        if slot >= 0:
            store(carried, slot * width + column, row, lanes)
        survived = survivors(key, column // STRIP, finish.keep) if finish.keep < certain else -1
        store(rows, at, keep(certain / finish.keep * row, survived), lanes)
        if trace.active.size:
            trace.active[v, column // STRIP] = active
            trace.survived[v, column // STRIP] = survived


@helper
def _forward_part(
    work: Epilogue, finish: Finish, rows: Matrix, part: int, carried: Matrix, trace: EpilogueTrace
) -> None:
    for v in range(part * PART, min((part + 1) * PART, len(rows))):
        prefetch_row(rows, v + AHEAD)
        _forward_row(work, finish, rows, v, carried, trace)


@kernel
def _forward(
    work: Epilogue, finish: Finish, rows: Matrix, carried: Matrix, trace: EpilogueTrace
) -> None:
    for part in prange(-(-len(rows) // PART)):
        _forward_part(work, finish, rows, signed(part), carried, trace)


def epilogue(
    work: Epilogue, finish: Finish, rows: Tensor, carried: Tensor, is_traced: bool
) -> EpilogueTrace:
    count, width = rows.shape
    traced = count * is_traced
    normalised = traced if len(work.weight) else 0
    active, survived = torch.empty(2, traced, -(-width // STRIP), dtype=torch.int64)
    trace = EpilogueTrace(
        active,
        survived,
        buffers.empty(normalised, width, torch.int16),
        torch.empty(normalised, 2),
    )
    _forward(work, finish, rows, carried, trace)
    return trace


class _Grads(NamedTuple):
    rows: Matrix  # given for the output, and turned into that for the input
    carried: Matrix
    residual: Matrix
    scale: float  # of what survived dropout


@inlined
def _backward_row(
    work: Epilogue, trace: EpilogueTrace, grads: _Grads, v: int, sums: Matrix
) -> None:
    """As far as the standardised rows, and for a layer norm all the way."""
    width = grads.rows.shape[1]
    slot = element(work.slots, v) if len(work.slots) else -1
    unit = trace.factors[v, 1] if len(work.weight) else ONE
    shifts = slopes = zeros()
    for column in range(0, width, STRIP):
        lanes = width - column
        at = v * width + column
        grad = keep(
            grads.scale * load(grads.rows, at, lanes), live_lanes(trace.survived, v, column)
        )
        if slot >= 0:
            grad += load(grads.carried, slot * width + column, lanes)
        if grads.residual.size:
            store(grads.residual, at, grad, lanes)
        grad = keep(grad, live_lanes(trace.active, v, column))
        if len(work.weight):
            standard = unit * load(trace.standard, at, lanes)
            to = sums.shape[1] + column
            store(sums, column, load(sums, column, STRIP) + grad * standard, STRIP)
            store(sums, to, load(sums, to, STRIP) + grad, STRIP)
            grad = grad * load(work.weight, column, lanes)
            shifts += grad
            slopes += grad * standard
        store(grads.rows, at, grad, lanes)
    if len(work.weight) and not len(work.mean):
        shift = total(shifts) / _single(width)
        slope = unit * total(slopes) / _single(width)
        for column in range(0, width, STRIP):
            lanes = width - column
            at = v * width + column
            grad = -shift + load(grads.rows, at, lanes) - slope * load(trace.standard, at, lanes)
            store(grads.rows, at, trace.factors[v, 0] * grad, lanes)


@helper
def _backward_part(
    work: Epilogue, trace: EpilogueTrace, grads: _Grads, part: int, sums: Matrix
) -> None:
    for v in range(part * PART, min((part + 1) * PART, len(grads.rows))):
        prefetch_row(grads.rows, v + AHEAD)
        _backward_row(work, trace, grads, v, sums)


@helper
def _through_columns(
    work: Epilogue, trace: EpilogueTrace, part: int, sums: Matrix, grad: Matrix
) -> None:
    """The rest of the way, for a norm of columns."""
    width = grad.shape[1]
    share = _single(work.are_own / len(grad))
    for v in range(part * PART, min((part + 1) * PART, len(grad))):
        for column in range(0, width, STRIP):
            lanes = width - column
            at = v * width + column
            standard = trace.factors[v, 1] * load(trace.standard, at, lanes)
            usual = standard * load(sums, column, lanes) + load(sums, width + column, lanes)
            row = load(grad, at, lanes) - share * usual * load(work.weight, column, lanes)
            store(grad, at, row * load(work.scales, column, lanes), lanes)


@helper
def _add_parts(parts: Stack, sums: Matrix) -> None:
    for kind in range(2):
        for column in range(sums.shape[1]):
            whole = 0.0
            for part in range(len(parts)):
                whole += parts[part, kind, column]
            sums[kind, column] = whole


@kernel
def _backward(
    work: Epilogue, trace: EpilogueTrace, grads: _Grads, parts: Stack, sums: Matrix
) -> None:
    for part in prange(len(parts)):
        _backward_part(work, trace, grads, signed(part), parts[part])
    _add_parts(parts, sums)
    if len(work.mean):
        for part in prange(len(parts)):
            _through_columns(work, trace, signed(part), sums, grads.rows)


def epilogue_backward(
    work: Epilogue,
    trace: EpilogueTrace,
    grad: Tensor,
    to_carried: Tensor,
    to_residual: Tensor,
    scale: float,
) -> Tensor:
    sums = torch.empty(2, len(work.weight))
    grads = _Grads(grad, to_carried, to_residual, _single(scale))
    _backward(work, trace, grads, _parts(grad), sums)
    return sums


@helper
def _sum_part(rows: Matrix, part: int, out: Matrix) -> None:
    """Of each row less the part's first, so that a large mean does not swamp the spread."""
    width = rows.shape[1]
    first = part * PART
    for column in range(0, width, STRIP):
        lanes = width - column
        origin = load(rows, first * width + column, lanes)
        sums = squares = zeros()
        for v in range(first, min(first + PART, len(rows))):
            row = load(rows, v * width + column, lanes) - origin
            sums += row
            squares += row * row
        store(out, column, sums, STRIP)
        store(out, out.shape[1] + column, squares, STRIP)


@helper
def _join_parts(rows: Matrix, sums: Stack, out: Matrix) -> None:
    """Each part's mean and spread go into the running ones (Chan et al., 1979)."""
    for column in range(rows.shape[1]):
        mean = spread = 0.0
        for part in range(len(sums)):
            done = part * PART
            count = min(PART, len(rows) - done)
            shift = np.float64(sums[part, 0, column]) / count
            step = rows[done, column] + shift - mean
            mean += step * count / (done + count)
            spread += sums[part, 1, column] - shift * shift * count
            spread += step * step * done * count / (done + count)
        out[0, column] = mean
        out[1, column] = max(spread, 0.0) / len(rows)


@kernel
def _moments(rows: Matrix, parts: Stack, out: Matrix) -> None:
    for part in prange(len(parts)):
        _sum_part(rows, signed(part), parts[part])
    _join_parts(rows, parts, out)


def column_moments(rows: Tensor) -> tuple[Tensor, Tensor]:
    moments = np.empty((2, rows.shape[1]), np.float32)
    _moments(rows, _parts(rows), moments)
    return torch.from_numpy(moments[0]), torch.from_numpy(moments[1])


def _parts(rows: Tensor) -> np.ndarray:
    """Two rows of sums for each part, in whole strips."""
    count, width = rows.shape
    return np.zeros((-(-count // PART), 2, -(-width // STRIP) * STRIP), np.float32)
