"""Run trials until the time is up."""

import json
import statistics
import time
from collections.abc import Iterator
from itertools import chain
from typing import Literal

from gnnscale.config import recipes
from gnnscale.config.groups import Tree
from gnnscale.config.recipes import Survey
from gnnscale.config.settings import parse
from gnnscale.core.metrics import merit
from gnnscale.errors import UserError
from gnnscale.jobs.launch import Launcher
from gnnscale.runs.folder import RunFolder
from gnnscale.runs.result import Result
from gnnscale.runs.search import Record, SearchFolder, Trial
from gnnscale.runtime.console import Bar, bar, say
from gnnscale.tuning.advisor import CHECKPOINTS, Advisor
from gnnscale.tuning.request import Request
from gnnscale.tuning.space import Settings, Space

LONGEST_SHARE = 0.3  # of the time, for one trial
LOOK_SECONDS = 0.5
SPARE_SECONDS = 4  # for the winner's process and its baselines
MOST_FAILURES = 20  # before any trial has a score


class Search:
    """It goes on from whatever the record holds."""

    bar: Bar

    def __init__(
        self, request: Request, folder: SearchFolder, record: Record, began: float
    ) -> None:
        self.request = request
        self.folder = folder
        self.record = record
        self.began = began - record.seconds
        self.start = request.tree(request.values())
        self.launcher = Launcher(forks=True)
        self.advisor: Advisor | None = None
        self.test_seconds = 0.0
        self.next_look = 0.0
        self.verdict: Literal["pruned", "cut"] | None = None  # on the trial under way
        self._learn_space()

    def run(self) -> None:
        """End with the winner as the folder's run."""
        record = self.record
        with bar("Searching", self._seconds) as self.bar:
            for trial in self._trials():
                self._try(trial)
        winner = record.best
        if winner is None:
            errors = [trial.error for trial in record.trials if trial.error]
            raise UserError(
                errors[-1] if errors else "No trial finished an epoch in time. Raise tune.minutes."
            )
        self.folder.promote(winner.number)
        if winner.status == "cut":
            self._end_where_it_is(self.folder.run)
        record.winner = winner.number
        record.importances = self.advisor.importances() if self.advisor else {}
        self.folder.write_table(record)
        self._save()

    @property
    def _seconds(self) -> float:
        return 60 * self.request.limits.minutes

    @property
    def _seconds_left(self) -> float:
        kept_back = min(SPARE_SECONDS + 2 * self.test_seconds, self._seconds / 4)
        return self._seconds - kept_back - (time.monotonic() - self.began)

    def _trials(self) -> Iterator[Trial]:
        trials = self.record.trials
        if trials and trials[-1].status == "running":
            yield trials[-1]
        while self._seconds_left > 0 or not trials:
            has_failed = self.record.best is None and len(trials) >= MOST_FAILURES
            is_enough = len(trials) >= (self.request.limits.trials or len(trials) + 1)
            if has_failed or is_enough or (settings := self._next_settings()) is None:
                return
            trials.append(Trial(len(trials), settings))
            yield trials[-1]

    def _next_settings(self) -> Settings | None:
        """The run that `gnnscale` alone would make, with each listed value; then the recipes; then
        variations.
        """
        turn = len(self.record.trials)
        if self.advisor is None:
            return self.request.values(turn) if turn < self.request.turns else None
        space = self.advisor.space
        trials = self.record.trials
        if turn < self.request.turns:
            return space.nearest(trials[-1].settings | self.request.values(turn))
        tried = [_without_length(trial.settings) for trial in trials]
        untried = (each for each in self._recipes() if _without_length(each) not in tried)
        made = [space.overrides(trial.settings) for trial in trials]
        fitted = filter(None, map(self._fitted, chain(untried, self.advisor.variations())))
        return next((each for each in fitted if space.overrides(each) not in made), None)

    def _recipes(self) -> list[Settings]:
        """With the best of the values that the user listed. None, while every trial fails."""
        if self.advisor is None or not self.advisor.scored:
            return []
        space = self.advisor.space
        listed = max(self.advisor.scored[: self.request.turns], key=lambda trial: trial.merit or 0)
        own = {key: listed.settings[key] for key in self.request.ranges}
        return [space.nearest(settings | own) for settings in recipes.contenders(space.survey)]

    def _fitted(self, settings: Settings) -> Settings | None:
        """With no more epochs than there is time for; None if those are far too few."""
        assert self.advisor is not None
        space = self.advisor.space
        if "train.epochs" not in settings:
            return settings
        paces = [trial.pace for trial in self.record.trials if trial.pace]
        epoch = recipes.epoch_seconds(space.survey, self._fixed | space.overrides(settings))
        allowed = min(0.8 * self._seconds_left, LONGEST_SHARE * self._seconds)
        epochs = min(settings["train.epochs"], allowed / epoch / statistics.median(paces or [1]))
        if epochs < max(1, settings["train.epochs"] / 5):
            return None
        return space.nearest(settings | {"train.epochs": epochs})

    @property
    def _fixed(self) -> Settings:
        return _flat(self.start)

    def _try(self, trial: Trial) -> None:
        folder = self.folder.trial(trial.number)
        self._save()
        self.verdict = None
        start = time.monotonic()
        try:
            result = self._launch(trial, folder)
        except UserError as error:  # the config was refused
            result = Result("failed", str(error))
        trial.seconds = time.monotonic() - start
        self._conclude(trial, folder, result)
        self._save()
        self._forget_losers()
        self._tell(trial)

    def _launch(self, trial: Trial, folder: RunFolder) -> Result:
        folder.path.mkdir(parents=True, exist_ok=True)
        if not folder.state.exists():
            space = self.advisor and self.advisor.space
            settings = space.overrides(trial.settings) if space else trial.settings
            folder.write_config(self.request.tree(settings))
            folder.log.touch()
        config = parse(folder.read_config())
        ending = self.launcher(config, folder, lambda: self._should_stop(trial, folder))
        with folder.log.open("a") as log:
            log.writelines(ending.tracebacks)
        folder.write_result(ending.result)
        if ending.by_user:
            raise KeyboardInterrupt
        return ending.result

    def _should_stop(self, trial: Trial, folder: RunFolder) -> bool:
        if time.monotonic() < self.next_look or self.verdict:
            return bool(self.verdict)
        self.next_look = time.monotonic() + LOOK_SECONDS
        best = self.record.best
        note = f"best val {best.metric} {best.val:.4f}" if best else ""
        self.bar.update(time.monotonic() - self.began, f"trial {trial.number}  {note}")
        self._save()
        if self._seconds_left <= 0:
            self.verdict = "cut"
        elif self.advisor and best and not self._is_recipe(trial):
            curve = _curve(folder, best.metric, trial.settings.get("train.epochs"), self.start)
            if len(curve) > len(trial.curve):
                trial.curve = curve
                self.verdict = "pruned" if self.advisor.is_poor(trial) else None
        return bool(self.verdict)

    def _is_recipe(self, trial: Trial) -> bool:
        """Some of those start slowly."""
        return _without_length(trial.settings) in map(_without_length, self._recipes())

    def _conclude(self, trial: Trial, folder: RunFolder, result: Result) -> None:
        record = self.record
        if record.traits is None and folder.traits.exists():
            record.traits = json.loads(folder.traits.read_bytes())
            self._learn_space()
            assert self.advisor is not None
            trial.settings = self.advisor.space.settings_of(folder.read_config(), result)
        trial.metric = result.metric
        if result.status == "finished":
            trial.status = "finished"
            trial.val = result.val
        elif self.verdict is None:
            trial.status = "failed"
            trial.error = result.error
        else:
            trial.status = self.verdict
            scores = [line["val"] for line in folder.read_metrics() if folder.best.exists()]
            trial.val = max(scores, key=lambda val: merit(trial.metric, val), default=None)
        if self.advisor is None or trial.val is None:
            return
        epochs = trial.settings.get("train.epochs")
        trial.curve = _curve(folder, trial.metric, epochs, self.start)
        if trial.status == "finished" and result.epochs:
            trial.curve += [merit(trial.metric, trial.val)] * (len(CHECKPOINTS) - len(trial.curve))
            evaluating = result.seconds.evaluate or 0
            foreseen = recipes.epoch_seconds(self.advisor.space.survey, _flat(folder.read_config()))
            trial.pace = ((result.seconds.train or 0) + evaluating) / result.epochs / foreseen
            is_sampled = result.train.get("validation") == "sampled"
            self.test_seconds = evaluating if is_sampled else evaluating / result.epochs
        self.advisor.learn(trial)

    def _learn_space(self) -> None:
        if self.record.traits:
            space = Space.of(self.request, self.start, Survey(**self.record.traits))
            done = [trial for trial in self.record.trials if trial.status != "running"]
            self.advisor = Advisor(space, done, self.start["seed"])

    def _forget_losers(self) -> None:
        """Only the best trial's weights are kept, once the record says that it is."""
        best = self.record.best
        for trial in self.record.trials:
            if trial is not best:
                folder = self.folder.trial(trial.number)
                folder.best.unlink(missing_ok=True)
                folder.state.unlink(missing_ok=True)

    def _tell(self, trial: Trial) -> None:
        outcome = trial.error or "no score"
        if trial.val is not None:
            outcome = f"val {trial.metric} {trial.val:.4f}"
        is_best = trial is self.record.best
        say(
            f"trial {trial.number}: {trial.status} after {trial.seconds:.0f} s, {outcome}"
            + (", the best so far" if is_best else ""),
            "bold" if is_best else None,
        )

    def _end_where_it_is(self, run: RunFolder) -> None:
        tree = run.read_config()
        tree["train"]["max_steps"] = run.read_metrics()[-1]["steps"]
        run.write_config(tree)

    def _save(self) -> None:
        self.record.seconds = round(time.monotonic() - self.began, 2)
        self.folder.write(self.record)


def _without_length(settings: Settings) -> Settings:
    return {key: value for key, value in settings.items() if key != "train.epochs"}


def _flat(tree: Tree) -> Settings:
    groups = ("model", "sampler", "train")
    pairs = chain.from_iterable(
        ((group, *pair) for pair in tree[group].items()) for group in groups
    )
    return {group if key == "name" else f"{group}.{key}": value for group, key, value in pairs}


def _curve(folder: RunFolder, metric: str | None, epochs: int | None, start: Tree) -> list[float]:
    merits = [merit(metric, line["val"]) for line in folder.read_metrics()]
    ends = (max(1, round(share * (epochs or start["train"]["epochs"]))) for share in CHECKPOINTS)
    return [max(merits[:end]) for end in ends if end <= len(merits)]
