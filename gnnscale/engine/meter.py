"""Time and peak memory, by phase, from what Linux and torch report of this process."""

import ctypes
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from gnnscale.memory import MIB, read_mib

_libc = ctypes.CDLL(None)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3

WATCH_SECONDS, CLEAN_SECONDS = 0.02, 0.3

Peaks = dict[str, float]


def tune_allocator() -> None:
    """Reuse small blocks, whose page faults would cost more than their use; return large ones."""
    _libc.mallopt(_M_MMAP_THRESHOLD, 12 * MIB)
    _libc.mallopt(_M_TRIM_THRESHOLD, 64 * MIB)


class Meter:
    """Peaks in MiB for each phase. docs/runs.md says what each one counts."""

    def __init__(self, budget: int | None = None) -> None:
        self.budget, self.gpu = budget, False
        self.seconds: dict[str, float] = defaultdict(float)
        self.peaks: dict[str, Peaks] = {}
        self.latest: Peaks = {}  # of the phase under way, since it was last entered
        self.last: Peaks = {}  # of the phase that ended last
        self.cleaned: dict[str, float] = {}  # when each phase last began clean
        self.working: dict[str, float] = {}  # and what it took then
        self.earlier_seconds = 0.0  # spent before a resume
        self.held = 0.0  # on a GPU, by the graph's own arrays
        self.mapped, self.lock = 0.0, threading.Lock()
        self.mark_idle()
        threading.Thread(target=self._watch, daemon=True).start()

    def mark_idle(self) -> None:
        """Take what is resident now as the interpreter's."""
        _libc.malloc_trim(0)
        self.idle = read_mib("/proc/self/status")["RssAnon"]

    @contextmanager
    def phase(self, name: str, repeats: bool = False) -> Iterator[None]:
        """What an earlier phase freed is first given back, since it is not this one's.

        Faulting it in again would slow epochs of a few milliseconds by half. So a phase that
        `repeats` does that a few times a second, and in between keeps its last `working`.
        """
        start = time.perf_counter()
        is_clean = (
            not repeats or bool(self.budget) or start > self.cleaned.get(name, 0) + CLEAN_SECONDS
        )
        if is_clean:
            _libc.malloc_trim(0)
            self.cleaned[name] = start
        self._sample_host()
        with self.lock:
            self.latest = {}
        if self.gpu:
            torch.cuda.reset_peak_memory_stats()
        try:
            yield
            self.sample()
        finally:
            with self.lock:
                self.last = dict(self.latest)
            if is_clean or self.gpu:
                self.working[name] = self.last.get("working", 0)
            self.last["working"] = self.working[name]
            self.include({name: time.perf_counter() - start}, {name: self.last})

    def sample(self) -> None:
        """Note the peaks since the last sample, and hold the run to its budget."""
        self._sample_host()
        if self.gpu:
            allocated, reserved = (
                torch.cuda.max_memory_allocated() / MIB,
                torch.cuda.max_memory_reserved() / MIB,
            )
            with self.lock:
                self.latest = _highest(
                    self.latest,
                    {"device": allocated, "budgeted": reserved, "working": allocated - self.held},
                )
        if self.budget and self.latest["budgeted"] * MIB > self.budget:
            raise MemoryError

    def _watch(self) -> None:
        while True:
            time.sleep(WATCH_SECONDS)
            self._sample_host()

    def _sample_host(self) -> None:
        """Linux keeps a high-water mark only of the whole, so mapped pages are subtracted from it.

        That is exact while they do not change, which is why samples are taken often.
        """
        with self.lock:
            status = read_mib("/proc/self/status")
            Path("/proc/self/clear_refs").write_text("5")
            before, self.mapped = self.mapped, status["RssFile"] + status["RssShmem"]
            pinned = max(
                status["RssAnon"], status["VmHWM"] - self.mapped if self.mapped >= before else 0
            )
            now = {"host": status["VmHWM"], "mapped": self.mapped}
            if not self.gpu:
                now |= {"budgeted": pinned, "working": max(pinned - self.idle, 0)}
            self.latest = _highest(self.latest, now)

    def include(self, seconds: dict[str, float], peaks: dict[str, Peaks]) -> None:
        for name, spent in seconds.items():
            self.seconds[name] += spent
        for name, found in peaks.items():
            self.peaks[name] = _highest(self.peaks.get(name, {}), found)

    def summary(self) -> dict[str, Any]:
        overall: Peaks = {}
        for peaks in self.peaks.values():
            overall = _highest(overall, peaks)
        return {
            **overall,
            "working": self.peaks.get("train", {}).get("working"),
            "phases": self.peaks,
        }


def _highest(old: Peaks, new: Peaks) -> Peaks:
    return old | {name: round(max(value, old.get(name, 0)), 1) for name, value in new.items()}
