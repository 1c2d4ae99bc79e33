"""What a search was asked: its limits, and the keys that are fixed or given a range."""

import re
from dataclasses import dataclass
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import ChoiceSweep, IntervalSweep, QuotedString, RangeSweep
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from gnnscale.config import overrides
from gnnscale.config.components import Component
from gnnscale.config.groups import Tree, choice_tree, key_of
from gnnscale.core.options import Count, Positive
from gnnscale.errors import UserError

# Trials must be scored alike, on the same examples.
_SCORED = re.compile(
    r"experiment|task(\.(metric|positive|relation|negatives|.*_share|split_seed))?"
    r"|dataset(\.(?!features|node2vec|virtual|directed|half|weight|text|normalize|inductive).*)?"
)
LIMITS = "tune.minutes", "tune.trials"
_MOST_CHOICES = 1000


@dataclass(frozen=True)
class Limits:
    minutes: Positive = 10
    trials: Count | None = None


@dataclass(frozen=True)
class Request:
    limits: Limits
    fixed: list[str]  # as they were typed
    ranges: dict[str, BaseDistribution]  # by each key as it was typed

    @classmethod
    def parse(cls, words: list[str]) -> "Request":
        limits = {}
        fixed = []
        ranges = {}
        for word in overrides.settings_of(words):
            key = key_of(word)
            with overrides.explained():
                (override,) = OverridesParser.create().parse_overrides(
                    [overrides.quoted(word, True)]
                )
            if key.startswith("tune."):
                if key not in LIMITS:
                    raise UserError(f"There is no setting {key}. There are {' and '.join(LIMITS)}.")
                limits[key.removeprefix("tune.")] = override.value()
            elif not override.is_sweep_override():
                fixed.append(word)
            elif _SCORED.fullmatch(key):
                raise UserError(
                    f"{key} cannot be searched, since the trials' scores would not compare. Give "
                    "it one value."
                )
            else:
                ranges[word.partition("=")[0]] = _distribution(key, override.value())
        return cls(Component.checked("tune", Limits, limits)(), fixed, ranges)

    @property
    def keys(self) -> set[str]:
        """Those that the user has spoken of."""
        return set(map(key_of, [*self.fixed, *self.ranges]))

    def values(self, turn: int = 0) -> dict[str, Any]:
        """One from each range: the middle of an interval, and of a list that turn's."""
        return {key: _value(distribution, turn) for key, distribution in self.ranges.items()}

    @property
    def turns(self) -> int:
        """In which every listed value comes once."""
        lists = (each for each in self.ranges.values() if isinstance(each, CategoricalDistribution))
        return max((len(each.choices) for each in lists), default=1)

    def tree(self, settings: dict[str, Any]) -> Tree:
        """A key that every model has leaves the model open. One of GraphSAGE's own names that."""
        words = [*self.fixed, *(f"{key}={overrides.spelled(new)}" for key, new in settings.items())]
        keys = set(map(key_of, words))
        shared = {f"model.{key}" for key in choice_tree("model", "_network")}
        is_open = all(key in shared for key in keys if key.startswith("model."))
        is_unnamed = keys.isdisjoint({"model", "experiment"})
        return overrides.composed([*words, "model=auto"] if is_open and is_unnamed else words)


def _value(distribution: BaseDistribution, turn: int) -> Any:
    if isinstance(distribution, CategoricalDistribution):
        return distribution.choices[turn % len(distribution.choices)]
    assert isinstance(distribution, FloatDistribution | IntDistribution)
    low, high = distribution.low, distribution.high
    if isinstance(distribution, IntDistribution):
        return low + (high - low) // distribution.step // 2 * distribution.step
    return (low * high) ** 0.5 if distribution.log else (low + high) / 2


def _distribution(key: str, sweep: Any) -> BaseDistribution:
    try:
        if isinstance(sweep, IntervalSweep):
            is_log = "log" in sweep.tags
            return FloatDistribution(sweep.start or 0, sweep.end or 0, log=is_log)
        if isinstance(sweep, RangeSweep) and isinstance(values := sweep.range(), range):
            return IntDistribution(values[0], values[-1], step=values.step)
        if isinstance(sweep, RangeSweep | ChoiceSweep):
            listed = sweep.list if isinstance(sweep, ChoiceSweep) else sweep.range()
            choices = [
                _choice(value) for value, _ in zip(listed, range(_MOST_CHOICES), strict=False)
            ]
            return CategoricalDistribution(choices)
    except (ValueError, IndexError):
        pass
    raise UserError(
        f"{key} has no range that can be searched. Write a,b,c or range(LOW,HIGH) or "
        "interval(LOW,HIGH), or tag(log,interval(LOW,HIGH)) with LOW above 0."
    )


def _choice(value: Any) -> Any:
    """Optuna takes only plain values, so a list stays as it is written."""
    if isinstance(value, QuotedString):
        return value.with_quotes()
    return overrides.spelled(value) if isinstance(value, list) else value
