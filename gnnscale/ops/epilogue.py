"""What follows a hidden layer: a norm, ReLU, a residual link, and the next layer's dropout."""

from dataclasses import replace
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from gnnscale.ops import buffers
from gnnscale.ops.activation import Activation
from gnnscale.ops.arrays import nothing
from gnnscale.ops.backends import cpu_backend, fusing_backend
from gnnscale.ops.edges import arange, places_of
from gnnscale.ops.forms import NORM_EPSILON, Epilogue, EpilogueTrace
from gnnscale.ops.linear import activate


class Norm(NamedTuple):
    """Each row is standardised by its own moments, or each column by those given."""

    weight: Tensor
    bias: Tensor
    moments: tuple[Tensor, Tensor] | None = None  # means and variances
    are_own: bool = False  # whether they are the `column_moments` of all the rows


def column_moments(rows: Tensor, real: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Means and variances. Those of only the `real` rows pass on a gradient themselves."""
    if real is not None:
        mean = rows.where(real.unsqueeze(1), 0).sum(0) / real.sum()
        return mean, (rows - mean).where(real.unsqueeze(1), 0).square().sum(0) / real.sum()
    if kernels := fusing_backend(rows):
        return kernels.column_moments(rows.detach().contiguous())
    variance, mean = torch.var_mean(rows.detach(), 0, correction=0)
    return mean, variance


def epilogue(
    rows: Tensor,
    norm: Norm | None,
    activation: Activation,
    residual: Tensor | None = None,
    carry: Tensor | None = None,
    in_place: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """`dropout(residual + relu(norm(rows)))`, and its rows `carry` as they were before dropout.

    `in_place` promises that nothing else reads `rows`, or the gradient of the result.
    """
    is_bare = norm is None and residual is None and carry is None
    moments_learn = bool(norm and norm.moments and norm.moments[0].requires_grad)
    if fusing_backend(rows) and not is_bare and not moments_learn:
        rows = rows if in_place else _copy(rows)
        affine = (norm.weight, norm.bias) if norm else (None, None)
        slots = _slots(carry, len(rows))
        settings = _Settings(norm, activation, in_place, torch.is_grad_enabled())
        count = 0 if carry is None else len(carry)
        out, carried = _Fused.apply(rows, *affine, residual, slots, count, settings)
        if carry is None:
            return out, None
        places = slots[carry]  # a row that is carried twice was written once
        return out, carried if places.equal(arange(count, carry)) else carried[places]
    rows = _normalised(rows, norm) if norm else rows
    if residual is None and carry is None:
        return activate(rows, activation), None
    rows = activate(rows, Activation(activation.relu))
    rows = rows if residual is None else rows + residual
    carried = None if carry is None else rows.index_select(0, carry)
    return activate(rows, replace(activation, relu=False)), carried


def _slots(carry: Tensor | None, rows: int) -> Tensor:
    return nothing(torch.int32) if carry is None else places_of(carry, rows)


def _normalised(rows: Tensor, norm: Norm) -> Tensor:
    if norm.moments is None:
        return F.layer_norm(rows, rows.shape[1:], norm.weight, norm.bias, NORM_EPSILON)
    if norm.are_own:
        return F.batch_norm(rows, None, None, norm.weight, norm.bias, True, eps=NORM_EPSILON)
    mean, variance = norm.moments
    return torch.addcmul(norm.bias, rows - mean, (variance + NORM_EPSILON).rsqrt() * norm.weight)


def _copy(rows: Tensor) -> Tensor:
    return rows.clone(memory_format=torch.contiguous_format)


class _Settings(NamedTuple):
    norm: Norm | None
    activation: Activation
    in_place: bool
    is_traced: bool


class _Fused(torch.autograd.Function):
    """It keeps two bits and a 16-bit number for each element, where torch keeps three floats."""

    @staticmethod
    def forward(
        ctx: Any,
        rows: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        residual: Tensor | None,
        slots: Tensor,
        carried_rows: int,
        settings: _Settings,
    ) -> tuple[Tensor, Tensor]:
        norm, activation, in_place, is_traced = settings
        none = nothing(torch.float32)
        mean, variance = norm.moments if norm and norm.moments else (none, none)
        are_own = bool(norm and norm.are_own)
        carried = buffers.empty(carried_rows, rows.shape[1])
        work = Epilogue(
            none if weight is None else weight.detach(),
            mean if are_own else mean.clone(),  # a running mean changes in place
            (variance + NORM_EPSILON).rsqrt(),
            are_own,
            nothing(torch.float32, 2) if residual is None else residual.contiguous(),
            slots,
        )
        finish = activation.finish(bias, rows)
        trace = cpu_backend().epilogue(work, finish, rows, carried, is_traced)
        ctx.work = work._replace(residual=nothing(torch.float32, 2))
        ctx.scale = activation.scale
        ctx.in_place = in_place
        ctx.save_for_backward(*trace)
        ctx.mark_dirty(rows)
        return rows, carried

    @staticmethod
    def backward(ctx: Any, grad: Tensor, to_carried: Tensor) -> tuple[Tensor | None, ...]:
        grad = grad.contiguous() if ctx.in_place else _copy(grad)
        wants_residual = ctx.needs_input_grad[3]
        to_residual = buffers.empty(len(grad) * wants_residual, grad.shape[1])
        trace = EpilogueTrace(*ctx.saved_tensors)
        sums = cpu_backend().epilogue_backward(
            ctx.work, trace, grad, to_carried.contiguous(), to_residual, ctx.scale
        )
        to_affine = sums.unbind() if len(ctx.work.weight) else (None, None)
        return grad, *to_affine, to_residual if wants_residual else None, None, None, None
