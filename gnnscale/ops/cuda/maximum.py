"""The column-wise maximum over each destination's neighbours."""

import torch
import triton.language as tl
from torch import Tensor

from gnnscale.ops.cuda.gather import gather, tile
from gnnscale.ops.cuda.launch import ceil_div, kernel, launch, places
from gnnscale.ops.cuda.numbering import edge_rows
from gnnscale.ops.forms import Mixing


@kernel("table", "best")
def _winners(
    table,
    sources,
    rows,
    best,
    winners,
    edges,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    LANES: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    e, live = places(tl.load(edges), ROWS)
    columns = (tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS))[None, :]
    inside = live[:, None] & (columns < WIDTH)
    u = tl.load(sources + e, live, 0)[:, None]
    at = tl.load(rows + e, live, 0).to(tl.int64)[:, None] * WIDTH + columns
    values = tl.load(table + u.to(tl.int64) * WIDTH + columns, inside, 0.0)
    wins = inside & (values == tl.load(best + at, inside, 0.0))
    tl.atomic_max(winners + at, tl.broadcast_to(u, (ROWS, COLUMNS)), wins, sem="relaxed")


def maximum(indptr: Tensor, sources: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
    best = gather(Mixing.summing(indptr, sources), table, maximum=True)
    best.masked_fill_((indptr.diff() == 0).unsqueeze(1), 0)
    winners = torch.zeros_like(best, dtype=torch.int32)
    width = table.shape[1]
    shape = tile(width)
    grid = ceil_div(len(sources), shape["ROWS"]), ceil_div(width, shape["COLUMNS"])
    rows = edge_rows(indptr, len(sources))
    launch(_winners, grid, table, sources, rows, best, winners, indptr[-1:], WIDTH=width, **shape)
    return best, winners
