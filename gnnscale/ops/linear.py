"""Differentiable linear operations: aggregation, dense products, and the two fused.

A weight is (parts, in, out). Only a bit for each output is kept for the backward pass, so a
layer's output is freed as soon as the next layer is done with it.
"""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from gnnscale.core.batch import Block
from gnnscale.core.sparse import SparseRows
from gnnscale.core.table import Table
from gnnscale.ops.activation import IDENTITY, Activation
from gnnscale.ops.backends import backend, cpu_backend, fusing_backend
from gnnscale.ops.edges import arange
from gnnscale.ops.forms import Mixing
from gnnscale.ops.mixing import Reduce, aggregation, backwards
from gnnscale.ops.precision import current_precision
from gnnscale.ops.staging import put, take_rows


class _Transform(torch.autograd.Function):
    """activation(mixing(table) @ weight + bias), where weight and bias are optional."""

    @staticmethod
    def forward(
        ctx: Any,
        table: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        mixing: Mixing,
        block: Block | None,
        activation: Activation,
    ) -> Tensor:
        ctx.mixing = mixing
        ctx.block = block
        ctx.bias = bias
        ctx.scale = activation.scale
        ctx.dtype = table.dtype
        ctx.precision = current_precision()
        ctx.groups = 1 if weight is None or mixing.write_halves else len(weight)
        ctx.is_first_layer = weight is not None and ctx.groups == 1 and not table.requires_grad
        out, mask, _, rows, _ = backend(table).transform(
            mixing,
            table,
            activation.finish(bias, table),
            ctx.precision,
            weight=None if weight is None else weight.reshape(ctx.groups, -1, weight.shape[2]),
            groups=ctx.groups,
            keep_mask=activation.masks and any(ctx.needs_input_grad),
            dtype=activation.dtype,
            out=activation.out,
        )
        if rows is not None and not ctx.needs_input_grad[0]:  # all that the weight's gradient needs
            table = rows
            ctx.mixing = Mixing.identity(rows)
        ctx.save_for_backward(None if weight is None else table, weight, mask)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        table, weight, mask = ctx.saved_tensors
        wants_table, _, wants_bias = ctx.needs_input_grad[:3]
        grad = grad.contiguous()
        kernels = backend(grad)
        mixing = ctx.mixing
        scale = ctx.scale
        to_table = to_weight = to_bias = grad_sums = None
        no_finish = IDENTITY.finish(None, grad)
        if wants_table and weight is None:
            back = _scaled(_transposed(mixing, ctx.block), scale)
            to_table = kernels.transform(
                back, grad, no_finish, ctx.precision, table_mask=mask, dtype=ctx.dtype
            ).out
        elif wants_table:
            # One gather, of the gradient along the reversed edges, serves both products.
            to_table, _, sums, *_ = kernels.transform(
                backwards(mixing, ctx.block),
                grad,
                no_finish,
                ctx.precision,
                weight=_times(weight, scale).mT.reshape(ctx.groups, -1, weight.shape[1]),
                table_mask=mask,
                operand=table,
                groups=ctx.groups,
                dtype=ctx.dtype,
            )
            to_weight = _times(sums, scale).reshape(weight.mT.shape).mT
        elif weight is not None:
            # On a CPU, gathering the rows again is cheaper than having kept them.
            _, _, sums, _, grad_sums = kernels.transform(
                mixing,
                table,
                None,
                ctx.precision,
                operand=grad,
                operand_mask=mask,
                groups=ctx.groups,
            )
            to_weight = _times(sums, scale).reshape(weight.shape)
        if wants_bias:
            to_bias = _times(
                kernels.column_sums(grad, mask) if grad_sums is None else grad_sums, scale
            )
        return to_table, to_weight, to_bias, None, None, None


class _MixFirstLayer(torch.autograd.Function):
    """mixing(rows), for rows of a `_Transform` that wants only its weight's and bias's gradients.

    It gives those directly, so the rows' own gradient, a step's largest array, is never made.
    """

    @staticmethod
    def forward(
        ctx: Any,
        weight: Tensor,
        bias: Tensor | None,
        rows: Tensor,
        maker: Any,
        mixing: Mixing,
        block: Block,
    ) -> Tensor:
        table, _, mask = maker.saved_tensors
        ctx.save_for_backward(table, mask)
        ctx.state = maker, mixing, block, weight.shape
        return transform(rows, None, None, mixing, block, Activation(dtype=rows.dtype))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        maker, mixing, block, shape = ctx.state
        table, mask = ctx.saved_tensors
        back = _transposed(mixing, block)
        made = cpu_backend().correlate_mixed(
            maker.mixing, table, back, grad.contiguous(), mask, maker.precision
        )
        to_bias = made.operand_sums * maker.scale if ctx.needs_input_grad[1] else None
        return made.sums.reshape(shape) * maker.scale, to_bias, None, None, None, None


def mix(table: Tensor, mixing: Mixing, block: Block) -> Tensor:
    """mixing(table), with as many bits as the table."""
    maker: Any = table.grad_fn
    if getattr(maker, "is_first_layer", False) and fusing_backend(table):
        weight = maker.saved_tensors[1]
        return _MixFirstLayer.apply(weight, maker.bias, table.detach(), maker, mixing, block)
    return transform(table, None, None, mixing, block, Activation(dtype=table.dtype))


class _SparseProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, table: SparseRows, rows: Tensor) -> Tensor:
        ctx.operands = table, rows
        return cpu_backend().multiply_entries(table, rows, weight)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        table, rows = ctx.operands
        return cpu_backend().correlate_entries(table, rows, grad.contiguous()), None, None


def _times(values: Tensor, factor: float) -> Tensor:
    return values if factor == 1 else values * factor


def _transposed(mixing: Mixing, block: Block | None) -> Mixing:
    back = backwards(mixing, block)
    return back._replace(read_halves=mixing.write_halves, write_halves=mixing.read_halves)


def _scaled(mixing: Mixing, factor: float) -> Mixing:
    if factor == 1:
        return mixing
    row_scale, own_scale = (
        scale * factor if len(scale) else scale.new_full((mixing.rows,), factor)
        for scale in (mixing.row_scale, mixing.own_scale)
    )
    return mixing._replace(row_scale=row_scale, own_scale=own_scale)


def transform(
    table: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mixing: Mixing,
    block: Block | None,
    activation: Activation,
) -> Tensor:
    return _Transform.apply(table.contiguous(), weight, bias, mixing, block, activation)


def linear(
    table: Table,
    weight: Tensor | None,
    bias: Tensor | None = None,
    activation: Activation = IDENTITY,
    rows: Tensor | None = None,
) -> Tensor:
    """activation(table[rows] @ weight + bias).

    With several parts, each maps its share of columns.
    """
    if isinstance(table, SparseRows):
        assert weight is not None
        rows = arange(len(table), weight) if rows is None else rows
        product = _SparseProduct.apply(weight.squeeze(0).contiguous(), table, rows)
        return (
            activate(product, activation)
            if bias is None
            else linear(product, None, bias, activation)
        )
    assert isinstance(table, Tensor)
    if rows is not None and table.requires_grad:
        table = table.index_select(0, rows)
        rows = None
    mixing = Mixing.identity(table) if rows is None else Mixing.picking(rows)
    return transform(table, weight, bias, mixing, None, activation)


def linear_into(
    out: Tensor, table: Table, weight: Tensor | None, bias: Tensor | None = None, relu: bool = False
) -> None:
    """`linear` with no gradient, and no copy where a kernel can write to `out`."""
    put(linear(table, weight, bias, Activation(relu, out=out)), out)


def activate(table: Tensor, activation: Activation, rows: Tensor | None = None) -> Tensor:
    """activation(table[rows])."""
    if rows is None and not activation.masks and table.dtype == activation.dtype:
        return table
    return linear(table, None, None, activation, rows)


def drop_features(table: Table, dropout: Activation, rows: Tensor | None) -> Table:
    """dropout(table[rows]), in the table's own form."""
    if isinstance(table, Tensor):
        return activate(table, replace(dropout, dtype=table.dtype), rows)
    table = table if rows is None else take_rows(table, rows)
    assert isinstance(table, SparseRows)
    if not dropout.masks:
        return table
    return table.with_values(cpu_backend().drop_entries(table, dropout.finish(None, table.values)))


def aggregate(block: Block, table: Tensor, reduce: Reduce, with_own: bool = False) -> Tensor:
    """Each destination's aggregate, after its own row if `with_own`. No edges give zero."""
    return transform(table, None, None, aggregation(block, reduce, with_own), block, IDENTITY)


def sum_rows(table: Tensor, indptr: Tensor, rows: Tensor, weight: Tensor | None = None) -> Tensor:
    """The sum of each list of the table's rows."""
    return aggregate(block_of_lists(table, indptr, rows, weight), table, "gin")


def block_of_lists(
    table: Tensor, indptr: Tensor, rows: Tensor, weight: Tensor | None = None
) -> Block:
    """Its destinations are no rows of the table."""
    return Block(indptr, rows, rows[:0], table.new_zeros(1).expand(len(table)), weight=weight)
