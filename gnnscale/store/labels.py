"""Labels in the form that a task takes, and the split of the labelled nodes."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gnnscale.core.schema import LabelKind
from gnnscale.errors import Caveat, UserError

MOST_CLASSES = 50_000
FEW_CODES = 20  # so few whole numbers are classes, whatever they are
UNKNOWN_FLAG = 255
UNREAD = "the labels are not read"  # how a note begins, for a graph to predict on


class Split(NamedTuple):
    train: np.ndarray
    val: np.ndarray
    test: np.ndarray


@dataclass
class Labels:
    kind: LabelKind
    values: np.ndarray  # int32 classes, uint8 flags for multilabel, or float64 for regression
    known: np.ndarray
    classes: list[str]

    @classmethod
    def of_classes(cls, origin: str, numbers: np.ndarray, names: list[str]) -> "Labels":
        """`numbers` index `names`, and are -1 where unknown."""
        _check_classes(origin, names, 1)  # enough to be scored on
        return cls("classes", numbers.astype(np.int32), numbers >= 0, names)

    @classmethod
    def of_quantities(cls, origin: str, values: np.ndarray, names: list[str]) -> "Labels":
        """A column for each name, with NaN where a number is unknown."""
        if np.isinf(values).any():
            raise UserError(
                f"{origin}: the label of node {np.isinf(values).any(1).argmax()} is infinite. "
                "Correct it, or leave it empty."
            )
        known = np.asarray(~np.isnan(values).all(1))
        values = values[:, 0] if len(names) == 1 else values
        return cls("regression", values.astype(np.float64), known, names)

    @classmethod
    def of_flags(cls, origin: str, flags: np.ndarray, names: list[str]) -> "Labels":
        """A column of 0 and 1 for each label, with NaN or -1 where it is unknown."""
        if not _are_flags(flags):
            raise UserError(
                f"{origin}: several labels a node must each be 0 or 1. Recode them, or say "
                "dataset.task=regression."
            )
        # Where there is no 0, it is -1 that says no.
        known = flags >= 0 if (flags == 0).any() else flags == flags
        values = np.where(known, flags > 0, UNKNOWN_FLAG).astype(np.uint8)
        return cls("multilabel", values, np.asarray(known.any(1)), names)

    @classmethod
    def of_columns(cls, origin: str, y: np.ndarray, task: str, names: list[str]) -> "Labels":
        if task == "regression" or (task == "auto" and not _are_flags(y)):
            return cls.of_quantities(origin, y, names)
        return cls.of_flags(origin, y, names)

    @staticmethod
    def kind_of(numbers: np.ndarray, task: str) -> str:
        return ("regression" if _is_quantity(numbers) else "classes") if task == "auto" else task

    @classmethod
    def of_array(
        cls,
        origin: str,
        y: np.ndarray,
        task: str = "auto",
        names: list[str] | None = None,
        is_signed: bool = False,
    ) -> "Labels":
        """As graph libraries write labels: NaN is unknown, and negative classes unless signed."""
        y = y[:, 0] if y.shape[1:] == (1,) else y
        if y.dtype.kind in "US" and y.ndim == 1:
            y = y.astype(str)
            found = np.unique(y[y != ""])
            return cls.of_classes(
                origin, np.where(y == "", -1, found.searchsorted(y)), found.tolist()
            )
        if y.dtype.kind not in "biuf" or y.ndim not in (1, 2):
            raise UserError(
                f"{origin}: labels must be a vector or matrix of numbers, not {y.dtype} of shape "
                f"{y.shape}."
            )
        if y.ndim == 2:
            several = cls.of_columns(origin, y, task, names or list(map(str, range(y.shape[1]))))
            is_set = several.values == 1
            has_gaps = task == "auto" and (several.values[several.known] == UNKNOWN_FLAG).any()
            is_several = task == "multilabel" or has_gaps or (is_set.sum(1) > 1).any()
            if several.kind == "regression" or is_several:
                return several
            y = np.where(is_set.any(1), is_set.argmax(1), -1)  # one-hot
            task = "classes"
        if cls.kind_of(y, task) == "regression":
            return cls.of_quantities(origin, y[:, None], ["value"])
        known = y == y if is_signed else y >= 0
        found = np.unique(y[known])
        numbers = np.where(known, found.searchsorted(y), -1)
        if names and len(found) and found[0] >= 0 and found[-1] < len(names):
            return cls.of_classes(origin, numbers, [names[int(code)] for code in found])
        return cls.of_classes(origin, numbers, [f"{code:.15g}" for code in found.tolist()])

    def first(self, count: int) -> "Labels":
        return replace(self, values=self.values[:count], known=self.known[:count])

    @property
    def strata(self) -> np.ndarray:
        return self.values if self.kind == "classes" else np.where(self.known, 0, -1)

    def settle(self, origin: str, split: Split | None, seed: int, noun: str = "node") -> Split:
        """The split's labelled nodes, ascending.

        No part may be empty or share a node with another.
        """
        if self.kind != "regression":
            _check_classes(origin, self.classes, 2)
        if split is None:
            split = draw_split(self.strata, seed)
        owner = np.full(len(self.known), -1, np.int8)
        for number, (name, nodes) in enumerate(split._asdict().items()):
            outside = nodes[(nodes < 0) | (nodes >= len(owner))]
            if len(outside):
                raise UserError(
                    f"{origin}: the {name} split names {noun} {outside[0]}, but the {noun}s are "
                    f"numbered 0 to {len(owner) - 1}. Correct the split."
                )
            shared = nodes[owner[nodes] >= 0]
            if len(shared):
                other = split._fields[owner[shared[0]]]
                raise UserError(
                    f"{origin}: {noun} {shared[0]} is in both the {other} and {name} splits, which "
                    f"would leak labels. Keep each {noun} in one."
                )
            if not self.known[nodes].any():
                raise UserError(
                    f"{origin}: the {name} split has no labelled {noun}. Label more, or give "
                    "it at least one."
                )
            owner[nodes] = number
        return Split(
            *(
                np.flatnonzero((owner == number) & self.known).astype(np.int32)
                for number in range(3)
            )
        )


def _check_classes(origin: str, names: list[str], fewest: int) -> None:
    if not fewest <= len(names) <= MOST_CLASSES:
        raise UserError(
            f"{origin}: the labels have {len(names):,} distinct values, but there must be 2 to "
            f"{MOST_CLASSES:,} classes. Check that they are the right labels."
        )


def _are_flags(values: np.ndarray) -> bool:
    return bool(((values == 0) | (values == 1) | (values == -1) | (values != values)).all())


def _is_quantity(values: np.ndarray) -> bool:
    """Whether numbers measure something. Codes are few, or a nearly unbroken run from 0 or 1."""
    values = values[values == values]
    found = np.unique(values).astype(np.float64)
    if (found != found.round()).any():
        return True
    if len(found) <= FEW_CODES:
        return False
    is_run = -1 <= found[0] <= 1 and len(found) >= 0.9 * found[-1]
    return not is_run or len(found) > min(MOST_CLASSES, len(values) // 2)


def draw_split(strata: np.ndarray, seed: int) -> Split:
    """60/20/20 within each stratum, leaving out nodes whose stratum is negative."""
    nodes = _by_stratum(strata, seed)
    # Dealt in turn, so that strata too small to divide still add up to the right shares.
    part = np.resize(np.array([0, 1, 0, 2, 0], np.int8), len(nodes))
    part[np.flatnonzero(np.diff(strata[nodes], prepend=-1))] = 0  # every class is trained on
    return Split(*(nodes[part == number] for number in range(3)))


def draw_fold(strata: np.ndarray, seed: int, fold: int, folds: int) -> Split:
    """One of so many even parts is the test, and a ninth of the rest validates."""
    nodes = _by_stratum(strata, seed)
    is_test = np.arange(len(nodes)) % folds == fold
    rest = nodes[~is_test]
    is_val = np.arange(len(rest)) % 9 == fold % 9
    return Split(rest[~is_val], rest[is_val], nodes[is_test])


def _by_stratum(strata: np.ndarray, seed: int) -> np.ndarray:
    nodes = np.random.default_rng(seed).permutation(np.flatnonzero(strata >= 0))
    return nodes[strata[nodes].argsort(kind="stable")]


def unread(error: UserError) -> Caveat:
    return Caveat(f"{UNREAD} ({error})")
