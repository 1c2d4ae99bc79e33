"""The differentiable primitives, against dense formulas."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from gnnscale import ops
from gnnscale.ops.startup import has_bf16

from support import (
    assert_close,
    assert_same_function,
    dense,
    graphs,
    random_graph,
    some_nodes,
    whole,
)

widths = st.sampled_from([1, 7, 16, 64, 65, 130])
activations = st.builds(
    ops.Activation, st.booleans(), st.sampled_from([0, 0.3]), st.just(ops.Key.of(1))
)


@st.composite
def blocks(draw):
    graph, kind = draw(graphs), draw(st.sampled_from(["whole", "rows", "sampled"]))
    if kind == "whole":
        return whole(graph)
    nodes = some_nodes(graph, draw(st.integers(0, graph.nodes)))
    edges = (
        ops.in_edges(graph, nodes)
        if kind == "rows"
        else ops.sample_edges(graph, nodes, 3, ops.Key.of(0))
    )
    return ops.block_of(edges, nodes, graph.weighted_degree)


def randn(*shape, grad=True):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).requires_grad_(
        grad
    )


def activated(rows, activation):
    kept = ops.activate(torch.ones_like(rows), activation)
    return (rows.relu() if activation.relu else rows) * kept


def aggregated(block, table, reduce, with_own):
    matrix, own = dense(block, block.table_rows), F.one_hot(block.own.long(), block.table_rows)
    if reduce == "gcn":
        scale = (block.degree + 1).rsqrt()
        return scale[block.own, None] * (matrix + own) * scale @ table
    if reduce == "mean":
        matrix = matrix / block.degree[block.own, None].clamp(min=1e-9)
    return torch.cat([table[block.own], matrix @ table], 1) if with_own else matrix @ table


@pytest.mark.parametrize(("reduce", "parts"), [("mean", 2), ("sum", 2), ("mean", 1), ("gcn", 1)])
@given(blocks(), widths, widths, activations, st.booleans())
def test_convolve(reduce, parts, block, inputs, outputs, activation, table_grad):
    table, weight, bias = (
        randn(block.table_rows, inputs, grad=table_grad),
        randn(parts, inputs, outputs),
        randn(outputs),
    )
    ours = ops.convolve(block, table, weight, bias, reduce, activation)
    theirs = activated(
        aggregated(block, table, reduce, parts == 2) @ weight.flatten(0, 1) + bias, activation
    )
    assert_same_function(ours, theirs, [weight, bias, *[table] * table_grad])


@given(st.integers(0, 300), st.integers(1, 3), widths, widths, activations, st.booleans())
def test_linear_in_groups(rows, groups, inputs, outputs, activation, table_grad):
    table = randn(rows, groups * inputs, grad=table_grad)
    weight, bias = randn(groups, inputs, outputs), randn(groups * outputs)
    theirs = activated(table @ torch.block_diag(*weight) + bias, activation)
    assert_same_function(
        ops.linear(table, weight, bias, activation), theirs, [weight, bias, *[table] * table_grad]
    )


@given(blocks(), st.integers(1, 3), widths, st.booleans())
def test_attend(block, heads, width, shared):
    table, vectors = (
        randn(block.table_rows, width if shared else heads * width),
        randn(2, heads, width),
    )
    values = table.unflatten(1, (-1, width)).expand(-1, heads, -1)
    source, own = torch.einsum("uhw,shw->shu", values, vectors / width)
    scores = F.leaky_relu(source[:, None, :] + own[:, block.own, None], 0.2)
    prior = dense(block, block.table_rows) + F.one_hot(block.own.long(), block.table_rows)
    theirs = torch.einsum("hvu,uhw->vhw", (scores + prior.log()).softmax(2), values).flatten(1)
    assert_same_function(ops.attend(block, table, vectors / width), theirs, [table, vectors])


@given(blocks(), st.integers(1, 3), widths)
def test_attend_to_queries(block, heads, width):
    table, queries = (
        randn(block.table_rows, 2 * heads * width),
        randn(block.destinations, heads * width),
    )
    keys, values = table.unflatten(1, (2, heads, width)).unbind(1)
    prior = dense(block, block.table_rows)
    shares = (
        torch.einsum("vhw,uhw->hvu", queries.unflatten(1, (heads, width)) / width, keys).exp()
        * prior
    )
    theirs = torch.einsum(
        "hvu,uhw->vhw", shares / shares.sum(2, keepdim=True).clamp(min=1e-9), values
    ).flatten(1)
    assert_same_function(
        ops.attend_to_queries(block, table, queries / width, heads), theirs, [table, queries]
    )


@given(st.integers(1, 300), st.sampled_from([30, 200]), widths)
def test_linear_on_rows_that_are_mostly_zeros(rows, inputs, outputs):
    table, weight = randn(rows, inputs, grad=False), randn(1, inputs, outputs)
    table = table * (table.abs() > 2)
    assert_same_function(ops.linear(table, weight), table @ weight[0], [weight])


@given(st.integers(1, 300), widths, widths, st.booleans())
def test_weight_gradients_through_heavy_dropout(rows, inputs, outputs, table_grad):
    table, weight = randn(rows, inputs, grad=table_grad), randn(1, inputs, outputs)
    activation = ops.Activation(True, 0.8, ops.Key.of(2))
    theirs = activated(table @ weight[0], activation)
    assert_same_function(
        ops.linear(table, weight, None, activation), theirs, [weight, *[table] * table_grad]
    )


@pytest.mark.skipif(not has_bf16(), reason="this CPU has no bfloat16")
@given(st.integers(1, 300), st.integers(1, 3), widths, widths)
def test_bf16_rounds_the_operands_and_not_the_sums(rows, groups, inputs, outputs):
    table, weight, direction = (
        randn(*shape).bfloat16().float()
        for shape in ((rows, groups * inputs), (groups, inputs, outputs), (rows, groups * outputs))
    )
    with ops.products_in("bf16"):
        ours = ops.linear(table * (1 + 2**-11), weight)
    grads = torch.autograd.grad(ours, weight, direction)
    theirs = table @ torch.block_diag(*weight)
    assert_close(ours, theirs)
    assert_close(*grads, *torch.autograd.grad(theirs, weight, direction))


def test_attention_survives_huge_scores():
    block = whole(random_graph())
    assert ops.attend(block, 1e4 * randn(60, 4), randn(2, 1, 4)).isfinite().all()


def test_attention_dropout_is_unbiased_and_has_its_own_gradient():
    block, table, vectors = whole(random_graph(20)), randn(20, 4), randn(2, 2, 2)
    draws = torch.stack(
        [ops.attend(block, table, vectors, 0.4, ops.Key.of(i)) for i in range(2000)]
    )
    assert draws.std(0).min() > 0
    torch.testing.assert_close(draws.mean(0), ops.attend(block, table, vectors), atol=0.15, rtol=0)

    def total(table, vectors):
        return ops.attend(block, table, vectors, 0.4, ops.Key.of(0)).square().sum()

    to_table, to_vectors = torch.autograd.grad(total(table, vectors), [table, vectors])
    for step in ((1e-3 * to_table.sign(), 0 * vectors), (0 * table, 1e-3 * to_vectors.sign())):
        change = total(table + step[0], vectors + step[1]) - total(
            table - step[0], vectors - step[1]
        )
        expected = 2 * ((to_table * step[0]).sum() + (to_vectors * step[1]).sum())
        assert change.item() == pytest.approx(expected.item(), rel=0.02)


@given(blocks(), widths)
def test_maximum(block, width):
    table, linked = randn(block.table_rows, width), dense(block, block.table_rows) > 0
    theirs = (
        table.where(linked[:, :, None], -torch.inf).amax(1).where(linked.any(1, keepdim=True), 0)
    )
    assert_same_function(ops.maximum(block, table), theirs, [table])


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.6, 0.99])
def test_dropout_drops_its_share_independently(rate):
    first, second = (
        ops.activate(torch.ones(4000, 100), ops.Activation(False, rate, ops.Key.of(i)))
        for i in (0, 1)
    )
    kept = (first > 0).float()
    assert first.max() == pytest.approx(1 / (1 - rate), rel=1e-3)
    assert (kept.mean(0) - (1 - rate)).abs().max() < 0.04
    for other in (kept.roll(1, 0), kept.roll(1, 1), kept.roll(64, 1), second > 0):
        assert (kept * other).mean() == pytest.approx((1 - rate) ** 2, abs=0.004)


def test_relu_does_not_hide_nan():
    assert ops.activate(torch.full((1, 3), torch.nan), ops.Activation(relu=True)).isnan().all()
