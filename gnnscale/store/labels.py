"""Labels in the form that a task takes, and the split of the labelled nodes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gnnscale.core.schema import LabelKind
from gnnscale.errors import UserError

MOST_CLASSES = 50_000
USUAL_CLASSES = 1000  # whole numbers with more distinct values are a quantity, unless the user says


class Split(NamedTuple):
    train: np.ndarray
    val: np.ndarray
    test: np.ndarray


@dataclass
class Labels:
    kind: LabelKind
    values: np.ndarray  # int32 classes, a uint8 matrix for multilabel, or float64 for regression
    known: np.ndarray
    classes: list[str]

    @classmethod
    def of_classes(cls, origin: str, numbers: np.ndarray, names: list[str]) -> "Labels":
        """`numbers` index `names`, and are -1 where unknown."""
        if not 2 <= len(names) <= MOST_CLASSES:
            raise UserError(
                f"{origin}: the labels have {len(names):,} distinct values, but there must be 2 to "
                f"{MOST_CLASSES:,} classes. Check that they are the right labels."
            )
        return cls("classes", numbers.astype(np.int32), numbers >= 0, names)

    @classmethod
    def of_quantity(cls, origin: str, values: np.ndarray, name: str = "value") -> "Labels":
        if np.isinf(values).any():
            raise UserError(
                f"{origin}: the label of node {np.isinf(values).argmax()} is infinite. Correct "
                "it, or leave it empty."
            )
        return cls("regression", values.astype(np.float64), ~np.isnan(values), [name])

    @classmethod
    def of_flags(cls, origin: str, flags: np.ndarray, names: list[str]) -> "Labels":
        """A column of 0 and 1 for each label. A node with NaN or -1 in any is unlabelled."""
        known = np.asarray((flags >= 0).all(1))
        if not np.isin(flags[known], (0, 1)).all():
            raise UserError(
                f"{origin}: with several label columns, each must hold only 0 and 1. Choose one, "
                "or recode them."
            )
        return cls("multilabel", (flags > 0).astype(np.uint8), known, names)

    @classmethod
    def of_array(
        cls, origin: str, y: np.ndarray, task: str = "auto", names: list[str] | None = None
    ) -> "Labels":
        """As graph libraries write labels: negative class numbers and NaN are unknown."""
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
            flags = cls.of_flags(origin, y, names or [str(column) for column in range(y.shape[1])])
            if task == "multilabel" or (flags.values.sum(1) > 1).any():
                return flags
            y = np.where(flags.values.any(1), flags.values.argmax(1), -1)  # one-hot
        if task == "regression" or (task == "auto" and is_quantity(y)):
            return cls.of_quantity(origin, y)
        found = np.unique(y[y >= 0])
        numbers = np.where(y >= 0, found.searchsorted(y), -1)
        named = names and len(found) and found[-1] < len(names)
        return cls.of_classes(
            origin,
            numbers,
            [names[int(v)] if names and named else f"{v:.15g}" for v in found.tolist()],
        )

    def settle(self, origin: str, split: Split | None, seed: int) -> Split:
        """The split's labelled nodes, ascending.

        No part may be empty or share a node with another.
        """
        if split is None:
            strata = self.values if self.kind == "classes" else np.where(self.known, 0, -1)
            split = draw_split(strata, seed)
        owner = np.full(len(self.known), -1, np.int8)
        for number, (name, nodes) in enumerate(split._asdict().items()):
            outside = nodes[(nodes < 0) | (nodes >= len(owner))]
            if len(outside):
                raise UserError(
                    f"{origin}: the {name} split names node {outside[0]}, but the nodes are "
                    f"numbered 0 to {len(owner) - 1}. Correct the split."
                )
            shared = nodes[owner[nodes] >= 0]
            if len(shared):
                other = split._fields[owner[shared[0]]]
                raise UserError(
                    f"{origin}: node {shared[0]} is in both the {other} and {name} splits, which "
                    "would leak labels. Keep each node in one."
                )
            if not self.known[nodes].any():
                raise UserError(
                    f"{origin}: the {name} split has no labelled node. Label more nodes, or give "
                    "it at least one."
                )
            owner[nodes] = number
        return Split(
            *(
                np.flatnonzero((owner == number) & self.known).astype(np.int32)
                for number in range(3)
            )
        )


def is_quantity(values: np.ndarray) -> bool:
    """Whether numbers measure something, and do not name classes."""
    if values.dtype.kind == "f":
        values = values[~np.isnan(values)]
        if (values != values.round()).any():
            return True
    distinct = len(np.unique(values))
    return distinct > USUAL_CLASSES or distinct > max(20, len(values) // 2)


def draw_split(strata: np.ndarray, seed: int) -> Split:
    """60/20/20 within each stratum, leaving out nodes whose stratum is negative."""
    nodes = np.random.default_rng(seed).permutation(np.flatnonzero(strata >= 0))
    nodes = nodes[strata[nodes].argsort(kind="stable")]
    # Dealt in turn, so that strata too small to divide still add up to the right shares.
    part = np.resize(np.array([0, 1, 0, 2, 0], np.int8), len(nodes))
    part[np.flatnonzero(np.diff(strata[nodes], prepend=-1))] = 0  # every class is trained on
    return Split(*(nodes[part == number] for number in range(3)))
