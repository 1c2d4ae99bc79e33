"""Time and peak memory, by phase. docs/runs.md says what each figure counts."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from gnnscale.runtime import resident
from gnnscale.runtime.resident import MIB

WATCH_SECONDS = 0.02
CLEAN_SECONDS = 0.3
REFILL_MIB_PER_SECOND = 4000
CLEAN_PATIENCE = 100  # times as long as a refill takes

Peaks = dict[str, float]  # in MiB


class Meter:
    """`budget` is for the device that computes.

    Past it, `sample` raises MemoryError, and in between samples `on_overflow` is called once.
    """

    def __init__(self, budget: int | None, on_gpu: bool, on_overflow: Callable[[], None]) -> None:
        self.budget = budget
        self.on_gpu = on_gpu
        self.seconds: dict[str, float] = defaultdict(float)
        self.peaks: dict[str, Peaks] = {}
        self.latest: Peaks = {}  # of the phase under way, since it was last entered
        self.last: Peaks = {}  # of the phase that ended last
        self.cleaned: dict[str, float] = {}  # when each phase last began clean
        self.working: dict[str, float] = {}  # and what it took then
        self.idle_on_gpu = 0
        self.mapped = 0
        self.lock = threading.RLock()
        self.mark_idle()
        threading.Thread(target=self._watch, args=[on_overflow], daemon=True).start()

    @property
    def method(self) -> str:
        return "counters" if resident.has_counters() else "sampled"

    def mark_idle(self) -> None:
        """Take what is resident now as the interpreter's."""
        resident.release_freed()
        self.idle = resident.usage().private

    def mark_idle_on_gpu(self) -> None:
        """Take what is allocated now as the graph's own arrays and the libraries' workspaces."""
        self.idle_on_gpu = torch.cuda.memory_allocated() if self.on_gpu else 0

    @contextmanager
    def phase(self, name: str, repeats: bool = False) -> Iterator[None]:
        """What an earlier phase freed is first given back, since it is not this one's.

        Faulting it in again would slow epochs of few steps by half. So a phase that `repeats` does
        that only now and then, and in between keeps its last `working`.
        """
        start = time.perf_counter()
        refill = max(self.working.values(), default=0) / REFILL_MIB_PER_SECOND
        is_due = start > self.cleaned.get(name, 0) + max(CLEAN_SECONDS, refill * CLEAN_PATIENCE)
        is_clean = not repeats or is_due or self._exceeds(self.last, share=0.5)
        if is_clean:
            resident.release_freed()
            self.cleaned[name] = start
        self._sample_host()
        with self.lock:
            self.latest = {}
        if self.on_gpu:
            torch.cuda.reset_peak_memory_stats()
        try:
            yield
            self.sample()
        finally:
            with self.lock:
                self.last = dict(self.latest)
            if is_clean or self.on_gpu:
                self.working[name] = self.last.get("working", 0)
            self.last["working"] = self.working[name]
            self.include({name: time.perf_counter() - start}, {name: self.last})

    def sample(self) -> None:
        """Note the peaks since the last sample, and hold the run to its budget."""
        self._sample_host()
        if self.on_gpu:
            allocated = torch.cuda.max_memory_allocated()
            self._note(
                device=allocated,
                budgeted=torch.cuda.max_memory_reserved(),
                working=allocated - self.idle_on_gpu,
            )
        if self._exceeds(self.latest):
            raise MemoryError

    def include(self, seconds: dict[str, float], peaks: dict[str, Peaks]) -> None:
        for name, spent in seconds.items():
            self.seconds[name] += spent
        for name, figures in peaks.items():
            self.peaks[name] = _highest(self.peaks.get(name, {}), figures)

    def summary(self) -> dict[str, Any]:
        overall: Peaks = {}
        for peaks in self.peaks.values():
            overall = _highest(overall, peaks)
        working = self.peaks.get("train", {}).get("working")
        return {**overall, "working": working, "phases": self.peaks}

    def _exceeds(self, peaks: Peaks, share: float = 1.0) -> bool:
        return self.budget is not None and peaks.get("budgeted", 0) * MIB > share * self.budget

    def _watch(self, on_overflow: Callable[[], None]) -> None:
        while self.on_gpu or not self._exceeds(self.latest):
            time.sleep(WATCH_SECONDS)
            self._sample_host()
        on_overflow()

    def _sample_host(self) -> None:
        """There is a high-water mark only of the whole, so mapped pages are subtracted from it.

        That is exact while they do not change, which is why samples are taken often.
        """
        with self.lock:
            now = resident.usage(reset_peak=True)
            private = now.private
            if now.mapped >= self.mapped:
                private = max(private, now.peak - now.mapped)
            self.mapped = now.mapped
            self._note(host=now.peak, mapped=now.mapped)
            if not self.on_gpu:
                self._note(budgeted=private, working=max(private - self.idle, 0))

    def _note(self, **sizes: int) -> None:
        with self.lock:
            self.latest = _highest(self.latest, {name: size / MIB for name, size in sizes.items()})


def _highest(old: Peaks, new: Peaks) -> Peaks:
    return old | {name: round(max(value, old.get(name, 0)), 1) for name, value in new.items()}
