"""Make the rows of one tile: gather them from a table, and finish them."""

from typing import Any

import numpy as np

from gnnscale.ops.arrays import Bits, Matrix
from gnnscale.ops.cpu.hashing import hash64, survivors
from gnnscale.ops.cpu.jit import helper, inlined
from gnnscale.ops.cpu.packed import Packed, element_bytes, locate, read, write
from gnnscale.ops.cpu.simd import (
    REGISTER,
    STRIP,
    element,
    keep,
    load,
    positive,
    prefetch,
    prefetch_at,
    store,
    zeros,
)
from gnnscale.ops.forms import CHANCE_BITS, Finish, Mixing

RUN = 16  # edges summed in registers at a time
AHEAD = 32  # how many edges ahead their rows are fetched
OWN_AHEAD = 4  # how many destinations ahead own rows are fetched
LINE = 16  # floats in a cache line
ONE: Any = np.float32(1)  # a bare 1.0 would widen the arithmetic to doubles


@inlined
def live_lanes(mask: Bits, row: int, column: int) -> int:
    """The lanes of a strip that an activation let through."""
    return element(mask, row * mask.shape[1] + column // STRIP) if mask.size else -1


@inlined
def prefetch_strip(table: Matrix, offset: int, columns_left: int) -> None:
    for line in range(0, STRIP, LINE):
        prefetch(table, offset + min(line, columns_left - 1))
    if columns_left <= STRIP:  # a row that is not aligned ends in one more line
        prefetch(table, offset + columns_left - 1)


@inlined
def prefetch_row(table: Matrix, row: int) -> None:
    width = table.shape[1]
    for line in range(0, width + LINE - 1, LINE):
        prefetch(table, row * width + min(line, width - 1))


@inlined
def prefetch_part(table: Packed, offset: int, columns_left: int) -> None:
    """A strip of a row, to the end of its last register. Unaligned, that is one more line."""
    address = locate(table, offset)
    last = min(columns_left + REGISTER - 1 & -REGISTER, STRIP + 1) * element_bytes(table) - 1
    for line in range(0, STRIP * element_bytes(table), 64):
        prefetch_at(address + min(line, last))
    if columns_left <= STRIP:
        prefetch_at(address + last)


@helper
def gather(mixing: Mixing, table: Packed, mask: Bits, first: int, count: int, out: Matrix) -> None:
    """Write `count` rows of `mixing` applied to `table`, from `first` on, at the top of `out`."""
    stride = table.width
    width = stride // 2 if mixing.read_halves else stride
    skip = width * mixing.read_halves
    shift = width * mixing.write_halves
    for v in range(first, first + count):
        to = (v - first) * out.shape[1]
        _own_part(mixing, table, mask, v, width, out, to)
        if not len(mixing.indptr):
            continue
        start = element(mixing.indptr, v)
        end = element(mixing.indptr, v + 1)
        row_scale = element(mixing.row_scale, v) if len(mixing.row_scale) else ONE
        for run in range(start, max(end, start + 1), RUN):
            for column in range(0, width, STRIP):
                lanes = width - column
                sums = zeros()
                for e in range(run, min(run + RUN, end)):
                    later = element(mixing.sources, min(e + AHEAD, len(mixing.sources) - 1))
                    prefetch_part(table, later * stride + skip + column, lanes)
                    u = element(mixing.sources, e)
                    row = read(table, u * stride + skip + column, lanes)
                    if mask.size:
                        prefetch(mask, later * mask.shape[1])
                        row = keep(row, live_lanes(mask, u, column))
                    sums += edge_factor(mixing, e, u) * row
                sums = row_scale * sums
                if run > start or not shift:
                    sums += load(out, to + shift + column, lanes)
                store(out, to + shift + column, sums, lanes)


@inlined
def edge_factor(mixing: Mixing, edge: int, source: int) -> float:
    if not len(mixing.source_scale):
        return element(mixing.weight, edge) if len(mixing.weight) else ONE
    scale = element(mixing.source_scale, source)
    return element(mixing.weight, edge) * scale if len(mixing.weight) else scale


@inlined
def _own_part(
    mixing: Mixing, table: Packed, mask: Bits, v: int, width: int, out: Matrix, to: int
) -> None:
    own = mixing.own
    u = element(own, v) if len(own) else -1 if len(mixing.indptr) else v
    later = element(own, min(v + OWN_AHEAD, len(own) - 1)) if len(own) else u + OWN_AHEAD
    scale = element(mixing.own_scale, v) if len(mixing.own_scale) else ONE
    for column in range(0, width, STRIP):
        lanes = width - column
        row = zeros()
        if later >= 0 and (len(own) or u >= 0):
            prefetch_part(table, later * table.width + column, lanes)
        if u >= 0:
            row = scale * read(table, u * table.width + column, lanes)
            if mask.size:
                row = keep(row, live_lanes(mask, u, column))
        store(out, to + column, row, lanes)


@inlined
def row_key(finish: Finish, v: int) -> int:
    if not len(finish.key):
        return 0
    return hash64(element(finish.key, 0), element(finish.ids, v) if len(finish.ids) else v)


@helper
def finish_rows(
    finish: Finish, rows: Matrix, first: int, count: int, out: Packed, mask: Bits
) -> None:
    """Finish the top `count` of `rows` into `out` from row `first`, and mask what passed."""
    width = out.width
    certain = 1 << CHANCE_BITS
    scale = certain / finish.keep
    for v in range(first, first + count):
        key = row_key(finish, v)
        for column in range(0, width, STRIP):
            lanes = width - column
            row = load(rows, (v - first) * rows.shape[1] + column, lanes)
            passed = -1
            if len(finish.bias):
                row += load(finish.bias, column, lanes)
            if finish.relu:
                passed = positive(row)
            if finish.keep < certain:
                passed &= survivors(key, column // STRIP, finish.keep)
            if mask.size:
                mask[v, column // STRIP] = passed
            write(out, v * width + column, keep(scale * row, passed), lanes)
