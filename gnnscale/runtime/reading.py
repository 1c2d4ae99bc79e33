"""Reading a mapped file through its descriptor: in one ordered sweep, or at places named ahead."""

import fcntl
import mmap
import os
import weakref
from collections.abc import Iterator
from contextlib import suppress
from itertools import cycle
from typing import IO, NamedTuple

import numpy as np

from gnnscale.runtime.threads import map_ahead

ALIGNMENT = 4096  # of a read that goes past the page cache
IN_FLIGHT = 3  # reads


class MappedFile(NamedTuple):
    descriptor: int
    address: int
    size: int

    def will_need(self, offsets: np.ndarray, size: int) -> None:
        """Start to read so many bytes at each offset, without waiting."""
        if hasattr(os, "posix_fadvise"):
            for offset in offsets.tolist():
                os.posix_fadvise(self.descriptor, offset, size, os.POSIX_FADV_WILLNEED)

    def sweep(self, spans: list[tuple[int, int]]) -> Iterator[np.ndarray]:
        """The bytes at each offset and size, valid until the next are asked for.

        Later ones are read meanwhile. Where it can, it leaves the page cache to the graph's edges.
        """
        longest = max((size for _, size in spans), default=0) + 2 * ALIGNMENT
        buffers = [mmap.mmap(-1, longest, mmap.MAP_PRIVATE) for _ in range(IN_FLIGHT + 1)]
        with suppress(AttributeError, OSError):  # not every system or file system has it
            fcntl.fcntl(self.descriptor, fcntl.F_SETFL, os.O_DIRECT)
        return map_ahead(
            lambda job: self._read(*job[0], job[1]), zip(spans, cycle(buffers)), IN_FLIGHT
        )

    def _read(self, offset: int, size: int, buffer: mmap.mmap) -> np.ndarray:
        skipped = offset % ALIGNMENT
        whole = memoryview(buffer)[: -(-(skipped + size) // ALIGNMENT) * ALIGNMENT]
        done = 0
        while done < skipped + size:
            count = os.preadv(self.descriptor, [whole[done:]], offset - skipped + done)
            if not count:
                raise OSError("A file of the cache was cut short while it was in use. Run again.")
            done += count
        return np.frombuffer(buffer, np.uint8, size, skipped)


_files: weakref.WeakKeyDictionary[mmap.mmap, MappedFile] = weakref.WeakKeyDictionary()


def note_mapping(pages: mmap.mmap, file: IO[bytes]) -> None:
    descriptor = os.dup(file.fileno())
    weakref.finalize(pages, os.close, descriptor)
    _files[pages] = MappedFile(descriptor, np.frombuffer(pages, np.uint8).ctypes.data, len(pages))


def file_at(address: int) -> MappedFile | None:
    """The file that is mapped there, if it is one of ours."""
    files = list(_files.values())
    return next((file for file in files if 0 <= address - file.address < file.size), None)
