"""Time and peak memory, by phase, from what Linux reports of this process."""

import ctypes
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gnnscale.memory import read_mib

_libc = ctypes.CDLL(None)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune_allocator() -> None:
    """Reuse small blocks, whose page faults would cost more than their use; return large ones."""
    _libc.mallopt(_M_MMAP_THRESHOLD, 12 * 2**20)
    _libc.mallopt(_M_TRIM_THRESHOLD, 64 * 2**20)


class Meter:
    """Peaks in MiB for each phase:

    - `host`: resident memory, mapped files included;
    - `budgeted`: the part of it that the system cannot drop;
    - `working`: that, less the idle interpreter with its libraries.
    """

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self.peaks: dict[str, dict[str, float]] = {}
        self.latest: dict[str, float] = {}  # of the phase under way, since it was last entered
        self.mark_idle()

    def mark_idle(self) -> None:
        """Take what is resident now as the interpreter's."""
        _libc.malloc_trim(0)
        self.idle = read_mib("/proc/self/status")["RssAnon"]

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        start, self.latest = time.perf_counter(), {}
        _libc.malloc_trim(0)  # what an earlier phase freed is not this one's
        self._reset()
        try:
            yield
        finally:
            self.sample()
            self.peaks[name] = _highest(self.peaks.get(name, {}), self.latest)
            self.seconds[name] += time.perf_counter() - start

    def sample(self) -> None:
        """Note the peak since the last sample.

        The system keeps a high-water mark only of the whole, so mapped pages are subtracted as
        they stand now. Sampling at every step keeps that exact while they are still growing.
        """
        status = read_mib("/proc/self/status")
        self._reset()
        budgeted = max(status["VmHWM"] - status["RssFile"] - status["RssShmem"], status["RssAnon"])
        now = {
            "host": status["VmHWM"],
            "budgeted": budgeted,
            "working": max(budgeted - self.idle, 0),
        }
        self.latest = _highest(self.latest, now)

    def summary(self) -> dict[str, object]:
        overall: dict[str, float] = {}
        for peaks in self.peaks.values():
            overall = _highest(overall, peaks)
        working = self.peaks.get("train", {}).get("working")
        return {"device": None, **overall, "working": working, "phases": self.peaks}

    @staticmethod
    def _reset() -> None:
        Path("/proc/self/clear_refs").write_text("5")


def _highest(old: dict[str, float], new: dict[str, float]) -> dict[str, float]:
    return {name: round(max(value, old.get(name, 0)), 1) for name, value in new.items()}
