"""Graph attention, with a number for each edge and head and never a row.

The entries of a block are its edges, then each destination's own row. Arrays are (entries, heads).
"""

import torch
import torch.nn.functional as F
import triton.language as tl
from torch import Tensor

from gnnscale.ops.cuda.gather import WARPS, Heads, gather, tile
from gnnscale.ops.cuda.hashing import below, hash64
from gnnscale.ops.cuda.launch import ceil_div, kernel, launch, launch_over, places
from gnnscale.ops.cuda.numbering import edge_rows
from gnnscale.ops.forms import CHANCE_BITS, SLOPE, Attention, Mixing, Transposed

RUN = 64  # entries that one row of a sum over all of them takes


@kernel("table", "vectors")
def _dots(
    table,
    ids,
    vectors,
    rows,
    out,
    count,
    STRIDE: tl.constexpr,
    HEAD_STRIDE: tl.constexpr,
    WIDTH: tl.constexpr,
    HEADS: tl.constexpr,
    ROWS: tl.constexpr,
    LANES: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    lane = tl.arange(0, ROWS * LANES)
    e = tl.program_id(0).to(tl.int64) * ROWS + lane // LANES
    head = lane % LANES
    live = (e < count) & (head < HEADS)
    row = tl.load(ids + e, live, 0).to(tl.int64)
    vector = e * 0 if rows is None else tl.load(rows + e, live, 0).to(tl.int64)
    left = (table + row * STRIDE + head * HEAD_STRIDE)[:, None]
    right = (vectors + (vector * HEADS + head) * WIDTH)[:, None]
    sums = tl.zeros((ROWS * LANES, COLUMNS), tl.float32)
    for first in range(0, WIDTH, COLUMNS):
        columns = (first + tl.arange(0, COLUMNS))[None, :]
        inside = live[:, None] & (columns < WIDTH)
        sums += tl.load(left + columns, inside, 0.0) * tl.load(right + columns, inside, 0.0)
    tl.store(out + e * HEADS + head, tl.sum(sums, 1), live)


@kernel()
def _dropout(count, key, ids, indptr, rows, edges, heads, keep, certain, out, BLOCK: tl.constexpr):
    at, live = places(count, BLOCK)
    entry = at // heads
    row = tl.load(rows + entry, live, 0)
    place = tl.where(entry < edges, entry, tl.load(indptr + row + 1)) - tl.load(indptr + row)
    draw = below(hash64(tl.load(key), tl.load(ids + row)), place * heads + at % heads, certain)
    tl.store(out + at, tl.where(draw < keep, certain / keep, 0.0), live)


def _pick(matrix: Tensor, rows: Tensor) -> Tensor:
    """`matrix[rows]`, with zeros for -1. torch takes twenty times as long over rows this narrow."""
    is_aligned = matrix.data_ptr() % 16 == 0  # a slice may not be, which would compile again
    return gather(Mixing.picking(rows), matrix if is_aligned else matrix.clone())


class _Entries:
    def __init__(self, work: Attention) -> None:
        self.work = work
        self.edges = len(work.sources)
        self.heads = Heads(*work.source_vector.shape)
        self.has_queries = work.queries.shape[1] > 0
        self.slope = 1.0 if self.has_queries else SLOPE
        self.own = work.own[:0] if self.has_queries else work.own
        self.values = work.table[:, work.queries.shape[1] :]
        self.ids = torch.cat([work.sources, self.own])
        self.places = torch.arange(len(self.ids), dtype=torch.int32, device=self.ids.device)
        self.rows = torch.cat([edge_rows(work.indptr, self.edges), self.places[: len(self.own)]])
        self.by_row = Mixing.summing(
            work.indptr, self.places[: self.edges], self.places[self.edges :]
        )

    def dots(
        self, table: Tensor, ids: Tensor, vectors: Tensor, rows: Tensor | None = None
    ) -> Tensor:
        """Each head's view of `table[ids]`, times its vector or its part of `vectors[rows]`."""
        heads, width, _ = self.heads
        out = table.new_empty(len(ids), heads)
        shape = tile(width, heads, widest=32)
        launch(
            _dots,
            (ceil_div(len(out), shape["ROWS"]),),
            table,
            ids,
            vectors,
            rows,
            out,
            len(out),
            STRIDE=table.stride(0),
            HEAD_STRIDE=width if table.shape[1] > width else 0,
            WIDTH=width,
            HEADS=heads,
            num_warps=WARPS,
            **shape,
        )
        return out

    def scores(self) -> Tensor:
        work = self.work
        if self.has_queries:
            return self.dots(work.table, self.ids, work.queries, self.rows)
        if 2 * len(work.table) < len(self.ids):
            by_row = self.dots(work.table, self.places[: len(work.table)], work.source_vector)
            scores = _pick(by_row, self.ids)
        else:
            scores = self.dots(work.table, self.ids, work.source_vector)
        return scores.add_(self.spread(self.dots(work.table, work.own, work.own_vector)))

    def spread(self, by_destination: Tensor) -> Tensor:
        return _pick(by_destination, self.rows)

    def weighing(self, values: Tensor) -> Mixing:
        """The sum of each destination's entries, with `values` as each head's weights."""
        mixing = Mixing.summing(self.work.indptr, self.work.sources, self.own)
        return mixing._replace(weight=values[: self.edges], own_scale=values[self.edges :])

    def weighing_back(self, back: Transposed, values: Tensor) -> Mixing:
        """The transpose of `weighing`."""
        mixing = Mixing.summing(back.indptr, back.sources)
        mixing = mixing._replace(weight=_pick(values, back.order))
        if not len(self.own):
            return mixing
        return mixing._replace(own=back.own, own_scale=_pick(values[self.edges :], back.own))

    def weighted_total(self, ids: Tensor, values: Tensor) -> Tensor:
        """For each head, the sum of its view of the table rows `ids`, weighted by `values`."""
        runs = torch.arange(0, len(ids) + RUN, RUN, device=ids.device).clamp_(max=len(ids))
        mixing = Mixing.summing(runs, ids)._replace(weight=values)
        return gather(mixing, self.work.table, heads=self.heads).sum(0).view(self.heads[:2])

    def after_dropout(self, values: Tensor) -> Tensor:
        work = self.work
        if not len(work.key):
            return values
        factors = torch.empty_like(values)
        arrays = work.key, work.ids, work.indptr, self.rows
        sizes = self.edges, self.heads.number, work.keep, 2**CHANCE_BITS
        launch_over(factors.numel(), _dropout, *arrays, *sizes, factors)
        return factors.mul_(values)


def attend(work: Attention) -> tuple[Tensor, Tensor]:
    entries = _Entries(work)
    edges = slice(entries.edges)
    raw = entries.scores()
    if work.bias.numel():
        raw += work.bias
    shares = F.leaky_relu(raw, entries.slope)
    shares.sub_(entries.spread(gather(entries.by_row, shares, maximum=True))).exp_()
    shares[edges].masked_fill_((entries.places[edges] >= work.indptr[-1:]).unsqueeze(1), 0)
    if len(work.weight):
        shares[edges] *= work.weight.unsqueeze(1)
    shares /= entries.spread(gather(entries.by_row, shares))
    weighing = entries.weighing(entries.after_dropout(shares))
    return gather(weighing, entries.values, heads=entries.heads), shares.copysign(raw)


def attend_backward(
    work: Attention, back: Transposed | None, signed: Tensor, grad: Tensor
) -> tuple[Tensor | None, Tensor, Tensor, Tensor]:
    """A share's sign is its score's side of the LeakyReLU."""
    entries = _Entries(work)
    heads = entries.heads
    shares = signed.abs()
    to_share = entries.after_dropout(entries.dots(entries.values, entries.ids, grad, entries.rows))
    to_share -= entries.spread(gather(entries.by_row, shares * to_share))
    to_score = to_share.mul_(F.leaky_relu(signed, -entries.slope))
    to_bias = to_score if work.bias.numel() else work.bias
    kept = entries.after_dropout(shares)

    if entries.has_queries:
        to_queries = gather(entries.weighing(to_score), work.table, heads=heads)
        to_table = None
        if back is not None:
            to_table = torch.empty_like(work.table)
            to_keys, to_values = to_table.chunk(2, 1)
            gather(entries.weighing_back(back, to_score), work.queries, out=to_keys, heads=heads)
            gather(entries.weighing_back(back, kept), grad, out=to_values, heads=heads)
        return to_table, grad.new_zeros(2, *heads[:2]), to_queries, to_bias

    to_own_score = gather(entries.by_row, to_score)
    to_vectors = torch.stack(
        [
            entries.weighted_total(entries.ids, to_score),
            entries.weighted_total(work.own, to_own_score),
        ]
    )
    if back is None:
        return None, to_vectors, work.queries, to_bias
    is_shared = work.table.shape[1] == heads.width
    weighing = entries.weighing_back(back, kept)
    to_table = gather(weighing, grad, heads=heads._replace(are_summed=is_shared))
    # Each table row's part in the scores, as a source and as a destination, times the vectors.
    as_source = gather(
        entries.weighing_back(back, to_score),
        grad.new_ones(len(grad), 1),
        heads=Heads(heads.number, 1),
    )
    as_own = _pick(to_own_score, back.own)
    vectors = [work.source_vector, work.own_vector]
    if not is_shared:
        vectors = [torch.block_diag(*each) for each in vectors]
    to_table.addmm_(torch.cat([as_source, as_own], 1), torch.cat(vectors))
    return to_table, to_vectors, work.queries, to_bias
