"""Annotations that give an array's element type and rank. Every array is contiguous.

Callers pass tensors and kernels see their memory, so to a type checker these are Any.
"""

from typing import Annotated, Any

Ids = Annotated[Any, "int32", 1]
IdMatrix = Annotated[Any, "int32", 2]
Offsets = Annotated[Any, "int64", 1]
Bits = Annotated[Any, "int64", 2]  # a word for each 64 columns of a matrix
Halves = Annotated[Any, "uint16", 1]  # the bits of bfloat16 numbers
Shorts = Annotated[Any, "int16", 2]
Floats = Annotated[Any, "float32", 1]
Matrix = Annotated[Any, "float32", 2]
Stack = Annotated[Any, "float32", 3]
ReadIds = Annotated[Any, "int32", 1, "read-only"]
ReadBytes = Annotated[Any, "uint8", 1, "read-only"]
