"""Graph attention from two kernels, with a number for each edge and head and never a row.

The entries of a block are its edges, then each destination's own row. Arrays are (heads, entries).
"""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import Tensor

from gnnscale.ops.cuda.gather import gather, tile
from gnnscale.ops.cuda.hashing import below, hashes
from gnnscale.ops.cuda.launch import launch
from gnnscale.ops.cuda.numbering import edge_rows
from gnnscale.ops.forms import CHANCE_BITS, SLOPE, Attention, Mixing, Transposed


@triton.jit
def _dots(
    table,
    ids,
    vectors,
    rows,
    out,
    count,
    stride,
    head_stride,
    HEADS: tl.constexpr,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    e = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    live = e < count
    left = table + tl.load(ids + e, live, 0).to(tl.int64) * stride
    right = vectors + (e * 0 if rows is None else tl.load(rows + e, live, 0) * (HEADS * WIDTH))
    to = out + e
    for _ in range(HEADS):
        sums = tl.zeros((ROWS, COLUMNS), tl.float32)
        for first in range(0, WIDTH, COLUMNS):
            columns = (first + tl.arange(0, COLUMNS))[None, :]
            inside = live[:, None] & (columns < WIDTH)
            sums += tl.load(left[:, None] + columns, inside, 0.0) * tl.load(
                right[:, None] + columns, inside, 0.0
            )
        tl.store(to, tl.sum(sums, 1), live)
        left = left + head_stride
        right = right + WIDTH
        to = to + count


class _Entries:
    def __init__(self, work: Attention) -> None:
        self.work = work
        self.edges = len(work.sources)
        self.heads, self.width = work.source_vector.shape
        self.shared = work.table.shape[1] == self.width
        rows, real = edge_rows(work.indptr, self.edges)
        self.asks = work.queries.shape[1] > 0
        self.slope, self.own = (1.0, work.own[:0]) if self.asks else (SLOPE, work.own)
        self.values = work.table[:, work.queries.shape[1] :]
        self.rows = torch.cat([rows, torch.arange(len(self.own), device=rows.device)])
        self.real = F.pad(real, (0, len(self.own)), value=True)
        self.ids = torch.cat([work.sources, self.own])
        places = torch.arange(len(self.ids), dtype=torch.int32, device=rows.device)
        self.by_row = Mixing.summing(work.indptr, places[: self.edges], places[self.edges :])

    def dots(
        self, table: Tensor, ids: Tensor, vectors: Tensor, rows: Tensor | None = None
    ) -> Tensor:
        """Each head's view of the table rows `ids`, times its vector, or its part of
        `vectors[rows]`.
        """
        shape = tile(self.width)
        out = table.new_empty(self.heads, len(ids))
        sizes = len(ids), table.stride(0), 0 if self.shared else self.width
        grid = (triton.cdiv(len(ids), shape["ROWS"]),)
        launch(
            _dots,
            grid,
            table,
            ids,
            vectors,
            rows,
            out,
            *sizes,
            HEADS=self.heads,
            WIDTH=self.width,
            **shape,
        )
        return out

    def row_sums(self, values: Tensor) -> Tensor:
        return gather(self.by_row, values.T.contiguous()).T

    def head(self, matrix: Tensor, head: int) -> Tensor:
        first = 0 if matrix.shape[1] == self.width else head * self.width
        return matrix[:, first : first + self.width]

    def weighing(self, values: Tensor) -> Mixing:
        """The sum of each destination's entries, with one head's `values` as weights."""
        work = self.work
        values = values.contiguous()
        mixing = Mixing.summing(work.indptr, work.sources, self.own)
        return mixing._replace(weight=values[: self.edges], own_scale=values[self.edges :])

    def spreading(self, back: Transposed, values: Tensor) -> Mixing:
        """The transpose of `weighing`."""
        mixing = Mixing.summing(back.indptr, back.sources)._replace(weight=values[back.order])
        if len(self.own):
            return mixing._replace(own=back.own, own_scale=values[self.edges :][back.own])
        return mixing

    def dropout(self) -> Tensor | float:
        work = self.work
        certain = 2**CHANCE_BITS
        if work.keep == certain:
            return 1.0
        places = torch.cat([torch.arange(self.edges, device=work.own.device), work.indptr[1:]])
        heads = torch.arange(self.heads, device=places.device).unsqueeze(1)
        counters = (places - work.indptr[self.rows]) * self.heads + heads
        return (below(hashes(work.key, work.ids)[self.rows], counters, certain) < work.keep) * (
            certain / work.keep
        )


def attend(work: Attention) -> tuple[Tensor, Tensor]:
    entries = _Entries(work)
    rows = entries.rows
    if entries.asks:
        raw = entries.dots(work.table, entries.ids, work.queries, rows)
    else:
        own = entries.dots(work.table, work.own, work.own_vector)
        raw = entries.dots(work.table, entries.ids, work.source_vector) + own[:, rows]
    scores = F.leaky_relu(raw, entries.slope).where(entries.real, -torch.inf)
    top = raw.new_zeros(entries.heads, len(work.own))
    top.scatter_reduce_(1, rows.expand_as(scores), scores, "amax", include_self=False)
    shares = (scores - top[:, rows]).exp()
    if len(work.weight):
        shares[:, : entries.edges] *= work.weight
    shares /= entries.row_sums(shares)[:, rows]
    out = work.table.new_empty(len(work.own), entries.heads * entries.width)
    for h, kept in enumerate(shares * entries.dropout()):
        gather(entries.weighing(kept), entries.head(entries.values, h), out=entries.head(out, h))
    return out, shares.copysign(raw)


def attend_backward(
    work: Attention, back: Transposed | None, signed: Tensor, grad: Tensor
) -> tuple[Tensor | None, Tensor, Tensor]:
    entries = _Entries(work)
    shares = signed.abs()
    dropout = entries.dropout()
    head = entries.head
    to_share = entries.dots(entries.values, entries.ids, grad, entries.rows) * dropout
    mean = entries.row_sums(shares * to_share)[:, entries.rows]
    to_score = signed.maximum(-entries.slope * signed) * (to_share - mean)
    to_vectors = grad.new_zeros(2, entries.heads, entries.width)
    to_queries = torch.empty_like(work.queries)
    to_own_score = entries.row_sums(to_score)
    own_rows = work.table.index_select(0, entries.own)
    for h in range(entries.heads):
        pull = gather(entries.weighing(to_score[h]), head(work.table, h))
        if entries.asks:
            head(to_queries, h).copy_(pull)
        else:
            to_vectors[0, h] = pull.sum(0)
            to_vectors[1, h] = to_own_score[h] @ head(own_rows, h)
    if back is None:
        return None, to_vectors, to_queries
    to_table = torch.zeros_like(work.table)
    for h, kept in enumerate(shares * dropout):
        to_values = head(to_table[:, work.queries.shape[1] :], h)
        to_values += gather(entries.spreading(back, kept), head(grad, h))
        by_score = entries.spreading(back, to_score[h])
        if entries.asks:
            gather(by_score, head(work.queries, h), out=head(to_table, h))
        else:
            to_source_score = gather(by_score, grad.new_ones(len(grad), 1)).squeeze(1)
            to_values.addr_(to_source_score, work.source_vector[h])
            to_values.index_add_(0, work.own, to_own_score[h].outer(work.own_vector[h]))
    return to_table, to_vectors, to_queries
