"""A matrix of float32 or bfloat16 numbers, which one compiled kernel reads and writes alike."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from gnnscale.ops.arrays import Floats, Halves, nothing
from gnnscale.ops.cpu.jit import inlined
from gnnscale.ops.cpu.simd import HAS_BF16, STRIP, address_of, load, store, stream

CACHED_FLOATS = 2**22  # a larger table would have left the cache before it is read

_NO_FLOATS = nothing(torch.float32)
_NO_HALVES = nothing(torch.uint16)


class Packed(NamedTuple):
    """At most one of the arrays has elements."""

    floats: Floats
    halves: Halves
    width: int

    @classmethod
    def of(cls, matrix: Tensor | None) -> "Packed":
        if matrix is None:
            return cls(_NO_FLOATS, _NO_HALVES, 0)
        elements = matrix.detach().view(-1)
        if matrix.dtype == torch.bfloat16:
            if not HAS_BF16:
                raise TypeError("This CPU's kernels take float32 rows, and no bfloat16 ones.")
            return cls(_NO_FLOATS, elements.view(torch.uint16), matrix.shape[1])
        return cls(elements, _NO_HALVES, matrix.shape[1])


@inlined
def _is_narrow(table: Packed) -> bool:
    return HAS_BF16 and len(table.halves) > 0


@inlined
def element_bytes(table: Packed) -> int:
    return 2 if _is_narrow(table) else 4


@inlined
def locate(table: Packed, offset: int) -> int:
    if _is_narrow(table):
        return address_of(table.halves, offset)
    return address_of(table.floats, offset)


@inlined
def read(table: Packed, offset: int, count: int) -> Any:
    if _is_narrow(table):
        return load(table.halves, offset, count)
    return load(table.floats, offset, count)


@inlined
def write(table: Packed, offset: int, vector: Any, count: int) -> None:
    is_large = len(table.floats) + len(table.halves) // 2 > CACHED_FLOATS
    streams = is_large and count >= STRIP and not locate(table, offset) % 64
    if _is_narrow(table):
        _write(table.halves, offset, vector, count, streams)
    else:
        _write(table.floats, offset, vector, count, streams)


@inlined
def _write(array: Any, offset: int, vector: Any, count: int, streams: bool) -> None:
    if streams:
        stream(array, offset, vector)
    else:
        store(array, offset, vector, count)
