"""Scratch space on disk, for what may not fit in memory."""

import tempfile
from typing import IO, Any

import numpy as np

from gnnscale.folders import cache_folder


def scratch_file() -> IO[bytes]:
    """A file with no name, so that nothing is left of it however the process ends."""
    cache_folder().mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryFile(dir=cache_folder())


class Spool:
    """An array that grows on disk, and is then mapped."""

    def __init__(self, dtype: Any) -> None:
        self.dtype, self.size, self.file = dtype, 0, scratch_file()

    def append(self, values: Any) -> None:
        values = np.ascontiguousarray(np.asarray(values), self.dtype)
        self.file.write(values.data)
        self.size += values.size

    def array(self) -> np.ndarray:
        with self.file:
            self.file.flush()
            return (
                np.asarray(np.memmap(self.file, self.dtype, "r+"))
                if self.size
                else np.empty(0, self.dtype)
            )
