"""Annotations that give an array's element type and rank. Every array is contiguous.

Callers pass tensors and kernels see their memory, so to a type checker these are Any.
"""

import functools
from typing import Annotated, Any

import torch
from torch import Tensor

Ids = Annotated[Any, "int32", 1]
IdMatrix = Annotated[Any, "int32", 2]
Offsets = Annotated[Any, "int64", 1]
Bits = Annotated[Any, "int64", 2]  # a word for each 64 columns of a matrix
Halves = Annotated[Any, "uint16", 1]  # the bits of bfloat16 numbers
Shorts = Annotated[Any, "int16", 2]
Floats = Annotated[Any, "float32", 1]
Times = Annotated[Any, "float64", 1]
Matrix = Annotated[Any, "float32", 2]
Stack = Annotated[Any, "float32", 3]
ReadIds = Annotated[Any, "int32", 1, "read-only"]
ReadBytes = Annotated[Any, "uint8", 1, "read-only"]

NUMPY_VIEWS: dict[int, Any] = {}  # of the tensors that `nothing` gave, by their ids


@functools.cache
def nothing(dtype: torch.dtype, rank: int = 1, device: torch.device | str = "cpu") -> Tensor:
    """An absent array. Most that a small step passes are, so each is made and converted once."""
    tensor = torch.empty([0] * rank, dtype=dtype, device=device)
    if tensor.is_cpu:
        NUMPY_VIEWS[id(tensor)] = tensor.numpy()
    return tensor
