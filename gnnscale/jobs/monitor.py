"""Watches the training loop: times it, meters it, shows it, and lets it be interrupted."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

from gnnscale.engine.loop import WARM_UP_STEPS, Epoch, Loop, Observer
from gnnscale.runtime import signals
from gnnscale.runtime.console import Bar, say
from gnnscale.runtime.meter import Meter


@dataclass
class Timing:
    seconds_to_best: float = 0.0
    timed_steps: int = 0
    step_seconds: float = 0.0


class Monitor(Observer):
    def __init__(self, loop: Loop, meter: Meter, timing: Timing, bar: Bar) -> None:
        self.loop = loop
        self.meter = meter
        self.timing = timing
        self.bar = bar
        self.has_planned = False

    @contextmanager
    def training(self) -> Iterator[None]:
        before = self.meter.seconds["train"]
        with self.meter.phase("train", repeats=True):
            yield
        self.epoch_seconds = self.meter.seconds["train"] - before
        self.epoch_peaks = self.meter.last

    @contextmanager
    def stepping(self) -> Iterator[None]:
        start = time.perf_counter()
        with signals.uninterrupted():
            yield
        if self.loop.progress.steps > WARM_UP_STEPS:
            self.timing.timed_steps += 1
            self.timing.step_seconds += time.perf_counter() - start

    def evaluating(self) -> AbstractContextManager[None]:
        return self.meter.phase("evaluate", repeats=True)

    def recording(self) -> AbstractContextManager[None]:
        return signals.uninterrupted()

    def saw_losses(self, losses: list[float]) -> None:
        self.meter.sample()
        progress = self.loop.progress
        note = None  # after the first epoch, the last one's line stays
        if losses and not progress.epoch:
            note = f"loss {losses[-1]:.4f}  memory {self.meter.latest['working']:,.0f} MiB"
        self.bar.update(progress.steps, note)

    def saw_plan(self, steps: int, seconds: float) -> None:
        self.timing.step_seconds += seconds
        if not self.has_planned:
            epoch = seconds * self.loop.progress.epoch_length / steps
            say(
                f"Reading the rows of {steps:,} steps took {seconds:,.0f} s, so an epoch will "
                f"spend about {epoch:,.0f} s on the disk"
            )
        self.has_planned = True

    def line(self, epoch: Epoch) -> dict[str, Any]:
        """The epoch with what it cost, as metrics.jsonl holds it."""
        elapsed = self.meter.seconds["train"] + self.meter.seconds["evaluate"]
        if epoch.epoch == self.loop.progress.best_epoch:
            self.timing.seconds_to_best = elapsed
        return epoch._asdict() | {
            "seconds": round(self.epoch_seconds, 5),
            "elapsed": round(elapsed, 4),
            "working_mib": self.epoch_peaks["working"],
            "host_mib": self.epoch_peaks["host"],
        }
