"""Optuna's part: what to try next, when to give a trial up, and what mattered."""

import random
import warnings
from collections.abc import Iterator

import optuna
from optuna.trial import TrialState

from gnnscale.runs.search import Trial
from gnnscale.tuning.space import Settings, Space

CHECKPOINTS = (0.25, 0.5, 0.75)  # shares of a trial's epochs, at which it is compared
DRAWS = 50


class Advisor:
    """A search has time for few trials, so it changes a few keys of a good one at a time."""

    def __init__(self, space: Space, trials: list[Trial], seed: int) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.space = space
        self.random = random.Random(f"{seed} {len(trials)}")
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=8, n_ei_candidates=4, seed=self.random.getrandbits(32)
        )
        self.pruner = optuna.pruners.MedianPruner(n_startup_trials=3)
        self.study = optuna.create_study(direction="maximize", sampler=sampler)
        self.scored: list[Trial] = []
        for trial in trials:
            self.learn(trial)

    def learn(self, trial: Trial) -> None:
        if trial.merit is not None:
            self.scored.append(trial)
            self.study.add_trial(self._frozen(trial, TrialState.COMPLETE))

    def variations(self) -> Iterator[Settings]:
        distributions = self.space.distributions
        ranked = sorted(self.scored, key=lambda trial: trial.merit or 0, reverse=True)
        for _ in range(DRAWS):
            base = {}
            if ranked:
                base = ranked[min(int(self.random.expovariate(1)), len(ranked) - 1)].settings
            free = self.random.sample(list(distributions), min(len(distributions), 3))
            # The user's own ranges are the point of their search.
            free += [key for key in self.space.request.ranges if self.random.random() < 0.7]
            trial = self.study.ask(
                {key: distributions[key] for key in free if ranked} or distributions
            )
            self.study.tell(trial, state=TrialState.FAIL)  # it was only for the draw
            yield self.space.nearest(base | trial.params)

    def is_poor(self, trial: Trial) -> bool:
        """Whether it is behind the median trial at its last checkpoint."""
        return self.pruner.prune(self.study, self._frozen(trial, TrialState.RUNNING))

    def importances(self) -> dict[str, float]:
        """Of the keys that varied, as shares (Watanabe, Bansal and Hutter, 2023)."""
        varied = [
            key
            for key in self.space.distributions
            if len({trial.settings[key] for trial in self.scored}) > 1
        ]
        if not varied or len({trial.merit for trial in self.scored}) < 3:
            return {}
        with warnings.catch_warnings(action="ignore"):
            evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.3)
            return optuna.importance.get_param_importances(
                self.study, evaluator=evaluator, params=varied
            )

    def _frozen(self, trial: Trial, state: TrialState) -> optuna.trial.FrozenTrial:
        return optuna.trial.create_trial(
            state=state,
            value=trial.merit if state == TrialState.COMPLETE else None,
            params=trial.settings,
            distributions=self.space.distributions,
            intermediate_values=dict(enumerate(trial.curve)),
        )
