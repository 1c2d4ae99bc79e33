"""Arrays on disk: written in chunks, and memory-mapped."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from torch import Tensor

from gnnscale.runtime.resident import map_file


def map_array(path: Path) -> Tensor:
    layout = np.load(path, mmap_mode="r")
    assert layout.flags.c_contiguous
    with path.open("rb") as file:
        pages = map_file(file)
    return torch.from_numpy(np.ndarray(layout.shape, layout.dtype, pages, layout.offset))


def write_header(file: IO[bytes], dtype: Any, shape: tuple[int, ...]) -> None:
    """NumPy pads it, so that a longer first axis still fits in its place."""
    header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)


@contextmanager
def array_writer(
    path: Path, dtype: Any, width: int | None = None
) -> Iterator[Callable[[Any], None]]:
    """A function that appends rows to an .npy file, whose length need not be known."""
    row = () if width is None else (width,)
    rows = 0

    def append(chunk: Any) -> None:
        nonlocal rows
        rows += len(chunk)
        file.write(np.ascontiguousarray(np.asarray(chunk), dtype).data)

    with path.open("wb") as file:
        write_header(file, dtype, (rows, *row))
        yield append
        file.seek(0)
        write_header(file, dtype, (rows, *row))


def write_array(path: Path, chunks: Iterable[Any], dtype: Any, width: int | None = None) -> None:
    with array_writer(path, dtype, width) as append:
        for chunk in chunks:
            append(chunk)
