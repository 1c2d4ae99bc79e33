"""Differentiable aggregations that are not linear: attention, GINE's messages and the maximum."""

from typing import Any

import torch
from torch import Tensor

from gnnscale.core.batch import Block
from gnnscale.ops.activation import key_word, survival
from gnnscale.ops.backends import backend
from gnnscale.ops.edges import arange
from gnnscale.ops.forms import Attention, Messages
from gnnscale.ops.keys import Key
from gnnscale.ops.linear import sum_rows
from gnnscale.ops.mixing import transposed

LEFT_OUT = -1e4  # as a score; infinity would make NaN of a row that has no other


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        table: Tensor,
        vectors: Tensor,
        queries: Tensor,
        bias: Tensor,
        block: Block,
        dropout: float,
        key: Key | None,
    ) -> Tensor:
        keep = survival(dropout, key)
        weight = table.new_empty(0) if block.weight is None else block.weight
        ctx.block = block
        ctx.edges = (block.indptr, block.sources, weight, block.own)
        ctx.draws = keep, key_word(key, keep, table), block.destination_ids
        out, shares = backend(table).attend(
            Attention._make((*ctx.edges, table, *vectors, queries, bias, *ctx.draws))
        )
        ctx.save_for_backward(table, vectors, queries, bias, shares)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        table, vectors, queries, bias, shares = ctx.saved_tensors
        work = Attention._make((*ctx.edges, table, *vectors, queries, bias, *ctx.draws))
        back = transposed(ctx.block, with_order=True) if ctx.needs_input_grad[0] else None
        return (
            *backend(grad).attend_backward(work, back, shares, grad.contiguous()),
            None,
            None,
            None,
        )


def attend(
    block: Block,
    table: Tensor,
    vectors: Tensor,
    dropout: float = 0.0,
    key: Key | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """GAT's attention: each head's weighted sum over the neighbours and the destination itself.

    `vectors` is (2, heads, width), for the source and the destination. The table has `width`
    columns for each head, or `width` that all heads share. The heads' sums come side by side.
    `bias` is added to the scores of each edge, and then of each destination itself.
    """
    nothing = table.new_empty(0, 0)
    bias = nothing if bias is None else bias
    return _Attend.apply(
        table.contiguous(), vectors.contiguous(), nothing, bias, block, dropout, key
    )


def attend_to_queries(block: Block, table: Tensor, queries: Tensor, heads: int) -> Tensor:
    """Dot-product attention over the neighbours.

    The table is keys, then values; no edges give zero.
    """
    shape = table.new_zeros(2, heads, queries.shape[1] // heads)
    no_bias = table.new_empty(0, 0)
    return _Attend.apply(table.contiguous(), shape, queries.contiguous(), no_bias, block, 0.0, None)


class _SumMessages(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, edge_map: Tensor, block: Block) -> Tensor:
        weight = table.new_empty(0) if block.weight is None else block.weight
        ctx.block = block
        ctx.edges = block.indptr, block.sources, weight, block.own
        ctx.edges += block.edge_rows, block.edge_table
        ctx.save_for_backward(table, edge_map)
        return backend(table).sum_messages(Messages._make((*ctx.edges, table, edge_map)))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        work = Messages._make((*ctx.edges, *ctx.saved_tensors))
        back = transposed(ctx.block, with_order=True)
        return *backend(grad).sum_messages_backward(work, back, grad.contiguous()), None


def sum_messages(block: Block, table: Tensor, edge_map: Tensor) -> Tensor:
    """The own row plus the sum of ReLU(h_u + W e + b). `edge_map` is W's rows, and then b."""
    features = block.edge_table
    if features is not None and features.requires_grad:  # for attribution, which no kernel serves
        messages = torch.addmm(edge_map[-1], features[block.edge_rows], edge_map[:-1])
        messages = (messages + table.index_select(0, block.sources)).relu()
        places = arange(len(messages), messages)
        return table.index_select(0, block.own) + sum_rows(
            messages, block.indptr, places, block.weight
        )
    return _SumMessages.apply(table.contiguous(), edge_map, block)


class _Maximum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, block: Block) -> Tensor:
        out, winners = backend(table).maximum(block.indptr, block.sources, table)
        ctx.save_for_backward(winners, block.indptr)
        ctx.shape = table.shape
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        winners, indptr = ctx.saved_tensors
        grad = grad * (indptr.diff() > 0).unsqueeze(1)
        return grad.new_zeros(ctx.shape).scatter_add_(0, winners.long(), grad), None


def maximum(block: Block, table: Tensor) -> Tensor:
    """The column-wise maximum over each destination's neighbours. No edges give zero."""
    return _Maximum.apply(table.contiguous(), block)


class _LogSumExp(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: Tensor, is_left_out: Tensor) -> Tensor:
        terms = scores.detach().masked_fill_(is_left_out, LEFT_OUT)
        highest = terms.amax(1)
        sums = terms.sub_(highest.unsqueeze(1)).exp_().sum(1)
        ctx.save_for_backward(terms, sums)
        return highest + sums.log()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        terms, sums = ctx.saved_tensors
        return terms.mul_((grad / sums).unsqueeze(1)), None


def log_sum_exp(scores: Tensor, is_left_out: Tensor) -> Tensor:
    """Of each row. It overwrites the scores, where torch would make six more arrays as large."""
    return _LogSumExp.apply(scores, is_left_out)
