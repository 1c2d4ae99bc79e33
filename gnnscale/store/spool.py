"""Scratch space on disk, for what may not fit in memory."""

import os
import tempfile
from collections.abc import Iterable
from typing import IO, Any

import numpy as np
import torch
from torch import Tensor

from gnnscale.runtime.folders import cache_folder
from gnnscale.runtime.resident import map_file


def scratch_file() -> IO[bytes]:
    """A file with no name, so that nothing is left of it however the process ends."""
    cache_folder().mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryFile(dir=cache_folder())


class Spool:
    """An array that grows on disk, and is then mapped."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.size = 0
        self.file = scratch_file()

    def append(self, values: Any) -> None:
        values = np.ascontiguousarray(np.asarray(values), self.dtype)
        self.file.write(values.data)
        self.size += values.size

    def array(self) -> np.ndarray:
        with self.file:
            self.file.flush()
            if not self.size:
                return np.empty(0, self.dtype)
            return np.frombuffer(map_file(self.file, writes_back=True), self.dtype)


def spooled_matrix(chunks: Iterable[Tensor], width: int) -> Tensor:
    spool = Spool(np.float32)
    for chunk in chunks:
        spool.append(chunk)
    return torch.from_numpy(spool.array()).view(-1, width)


def scratch_matrix(rows: int, width: int, dtype: Any = np.float32) -> np.ndarray:
    """Numbers in a file. Its space is taken now, so that a full disk is an error and no crash."""
    size = np.dtype(dtype).itemsize * rows * width
    with scratch_file() as file:  # the mapping outlives the file
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, size)
        else:
            for start in range(0, size, 2**24):
                file.write(bytes(min(2**24, size - start)))
            file.flush()
        return np.ndarray((rows, width), dtype, map_file(file, writes_back=True))
