"""Large blocks of memory, kept from one step for the next.

The system zeroes each fresh page, which can take a third of a step. An allocator that keeps
freed memory leaves holes, and so raises the peak. This one holds hardly more than has been in
use at once.
"""

import mmap
import threading
import weakref
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

SLACK = 1.25  # batches differ a little in size; what is never touched costs nothing
LEEWAY = 2**23  # bytes, since a step wants one mix of sizes going forward and another going back


@dataclass(eq=False)
class _Block:
    pages: mmap.mmap
    touched: int = 0


@dataclass
class Pool:
    most_spare: int = 0
    _spare: list[_Block] = field(default_factory=list)
    _in_use: int = 0
    _peak: int = 0
    _lock: threading.RLock = field(default_factory=threading.RLock)

    def take(self, size: int) -> np.ndarray:
        """So many bytes, which come back when nothing refers to them any more."""
        whole = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
        with self._lock:
            block = self._reused(whole) or _Block(_fresh(int(SLACK * whole)))
            block.touched = max(block.touched, whole)
            self._in_use += block.touched
            self._peak = max(self._peak, self._in_use)
            self._trim(self._peak + LEEWAY - self._in_use)
        array = np.frombuffer(block.pages, np.uint8, size)
        weakref.finalize(array, self._give_back, block).atexit = False
        return array

    def release(self) -> None:
        with self._lock:
            self._trim(0)
            self._peak = self._in_use

    def _reused(self, size: int) -> _Block | None:
        """The smallest that is large enough, unless it is better kept for a larger array."""
        fitting = (block for block in self._spare if size <= len(block.pages))
        block = min(fitting, key=lambda block: block.touched, default=None)
        if block is None:
            return None
        if block.touched > SLACK * size:
            if self._in_use + size + block.touched <= self._peak + LEEWAY:
                return None
            block.touched = size
            block.pages.madvise(mmap.MADV_DONTNEED, block.touched)
        self._spare.remove(block)
        return block

    def _give_back(self, block: _Block) -> None:
        with self._lock:
            self._in_use -= block.touched
            self._spare.append(block)
            self._trim(self.most_spare)

    def _trim(self, room: int) -> None:
        """Keep the largest blocks that fit."""
        kept = []
        for block in sorted(self._spare, key=lambda block: -block.touched):
            if block.touched <= room:
                kept.append(block)
                room -= block.touched
        self._spare = kept


def _fresh(size: int) -> mmap.mmap:
    try:
        pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError from error
    with suppress(AttributeError, OSError):  # not every system has huge pages
        pages.madvise(mmap.MADV_HUGEPAGE)
    return pages


pool = Pool()
