"""The training loop: epochs, early stopping, and the state to resume from."""

import math
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.console import Bar, bar
from gnnscale.engine.evaluation import evaluate
from gnnscale.engine.infer import Inference
from gnnscale.engine.journal import Journal
from gnnscale.engine.learner import Learner
from gnnscale.engine.meter import Meter
from gnnscale.errors import UserError

WARM_UP_STEPS = 3  # left out of the mean step time
LOOK_SECONDS = 0.25  # between looks at the loss, each of which makes the host wait for a GPU

Step = Callable[[Tensor, ops.Key], Tensor | None]


@dataclass(frozen=True)
class Schedule:
    seed: int
    epochs: int
    max_steps: int | None
    patience: int | None


@dataclass
class Progress:
    epoch: int = 0  # finished ones
    steps: int = 0
    epoch_length: int = 0
    epoch_steps: int = 0  # taken in the epoch under way
    loss_sum: float = 0.0  # likewise
    loss_count: int = 0
    best_epoch: int = 0
    best_val: float = -math.inf
    best_loss: float = math.inf
    seconds_to_best: float = 0.0
    timed_steps: int = 0
    step_seconds: float = 0.0


@dataclass
class Fit:
    learner: Learner
    step: Step  # the learner's own, or a wrapper of it
    inference: Inference
    schedule: Schedule
    meter: Meter
    journal: Journal
    progress: Progress = field(default_factory=Progress)
    best: dict[str, Tensor] = field(default_factory=dict)

    def run(self) -> None:
        """Train until the schedule ends, and leave the network with its best weights."""
        learner, plan = self.learner, self.schedule
        steps = plan.epochs * -(-learner.sampler.steps // learner.ranks.count)
        try:
            with bar("Training", min(steps, plan.max_steps or steps)) as shown:
                while not self._is_over():
                    self._epoch(shown)
                    if self._is_over() or self.journal.is_due():
                        with _uninterrupted():
                            self.journal.save(self.state())
        except KeyboardInterrupt:
            # A history is not saved, so such a run goes back to the start of its epoch.
            if not (learner.history and self.progress.epoch_steps):
                self.journal.save(self.state())
            raise
        learner.network.load_state_dict(self.best)

    def evaluate(self, nodes: Tensor) -> tuple[dict[str, Any], float]:
        with self.meter.phase("evaluate", repeats=nodes is self.inference.data.val):
            return evaluate(self.inference, self.learner.task, nodes, self.learner.ranks)

    def state(self) -> dict[str, Any]:
        return {
            "progress": asdict(self.progress),
            "weights": self.learner.network.state_dict(),
            "best": self.best,
            "optimizer": self.learner.optimizer.state,
            "seconds": dict(self.meter.seconds),
            "peaks": self.meter.peaks,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.progress, self.best = Progress(**state["progress"]), state["best"]
        self.learner.network.load_state_dict(state["weights"])
        self.learner.optimizer.restore(state["optimizer"])
        self.meter.include(state["seconds"], state["peaks"])
        self.meter.earlier_seconds = sum(state["seconds"].values())

    def is_stale(self) -> bool:
        """Whether validation has not improved for as long as the patience lasts."""
        done = self.progress
        return done.epoch - done.best_epoch >= (self.schedule.patience or math.inf)

    def _is_over(self) -> bool:
        done, plan = self.progress, self.schedule
        spent = done.steps >= (plan.max_steps or math.inf) and not done.epoch_steps
        return self.is_stale() or spent or done.epoch >= plan.epochs

    def _epoch(self, shown: Bar) -> None:
        done, learner, before = self.progress, self.learner, self.meter.seconds["train"]
        with self.meter.phase("train", repeats=True):
            self._train(shown)
        memory = self.meter.last
        learner.ranks.average_buffers(learner.network)
        scores, val_loss = self.evaluate(self.inference.data.val)
        val, elapsed = (
            scores[learner.task.metric],
            self.meter.seconds["train"] + self.meter.seconds["evaluate"],
        )
        self._check(val_loss)
        with _uninterrupted():
            loss = done.loss_sum / done.loss_count if done.loss_count else None
            done.epoch, done.epoch_steps, done.loss_sum, done.loss_count = done.epoch + 1, 0, 0.0, 0
            if (val, -val_loss) > (done.best_val, -done.best_loss):
                done.best_epoch, done.best_val, done.best_loss = done.epoch, val, val_loss
                done.seconds_to_best = elapsed
                weights = learner.network.state_dict()
                self.best = {name: value.to("cpu", copy=True) for name, value in weights.items()}
            line = {
                "epoch": done.epoch,
                "loss": loss,
                "val": val,
                "val_loss": val_loss,
                "steps": done.steps,
            }
            seconds = {
                "seconds": round(self.meter.seconds["train"] - before, 5),
                "elapsed": round(elapsed, 4),
            }
            mib = {"working_mib": memory["working"], "host_mib": memory["host"]}
            shown.update(done.steps, self.journal.note(line | seconds | mib))

    def _train(self, shown: Bar) -> None:
        done, learner, seed = self.progress, self.learner, self.schedule.seed
        home, ranks = learner.placement.home, learner.ranks
        learner.start_epoch()
        batches = learner.sampler.epoch(
            ops.Key.of(seed, done.epoch, device=home), ranks.rank, ranks.count
        )
        if done.epoch_length != len(batches):  # a resume has changed the batches
            done.epoch_length, done.epoch_steps = len(batches), 0
        batches = batches[done.epoch_steps :][
            : max(0, (self.schedule.max_steps or 2**63) - done.steps)
        ]
        losses: list[Tensor] = []
        looked = time.perf_counter()
        try:
            for taken, items in enumerate(batches, 1):
                start = time.perf_counter()
                with _uninterrupted():
                    # For layers that draw from torch, so that they too repeat after a resume.
                    torch.default_generator.manual_seed(
                        hash((seed, done.steps, ranks.rank)) % 2**32
                    )
                    loss = self.step(
                        items, ops.Key.of(seed, done.epoch, done.epoch_steps, device=home)
                    )
                    losses += [] if loss is None else [loss]
                    done.steps, done.epoch_steps = done.steps + 1, done.epoch_steps + 1
                if (
                    start > looked + LOOK_SECONDS
                    or taken == len(batches)
                    or done.steps <= WARM_UP_STEPS
                ):
                    self._look(losses, shown)
                    looked = start
                if done.steps > WARM_UP_STEPS:
                    done.timed_steps += 1
                    done.step_seconds += time.perf_counter() - start
        except KeyboardInterrupt:
            self._look(losses, shown)
            raise

    def _look(self, losses: list[Tensor], shown: Bar) -> None:
        """Count the losses that have piled up, and the memory."""
        done, values = self.progress, torch.stack(losses).tolist() if losses else []
        losses.clear()
        for value in values:
            done.loss_sum, done.loss_count = done.loss_sum + self._check(value), done.loss_count + 1
        self.meter.sample()
        first = values and not done.epoch  # later, the note is the last epoch's line
        shown.update(
            done.steps,
            f"loss {values[-1]:.4f}  memory {self.meter.latest['working']:,.0f} MiB"
            if first
            else None,
        )

    def _check(self, loss: float) -> float:
        if not math.isfinite(loss):
            raise UserError(
                f"The loss became {loss} by step {self.progress.steps}. The likely cause is a "
                "learning rate or features that are too large: lower train.lr, or try "
                "model.norm=layer."
            )
        return loss


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold a request to stop until the state is whole again."""
    asked: list[int] = []
    usual = signal.signal(signal.SIGTERM, lambda number, _: asked.append(number))
    try:
        yield
    finally:
        # After one request, a second must not cut the saving short.
        signal.signal(signal.SIGTERM, signal.SIG_IGN if asked else usual)
        if asked:
            raise KeyboardInterrupt
