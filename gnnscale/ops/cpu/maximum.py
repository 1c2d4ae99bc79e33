"""The column-wise maximum over each destination's neighbours."""

import numba
import torch
from numba import prange
from torch import Tensor

from gnnscale.ops.arrays import IdMatrix, Ids, Matrix, Offsets
from gnnscale.ops.cpu.jit import helper, kernel
from gnnscale.ops.cpu.rows import RUN, prefetch_row
from gnnscale.ops.cpu.sampling import TURN


@helper
def _maximum_row(
    indptr: Offsets, sources: Ids, table: Matrix, v: int, out: Matrix, winners: IdMatrix
) -> None:
    width = table.shape[1]
    best = out[v]
    winner = winners[v]
    for e in range(indptr[v], indptr[v + 1]):
        prefetch_row(table, sources[min(e + RUN // 2, len(sources) - 1)])
        u = sources[e]
        is_first = e == indptr[v]
        row = table[u]
        for f in range(width):
            wins = is_first | (row[f] > best[f])
            best[f] = row[f] if wins else best[f]
            winner[f] = u if wins else winner[f]


@kernel
def _maximum(
    indptr: Offsets, sources: Ids, table: Matrix, out: Matrix, winners: IdMatrix, threads: int
) -> None:
    for thread in prange(threads):
        for turn in range(thread * TURN, len(out), threads * TURN):
            for v in range(turn, min(turn + TURN, len(out))):
                _maximum_row(indptr, sources, table, v, out, winners)


def maximum(indptr: Tensor, sources: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
    out = torch.zeros(len(indptr) - 1, table.shape[1])
    winners = torch.zeros(out.shape, dtype=torch.int32)
    _maximum(indptr, sources, table, out, winners, numba.get_num_threads())
    return out, winners
