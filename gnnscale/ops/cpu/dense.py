"""Matrix products of one tile, on one thread.

They are written here because a BLAS cannot be called between a thread's gather and its
activation at full speed: torch's runs at half speed on AMD CPUs, and packs its operands again
for every tile. A product is made of blocks of 6 rows by one panel, each summed in registers.
With `pairs`, each float of an operand holds two bfloat16 numbers, which doubles the speed.
"""

from gnnscale.ops.arrays import Matrix, Stack
from gnnscale.ops.cpu.jit import helper, inlined
from gnnscale.ops.cpu.simd import (
    PANEL,
    STRIP,
    add_pairs,
    element,
    load,
    load_panel,
    pair,
    store,
    zero_panel,
)

HEIGHT = 6


@inlined
def _block(
    left: Matrix,
    at: int,
    row_step: int,
    inner_step: int,
    height: int,
    right: Matrix,
    right_at: int,
    inner: int,
    out: Matrix,
    out_at: int,
    add: bool,
    pairs: bool,
) -> None:
    """One block of `left` times `right`. The steps let `left` be read transposed."""
    # Rows past the height repeat the last one, and are not stored.
    last = (height - 1) * row_step
    r1 = min(row_step, last)
    r2 = min(2 * row_step, last)
    r3 = min(3 * row_step, last)
    r4 = min(4 * row_step, last)
    r5 = last
    s0 = s1 = s2 = s3 = s4 = s5 = zero_panel()
    if pairs:
        for k in range(inner):
            panel = load_panel(right, right_at + k * right.shape[-1], PANEL)
            a = at + k * inner_step
            s0 = add_pairs(s0, element(left, a), panel)
            s1 = add_pairs(s1, element(left, a + r1), panel)
            s2 = add_pairs(s2, element(left, a + r2), panel)
            s3 = add_pairs(s3, element(left, a + r3), panel)
            s4 = add_pairs(s4, element(left, a + r4), panel)
            s5 = add_pairs(s5, element(left, a + r5), panel)
    else:
        for k in range(inner):
            panel = load_panel(right, right_at + k * right.shape[-1], PANEL)
            a = at + k * inner_step
            s0 += element(left, a) * panel
            s1 += element(left, a + r1) * panel
            s2 += element(left, a + r2) * panel
            s3 += element(left, a + r3) * panel
            s4 += element(left, a + r4) * panel
            s5 += element(left, a + r5) * panel
    step = out.shape[-1]
    _put(out, out_at, s0, True, add)
    _put(out, out_at + step, s1, height > 1, add)
    _put(out, out_at + 2 * step, s2, height > 2, add)
    _put(out, out_at + 3 * step, s3, height > 3, add)
    _put(out, out_at + 4 * step, s4, height > 4, add)
    _put(out, out_at + 5 * step, s5, height > 5, add)


@inlined
def _put(out: Matrix, at: int, sums: float, wanted: bool, add: bool) -> None:
    if wanted:
        store(out, at, sums + load_panel(out, at, PANEL) if add else sums, PANEL)


@helper
def multiply(
    rows: Matrix, count: int, panels: Stack, groups: int, width: int, out: Matrix, pairs: bool
) -> None:
    """`out = rows @ weight` for each group of columns, `width` columns of `out` a group.

    Whole panels are written, so `out` needs a panel of spare columns.
    """
    inner = panels.shape[1]
    stride = rows.shape[1]
    per_group = len(panels) // groups
    for p in range(len(panels)):
        group = p // per_group
        column = p % per_group * PANEL
        for i in range(0, count, HEIGHT):
            at = i * stride + group * inner
            to = i * out.shape[1] + group * width + column
            height = min(HEIGHT, count - i)
            _block(
                rows, at, stride, 1, height, panels, p * inner * PANEL, inner, out, to, False, pairs
            )


@helper
def correlate(
    rows: Matrix, operand: Matrix, count: int, width: int, sums: Stack, pairs: bool
) -> None:
    """`sums[g] += rows.T @ operand` for each group g of columns, `width` of `operand` a group.

    Whole panels are read and written, so `operand` and `sums` need spare columns.
    """
    groups, inner, padded = sums.shape
    stride = rows.shape[1]
    for group in range(groups):
        for column in range(0, width, PANEL):
            for k in range(0, inner, HEIGHT):
                at = group * inner + k
                to = (group * inner + k) * padded + column
                height = min(HEIGHT, inner - k)
                right = group * width + column
                _block(rows, at, 1, stride, height, operand, right, count, sums, to, True, pairs)


@helper
def pair_columns(rows: Matrix, count: int, groups: int, inner: int, out: Matrix) -> None:
    """Pair each column in the first half of a group with its like in the second."""
    half = (inner + 1) // 2
    for i in range(count):
        for group in range(groups):
            at = i * rows.shape[1] + group * inner
            to = i * out.shape[1] + group * half
            for column in range(0, half, STRIP):
                lanes = half - column
                high = load(rows, at + half + column, inner - half - column)
                store(out, to + column, pair(load(rows, at + column, lanes), high), lanes)


@helper
def pair_rows(rows: Matrix, count: int, out: Matrix) -> None:
    """Pair each of the first half of `count` rows with its like in the second.

    `out` may be `rows`.
    """
    half = (count + 1) // 2
    stride = rows.shape[1]
    for i in range(half):
        for column in range(0, stride, STRIP):
            lanes = stride - column
            at = i * stride + column
            high = load(rows, at + half * stride, lanes if i + half < count else 0)
            store(out, at, pair(load(rows, at, lanes), high), lanes)
