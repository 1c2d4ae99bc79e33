"""How much memory a process holds, and how much of that is files, which the system can drop.

Linux counts both exactly. Elsewhere, as on macOS and under gVisor, psutil gives only the whole,
and the files that gnnscale has mapped are taken off it.
"""

import ctypes
import functools
import mmap
import os
import re
import resource
import sys
import weakref
from contextlib import suppress
from typing import IO, NamedTuple

import psutil

from gnnscale.runtime import limits
from gnnscale.runtime.pool import pool
from gnnscale.runtime.reading import note_mapping

MIB = 2**20
INTERPRETER_BYTES = 256 * MIB  # roughly, with torch and the kernels loaded
LARGE_BLOCK = 12 * MIB  # from which the allocator asks the system for each block
_MAP_NORESERVE = 0x4000  # or Linux refuses a private mapping that is larger than memory
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3

_libc = ctypes.CDLL(None)


class Usage(NamedTuple):
    """In bytes."""

    peak: int  # resident, at its highest since the last reading where the system tells, else now
    mapped: int
    private: int


class _Estimate:
    """Usage where the system tells only the whole."""

    def __init__(self) -> None:
        self.mappings: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()
        self.most_mapped = 0
        self.libraries: int | None = None

    def add(self, pages: mmap.mmap) -> None:
        self.mappings.add(pages)
        if len(pages) < machine_free_bytes() // 4:
            pages[:: mmap.PAGESIZE]  # so that what is taken off is indeed resident

    def usage(self) -> Usage:
        files = sum(map(len, list(self.mappings)))
        self.most_mapped = max(self.most_mapped, files)
        try:
            whole = psutil.Process().memory_info().rss
        except (OSError, psutil.Error):  # Linux with no /proc at all tells only the peak, in KiB
            whole = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
            files = self.most_mapped
        if self.libraries is None:  # whatever the first reading holds beyond an interpreter
            self.libraries = max(0, whole - files - INTERPRETER_BYTES)
        mapped = min(whole, self.libraries + files)
        return Usage(whole, mapped, whole - mapped)


_estimate = _Estimate()


@functools.cache
def has_counters() -> bool:
    with suppress(OSError):
        _reset_peak()
        return {"VmHWM", "RssAnon", "RssFile", "RssShmem"} <= _status("self").keys()
    return False


def usage(reset_peak: bool = False) -> Usage:
    if has_counters():
        status = _status("self")
        if reset_peak:
            _reset_peak()
        return Usage(status["VmHWM"], status["RssFile"] + status["RssShmem"], status["RssAnon"])
    return _estimate.usage()


def private_bytes_of(process: int) -> int:
    """Of another process; 0 where the system cannot tell."""
    with suppress(OSError):
        return _status(str(process)).get("RssAnon", 0)
    return 0


def machine_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def machine_free_bytes() -> int:
    try:
        return psutil.virtual_memory().available
    except OSError:  # psutil reads /proc on Linux
        return machine_bytes() // 2


def map_file(file: IO[bytes], writes_back: bool = False) -> mmap.mmap:
    """Writable either way, since torch and Numba take only such arrays."""
    flags = mmap.MAP_SHARED if writes_back else mmap.MAP_PRIVATE
    if sys.platform == "linux":
        flags |= _MAP_NORESERVE
    pages = mmap.mmap(file.fileno(), 0, flags)
    note_mapping(pages, file)
    if not has_counters():
        _estimate.add(pages)
    return pages


def tune_allocator() -> None:
    """Reuse small blocks, whose page faults would cost more than their use; return large ones."""
    if hasattr(_libc, "malloc_trim"):  # glibc
        _libc.mallopt(_M_MMAP_THRESHOLD, LARGE_BLOCK)
        _libc.mallopt(_M_TRIM_THRESHOLD, 64 * MIB)


def release_freed() -> None:
    pool.release()
    if hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(0)


def _status(process: str) -> dict[str, int]:
    text = (limits.PROC / process / "status").read_text()
    return {name: int(kib) * 1024 for name, kib in re.findall(r"\n(\w+):\s+(\d+) kB", text)}


def _reset_peak() -> None:
    (limits.PROC / "self" / "clear_refs").write_text("5")
