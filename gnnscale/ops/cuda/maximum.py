"""The column-wise maximum over each destination's neighbours."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from gnnscale.ops.cuda.gather import gather, grid, tile
from gnnscale.ops.cuda.launch import launch
from gnnscale.ops.cuda.numbering import edge_rows
from gnnscale.ops.forms import Mixing


@triton.jit
def _winners(
    table, sources, rows, best, winners, edges, width, ROWS: tl.constexpr, COLUMNS: tl.constexpr
):
    e = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    columns = (tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS))[None, :]
    live = e < tl.load(edges)
    inside = live[:, None] & (columns < width)
    u = tl.load(sources + e, live, 0)[:, None]
    at = tl.load(rows + e, live, 0)[:, None] * width + columns
    wins = tl.load(table + u.to(tl.int64) * width + columns, inside, 0.0) == tl.load(
        best + at, inside, 0.0
    )
    tl.atomic_max(winners + at, tl.broadcast_to(u, (ROWS, COLUMNS)), inside & wins, sem="relaxed")


def maximum(indptr: Tensor, sources: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
    best = gather(Mixing.summing(indptr, sources), table, maximum=True)
    best.masked_fill_((indptr.diff() == 0).unsqueeze(1), 0)
    winners = torch.zeros_like(best, dtype=torch.int32)
    width = table.shape[1]
    rows, _ = edge_rows(indptr, len(sources))
    launch(
        _winners,
        grid(len(sources), width),
        table,
        sources,
        rows,
        best,
        winners,
        indptr[-1:],
        width,
        **tile(width),
    )
    return best, winners
