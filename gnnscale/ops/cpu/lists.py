"""Top lists: of rows of scores, or of dot products that never leave the cache."""

from typing import NamedTuple

import numba
import torch
from numba import prange
from torch import Tensor

from gnnscale.ops.arrays import IdMatrix, Ids, Matrix, Offsets, Stack
from gnnscale.ops.cpu import dense
from gnnscale.ops.cpu.jit import helper, inlined, kernel, signed
from gnnscale.ops.cpu.panels import Weight, pack_panel
from gnnscale.ops.cpu.scopes import find
from gnnscale.ops.cpu.simd import PANEL, STRIP, load, positive
from gnnscale.ops.cpu.tiles import TILE

COLUMNS = 256  # of a tile of products


class Lists(NamedTuple):
    """A row for each source, best first. Scores start at minus infinity."""

    scores: Matrix
    columns: IdMatrix
    indptr: Offsets
    barred: Ids  # each row's columns that it may not list, ascending


@inlined
def _insert(lists: Lists, row: int, column: int, score: float) -> None:
    at = lists.scores.shape[1] - 1
    while at and lists.scores[row, at - 1] < score:
        lists.scores[row, at] = lists.scores[row, at - 1]
        lists.columns[row, at] = lists.columns[row, at - 1]
        at -= 1
    lists.scores[row, at] = score
    lists.columns[row, at] = column


@helper
def _offer(lists: Lists, row: int, scores: Matrix, line: int, first: int, count: int) -> None:
    """`scores[line]` begins with those of `count` columns from `first` on."""
    last = lists.scores.shape[1] - 1
    barred = lists.barred[lists.indptr[row] : lists.indptr[row + 1]]
    for start in range(0, count, STRIP):
        strip = load(scores, line * scores.shape[1] + start, count - start)
        if not positive(-lists.scores[row, last] + strip):
            continue
        for column in range(start, min(start + STRIP, count)):
            score = scores[line, column]
            if score > lists.scores[row, last] and find(barred, first + column) < 0:
                _insert(lists, row, first + column, score)


@kernel
def top_of_rows(scores: Matrix, lists: Lists) -> None:
    for row in prange(len(scores)):
        _offer(lists, signed(row), scores, signed(row), 0, scores.shape[1])


@helper
def _tile(rows: Matrix, first: int, panels: Stack, total: int, lists: Lists, out: Matrix) -> None:
    count = min(TILE, len(rows) - first)
    for column in range(0, total, COLUMNS):
        some = panels[column // PANEL : (column + COLUMNS) // PANEL]
        dense.multiply(rows[first:], count, some, 1, COLUMNS, out, False)
        for line in range(count):
            _offer(lists, first + line, out, line, column, min(COLUMNS, total - column))


@kernel
def _top_of_products(
    rows: Matrix, weight: Weight, panels: Stack, total: int, lists: Lists, scratch: Stack
) -> None:
    for panel in prange(len(panels)):
        pack_panel(weight, signed(panel), panels)
    threads = len(scratch)
    for thread in prange(threads):
        for first in range(thread * TILE, len(rows), threads * TILE):
            _tile(rows, first, panels, total, lists, scratch[thread])


def top_of_products(rows: Tensor, candidates: Tensor, lists: Lists) -> None:
    scratch = torch.empty(numba.get_num_threads(), TILE, COLUMNS + 16)  # an odd number of lines
    weight = Weight.of(candidates.T[None], bf16=False)
    _top_of_products(rows.contiguous(), weight, weight.room(), len(candidates), lists, scratch)
