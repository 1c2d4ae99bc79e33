"""The training loop: epochs, early stopping and checkpoints."""

import io
import math
import time
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.console import Bar, bar, console, log, say
from gnnscale.engine.learner import Learner, Predictor
from gnnscale.engine.meter import Meter
from gnnscale.errors import UserError
from gnnscale.records import RunFolder

WARM_UP_STEPS = 3  # left out of the mean step time
SAVE_SECONDS = 0.5  # epochs shorter than this are saved several at a time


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
    best_epoch: int = 0
    best_val: float = -math.inf
    best_loss: float = math.inf
    seconds_to_best: float = 0.0
    timed_steps: int = 0
    step_seconds: float = 0.0


class Fit:
    def __init__(
        self,
        learner: Learner,
        predictor: Predictor,
        schedule: Schedule,
        meter: Meter,
        folder: RunFolder,
    ) -> None:
        self.learner, self.predictor, self.schedule = learner, predictor, schedule
        self.meter, self.folder, self.progress = meter, folder, Progress()
        self.best: dict[str, Tensor] = {}
        self.unsaved: list[dict[str, Any]] = []
        self.saved_at = time.monotonic()

    def run(self) -> None:
        """Train until the schedule ends, and leave the network with its best weights."""
        steps = min(
            self.schedule.epochs * self.learner.sampler.steps, self.schedule.max_steps or math.inf
        )
        with bar("Training", steps) as shown:
            while not self._is_over():
                self._epoch(shown)
                if self._is_over() or time.monotonic() > self.saved_at + SAVE_SECONDS:
                    self._save()
        self.learner.network.load_state_dict(self.best)

    def evaluate(self, nodes: Tensor) -> tuple[float, float]:
        """The score and the mean loss."""
        with self.meter.phase("evaluate"):
            outputs, task = self.predictor(nodes), self.learner.task
            labels = self.predictor.data.labels.index_select(0, nodes)
            return task.score(outputs, labels), float(task.losses(outputs, labels).mean())

    def _is_over(self) -> bool:
        done, plan = self.progress, self.schedule
        stale = done.epoch - done.best_epoch >= (plan.patience or math.inf)
        return stale or done.epoch >= plan.epochs or done.steps >= (plan.max_steps or math.inf)

    def _epoch(self, shown: Bar) -> None:
        done, start = self.progress, time.perf_counter()
        with self.meter.phase("train"):
            loss = self._train(shown)
        memory, trained = self.meter.latest, time.perf_counter()
        val, val_loss = self.evaluate(self.predictor.data.val)
        self._check(val_loss)
        done.epoch += 1
        elapsed = self.meter.seconds["train"] + self.meter.seconds["evaluate"]
        if (val, -val_loss) > (done.best_val, -done.best_loss):
            done.best_epoch, done.best_val, done.best_loss = done.epoch, val, val_loss
            done.seconds_to_best = elapsed
            self.best = {
                name: value.clone() for name, value in self.learner.network.state_dict().items()
            }
        self.unsaved.append(
            {
                "epoch": done.epoch,
                "loss": loss,
                "val": val,
                "val_loss": val_loss,
                "steps": done.steps,
                "seconds": round(trained - start, 5),
                "elapsed": round(elapsed, 4),
                "working_mib": memory["working"],
                "host_mib": memory["host"],
            }
        )
        shown_loss = "none" if loss is None else f"{loss:.4f}"
        line = f"epoch {done.epoch}  loss {shown_loss}  val {val:.4f}  memory {memory['working']:,.0f} MiB"
        shown.update(done.steps, line)
        (log.info if console.is_terminal else say)(line)

    def _train(self, shown: Bar) -> float | None:
        """One epoch's steps, and their mean loss."""
        done, seed, losses = self.progress, self.schedule.seed, []
        key = ops.Key.of(seed, done.epoch)
        torch.default_generator.manual_seed(int(key) % 2**63)  # for layers that draw from torch
        self.learner.start_epoch()
        for step, items in enumerate(self.learner.sampler.epoch(key)):
            if done.steps == self.schedule.max_steps:
                break
            start = time.perf_counter()
            loss = self.learner.step(items, ops.Key.of(seed, done.epoch, step))
            done.steps += 1
            if loss is not None:
                losses.append(self._check(float(loss)))
            self.meter.sample()
            if not done.epoch and losses:
                shown.update(
                    done.steps,
                    f"loss {losses[-1]:.4f}  memory {self.meter.latest['working']:,.0f} MiB",
                )
            else:
                shown.update(done.steps)
            if done.steps > WARM_UP_STEPS:
                done.timed_steps += 1
                done.step_seconds += time.perf_counter() - start
        return sum(losses) / len(losses) if losses else None

    def _check(self, loss: float) -> float:
        if not math.isfinite(loss):
            raise UserError(
                f"The loss became {loss} at step {self.progress.steps}. The likely cause is a learning "
                "rate or features that are too large: lower train.lr, or try model.norm=layer."
            )
        return loss

    def _save(self) -> None:
        state = {
            "progress": asdict(self.progress),
            "weights": self.learner.network.state_dict(),
            "best": self.best,
            "optimizer": self.learner.optimizer.state,
        }
        self.folder.append_metrics(self.unsaved)
        if self.progress.best_epoch >= self.unsaved[0]["epoch"]:
            self.folder.write(self.folder.best, _serialized(self.best))
        self.folder.write(self.folder.state, _serialized(state))
        self.unsaved, self.saved_at = [], time.monotonic()


def _serialized(content: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()
    torch.save(content, buffer)
    return buffer.getvalue()
