"""The training loop, which yields a record of each epoch."""

import math
import time
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.dataset import Dataset, Examples
from gnnscale.core.disk import DiskRows
from gnnscale.core.metrics import merit
from gnnscale.engine.evaluation import Outputs, evaluate
from gnnscale.engine.infer import Inference
from gnnscale.engine.step import Learner
from gnnscale.engine.validation import Validation
from gnnscale.errors import UserError
from gnnscale.tasks.decision import Decision
from gnnscale.tasks.objectives import Judged

WARM_UP_STEPS = 3  # which may compile kernels; each one's loss is looked at
LOOK_SECONDS = 0.25  # between later looks, each of which makes the host wait for a GPU

Step = Callable[[Tensor, ops.Key], Tensor | None]


class Limits(NamedTuple):
    epochs: int
    max_steps: int | None
    patience: int | None  # epochs without a better validation score


class Epoch(NamedTuple):
    epoch: int  # from 1
    loss: float | None
    val: float
    val_loss: float
    steps: int  # of the run so far


class Verdict(NamedTuple):
    val: float
    test: Judged
    decision: Decision | None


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


class Observer:
    """How whoever runs the loop times it, shows it and interrupts it. This one does nothing.

    The loop's state is whole, and so may be saved, anywhere outside `stepping` and `recording`.
    """

    def training(self) -> AbstractContextManager[None]:
        return nullcontext()

    def stepping(self) -> AbstractContextManager[None]:
        return nullcontext()

    def evaluating(self) -> AbstractContextManager[None]:
        return nullcontext()

    def recording(self) -> AbstractContextManager[None]:
        """It lasts until the epoch's record has been consumed."""
        return nullcontext()

    def saw_losses(self, losses: list[float]) -> None:
        """Called a few times a second."""

    def saw_plan(self, steps: int, seconds: float) -> None:
        """The rows of so many steps have been read from the disk."""


@dataclass
class Loop:
    learner: Learner
    step: Step  # the learner's own, or a replay of it
    inference: Inference
    validation: Validation
    seed: int
    limits: Limits
    progress: Progress = field(default_factory=Progress)
    best: dict[str, Tensor] = field(default_factory=dict)  # the best epoch's weights
    _decision: Decision | None = None  # for those
    _undecided: Judged | None = None  # their validation, until the decision is made from that

    def epochs(self, observer: Observer | None = None) -> Generator[Epoch, None, None]:
        """Train until a limit is reached. A consumer may stop sooner."""
        observer = observer or Observer()
        learner = self.learner
        while not self.should_stop:
            with observer.training():
                self._train(observer)
            self._make_room(self.inference.data)
            learner.ranks.average_buffers(learner.network.encoder)
            with observer.evaluating():
                (val,) = self._evaluate(self.validation.inference, self.validation.examples)
                self._check(val.loss)
                score = learner.task.objective.validate(val)
            with observer.recording():
                yield self._finish_epoch(val, score)

    def exact_val(self, answers: Outputs) -> float:
        """Of the best epoch's weights, which the network is left with."""
        if self._load_best():
            return self.progress.best_val
        return self.learner.task.objective.validate(
            *self._evaluate(answers, self.inference.data.val)
        )

    def test(self, answers: Outputs | None = None) -> Verdict:
        """Likewise, with the test from the same pass."""
        data = self.inference.data
        answers = answers or self.inference
        if self._load_best():
            score = self.progress.best_val
            (test,) = self._evaluate(answers, data.test)
        else:
            self._undecided, test = self._evaluate(answers, data.val, data.test)
            score = self.learner.task.objective.validate(self._undecided)
        return Verdict(score, test, self.decision)

    def _load_best(self) -> bool:
        """Return whether that epoch's score is the final one."""
        network = self.learner.network
        network.load_state_dict(self.best)
        return self.validation.is_exact and not network.smooths

    @property
    def decision(self) -> Decision | None:
        """It is not made in each epoch that is the best so far: short ones would do little else."""
        if self._undecided:
            self._decision = self.learner.task.objective.decide(self._undecided)
            self._undecided = None
        return self._decision

    @property
    def is_out_of_patience(self) -> bool:
        progress = self.progress
        return progress.epoch - progress.best_epoch >= (self.limits.patience or math.inf)

    @property
    def should_stop(self) -> bool:
        progress = self.progress
        has_no_steps_left = self._steps_left() == 0 and not progress.epoch_steps
        return self.is_out_of_patience or has_no_steps_left or progress.epoch >= self.limits.epochs

    @property
    def can_resume_here(self) -> bool:
        """A history is not saved, so such a run goes back to the start of its epoch."""
        return not (self.learner.history and self.progress.epoch_steps)

    def state(self) -> dict[str, Any]:
        return {
            "progress": asdict(self.progress),
            "weights": self.learner.network.state_dict(),
            "best": self.best,
            "decision": self.decision and self.decision.to_json(),
            "optimizer": self.learner.optimizer.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.progress = Progress(**state["progress"])
        self.best = state["best"]
        self._decision = Decision.from_json(state.get("decision"))
        self.learner.network.load_state_dict(state["weights"])
        self.learner.optimizer.restore(state["optimizer"])

    def _evaluate(self, outputs: Outputs, *splits: Examples) -> list[Judged]:
        return evaluate(outputs, self.learner.task, splits, self.learner.ranks)

    def _steps_left(self) -> int | None:
        most = self.limits.max_steps
        return None if most is None else max(0, most - self.progress.steps)

    def _train(self, observer: Observer) -> None:
        progress = self.progress
        learner = self.learner
        self._make_room(learner.data)
        learner.start_epoch()
        ranks = learner.ranks
        batches = learner.sampler.epoch(self._key(progress.epoch), ranks.rank, ranks.count)
        if progress.epoch_length != len(batches):  # a resume has changed the batches
            progress.epoch_length = len(batches)
            progress.epoch_steps = 0
        batches = batches[progress.epoch_steps :][: self._steps_left()]
        losses: list[Tensor] = []
        next_look = time.perf_counter() + LOOK_SECONDS
        planned = 0
        try:
            for taken, items in enumerate(batches, 1):
                if taken > planned:
                    planned += self._plan(batches[planned:], observer)
                with observer.stepping():
                    if (loss := self._take_step(items)) is not None:
                        losses.append(loss)
                    is_due = progress.steps <= WARM_UP_STEPS or time.perf_counter() > next_look
                    if is_due or taken == len(batches):
                        observer.saw_losses(self._count(losses))
                        next_look = time.perf_counter() + LOOK_SECONDS
        except KeyboardInterrupt:
            self._count(losses)
            raise

    def _make_room(self, for_data: Dataset) -> None:
        """Training may read a part or a copy of the features. Only one table's rows are held."""
        for data in (self.learner.data, self.inference.data):
            if data.features is not for_data.features and isinstance(data.features, DiskRows):
                data.features.release()

    def _plan(self, batches: list[Tensor], observer: Observer) -> int:
        """How many of these next steps can now be taken without waiting for the disk."""
        progress = self.progress
        start = time.perf_counter()
        numbered = enumerate(batches, progress.epoch_steps)
        steps = self.learner.plan((items, self._key(progress.epoch, n)) for n, items in numbered)
        if steps is None:
            return len(batches)
        observer.saw_plan(steps, time.perf_counter() - start)
        return steps

    def _take_step(self, items: Tensor) -> Tensor | None:
        progress = self.progress
        learner = self.learner
        # For layers that draw from torch, so that they too repeat after a resume.
        seed = hash((self.seed, progress.steps, learner.ranks.rank)) % 2**32
        torch.default_generator.manual_seed(seed)
        if learner.placement.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        learner.optimizer.follow_schedule(progress.steps)
        loss = self.step(items, self._key(progress.epoch, progress.epoch_steps))
        progress.steps += 1
        progress.epoch_steps += 1
        return loss

    def _key(self, *numbers: int) -> ops.Key:
        return ops.Key.of(self.seed, *numbers, device=self.learner.placement.home)

    def _count(self, losses: list[Tensor]) -> list[float]:
        """Take the losses that have piled up off the device."""
        values = torch.stack(losses).tolist() if losses else []
        losses.clear()
        for value in values:
            self.progress.loss_sum += self._check(value)
            self.progress.loss_count += 1
        return values

    def _finish_epoch(self, val: Judged, score: float) -> Epoch:
        progress = self.progress
        loss = progress.loss_sum / progress.loss_count if progress.loss_count else None
        progress.epoch += 1
        progress.epoch_steps = 0
        progress.loss_sum = 0.0
        progress.loss_count = 0
        metric = self.learner.task.objective.metric
        best = merit(metric, progress.best_val), -progress.best_loss
        if not progress.best_epoch or (merit(metric, score), -val.loss) > best:
            # Smoothed outputs are others, and are made only at the end.
            self._undecided = None if self.learner.network.smooths else val
            progress.best_epoch = progress.epoch
            progress.best_val = score
            progress.best_loss = val.loss
            weights = self.learner.network.state_dict()
            self.best = {name: value.to("cpu", copy=True) for name, value in weights.items()}
        return Epoch(progress.epoch, loss, score, val.loss, progress.steps)

    def _check(self, loss: float) -> float:
        if not math.isfinite(loss):
            raise UserError(
                f"The loss became {loss} by step {self.progress.steps}. The likely cause is a "
                "learning rate or features that are too large: lower train.lr, or try "
                "model.norm=layer."
            )
        return loss
