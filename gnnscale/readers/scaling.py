"""Bring columns of numbers to a scale that a network can learn from."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

SAMPLE_ROWS = 100_000
SAMPLE_CELLS = 2**23
SKEWED = 2.0  # the skewness of an exponential distribution
OTHER_UNITS = 5  # the ratio of two medians
FEWEST_TO_JUDGE = 10


@dataclass
class Scaling:
    """Each list has an entry for each column."""

    shifts: list[float]
    scales: list[float]
    marks_missing: bool
    knees: list[float] | None = None  # beyond which a skewed column is logarithmic; else 0
    quartiles: list[list[float]] | None = None  # of the sizes that are not 0
    present: list[float] | None = None  # the share that is not missing

    @classmethod
    def learn(cls, values: np.ndarray) -> Self:
        """From some training rows, with NaN where a value is missing."""
        known = ~np.isnan(values)
        is_flag = ((values == 0) | (values == 1) | ~known).all(0) & known.any(0)
        with warnings.catch_warnings(action="ignore"):  # a column may be empty or constant
            low, *quartiles = _size_percentiles(values, [10, 25, 50, 75])
            before, after = _skewness(values), _skewness(np.arcsinh(values / low))
            knees = np.where(~is_flag & (before > SKEWED) & (after < before / 2), low, 0)
            values = _compressed(values, knees)
            means = np.nan_to_num(np.nanmean(values, 0))
            deviations = np.nan_to_num(np.nanstd(values, 0))
            scales = np.where(deviations > 1e-12 * np.abs(means), 1 / deviations, 0)
        # Flags stay 0 and 1: standardising a rare one would make it huge. A constant becomes 0.
        return cls(
            np.where(is_flag, 0, means).tolist(),
            np.where(is_flag, 1, scales).tolist(),
            not known.all(),
            knees.tolist(),
            np.transpose(quartiles).tolist(),
            known.mean(0).tolist(),
        )

    @property
    def width(self) -> int:
        return len(self.scales) + self.marks_missing

    def apply(self, values: np.ndarray) -> np.ndarray:
        missing = np.isnan(values)
        values = _compressed(values, np.array(self.knees or 0))
        values = np.where(missing, 0, (values - self.shifts) * self.scales)
        return np.c_[values, missing.any(1)] if self.marks_missing else values

    def change_in(self, values: np.ndarray) -> str | None:
        """How these rows plainly differ in meaning from those that were learned from."""
        if self.quartiles is None or self.present is None or len(values) < FEWEST_TO_JUDGE:
            return None
        known = ~np.isnan(values)
        if (known.mean(0) < 0.1 * np.array(self.present))[np.array(self.present) > 0.2].any():
            return "is nearly all missing"
        low, usual, high = np.transpose(self.quartiles)
        (now,) = _size_percentiles(values, [50])
        is_judged = (usual > 0) & ((known & (values != 0)).sum(0) >= FEWEST_TO_JUDGE)
        is_far = (now > np.maximum(OTHER_UNITS * usual, 2 * high)) | (
            now < np.minimum(usual / OTHER_UNITS, low / 2)
        )
        if not (is_judged & is_far).any():
            return None
        at = (is_judged & is_far).argmax()
        return change_of_units(usual[at], now[at])


def usual_size(values: np.ndarray) -> float:
    """The median size of the numbers that are not zero, or 0 if they are too few to tell."""
    sizes = np.abs(values[values != 0])
    sizes = sizes[~np.isnan(sizes)]
    return float(np.median(sizes)) if len(sizes) >= FEWEST_TO_JUDGE else 0.0


def change_of_units(was: float, now: float) -> str | None:
    if was and now and not was / OTHER_UNITS <= now <= was * OTHER_UNITS:
        return f"is typically {now:.4g} where it was {was:.4g}, as if in other units"
    return None


def sampled(rows: np.ndarray, width: int = 1, most: int = SAMPLE_ROWS) -> np.ndarray:
    """Enough of the ascending rows to learn from."""
    most = min(most, max(1000, SAMPLE_CELLS // max(width, 1)))
    if len(rows) <= most:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), most, replace=False))]


def needs_scaling(values: np.ndarray) -> bool:
    """Whether a matrix holds raw measurements. Embeddings and word counts are left as they are."""
    sizes = np.abs(np.nan_to_num(values)).max(0, initial=0)
    sizes = sizes[sizes > 0]
    return len(sizes) > 0 and sizes.max() > min(1000, 100 * np.median(sizes))


def _size_percentiles(values: np.ndarray, percents: list[int]) -> Any:
    sizes = np.sort(np.where(values == 0, np.nan, np.abs(values)), 0)
    counts = (~np.isnan(sizes)).sum(0)
    places = np.outer(percents, (counts - 1).clip(0)) // 100
    return np.nan_to_num(np.take_along_axis(sizes, places, 0))


def _skewness(values: np.ndarray) -> np.ndarray:
    standard = (values - np.nanmean(values, 0)) / np.nanstd(values, 0)
    return np.abs(np.nanmean(standard * standard * standard, 0))


def _compressed(values: np.ndarray, knees: np.ndarray) -> np.ndarray:
    if not knees.any():
        return values
    return np.where(knees > 0, np.arcsinh(values / np.where(knees > 0, knees, 1)), values)
