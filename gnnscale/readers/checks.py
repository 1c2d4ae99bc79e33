"""Checks that hold for a graph in any form: no feature is the label, and none changed meaning."""

from collections.abc import Callable, Sequence

import numpy as np

from gnnscale.errors import UserError
from gnnscale.readers.options import ReadOptions
from gnnscale.store.labels import UNKNOWN_FLAG, Labels

FEWEST_LABELS = 20  # with fewer, a column may match them by chance
SCREENED = 2000

# From ascending rows and a column's number to its values, with NaN for a missing one. Codes may
# differ from call to call.
Values = Callable[[np.ndarray, int], np.ndarray]


def copies_of_label(labels: Labels, values: Values, columns: Sequence[int]) -> list[int]:
    """The columns that spell out the label: a copy, a recoding, or a flag for each class."""
    each = labels.values.reshape(len(labels.values), -1).T
    targets = list(each[: max(1, 20_000 // max(len(columns), 1))])
    if labels.kind == "multilabel":  # and each set of labels, as one class
        weights = np.random.default_rng(0).random(size=(len(each),))
        parts = (each[number] * weights[number] for number in range(len(each)))
        targets.append(sum(parts, np.zeros(len(labels.values))))
    for target in targets:
        known = labels.known & (target == target)
        if labels.kind == "multilabel":
            known &= target != UNKNOWN_FLAG
        rows = np.flatnonzero(known)
        if len(rows) < FEWEST_LABELS:
            continue
        is_ordered = labels.kind == "regression"
        found = list(columns)
        for part in (_screening_rows(target, rows), rows):
            found = [c for c in found if _follows(values(part, c), target[part], is_ordered)]
        if found and (is_ordered or _tell_apart(target, rows, values, found)):
            return found
    return []


def _screening_rows(target: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A few, among which are the rare classes."""
    firsts = np.unique(target[rows], return_index=True)[1][:SCREENED]
    return np.union1d(rows[:: len(rows) // SCREENED + 1], rows[firsts])


def _follows(column: np.ndarray, target: np.ndarray, is_ordered: bool) -> bool:
    """Whether the column varies, and only as the target does. It may be blank for some rows."""
    present = ~np.isnan(column)
    column, target = column[present], target[present]
    if len(column) < FEWEST_LABELS:
        return False
    order = target.argsort(kind="stable")
    steps = np.diff(column[order])
    is_tie = np.diff(target[order]) == 0
    if steps[is_tie].any() or not steps.any():
        return False
    if is_ordered:
        return bool((steps[~is_tie] > 0).all() or (steps[~is_tie] < 0).all())
    counts = np.unique(column, return_counts=True)[1]
    return 2 * is_tie.sum() >= len(column) and (len(counts) > 2 or counts.min() > 1)


def _tell_apart(target: np.ndarray, rows: np.ndarray, values: Values, columns: list[int]) -> bool:
    table = np.column_stack([values(rows, column) for column in columns])
    whole = ~np.isnan(table).any(1)
    firsts = np.unique(target[rows][whole], return_index=True)[1]
    return len(np.unique(table[whole][firsts], axis=0)) == len(firsts)


def is_cut_from(column: np.ndarray, classes: np.ndarray) -> bool:
    """Whether each class has a range of the column to itself."""
    order = column.argsort(kind="stable")
    changes = np.diff(classes[order]) != 0
    is_apart = (np.diff(column[order])[changes] > 0).all()
    counts = np.unique(classes, return_counts=True)[1]
    return bool(is_apart and 0 < changes.sum() == len(counts) - 1 and counts.min() >= 5)


def refuse_copy(origin: str, what: str, remove: str, name: str) -> UserError:
    return UserError(
        f"{origin}: {what} gives the label away, as a copy or recoding of it. {remove}, or say "
        f"dataset.keep=[{name}] if it is known before the label is."
    )


def check_unchanged(options: ReadOptions, what: str, change: str | None) -> None:
    if change and options.trained_on and not options.accept_changes:
        raise UserError(
            f"{what} {change}, unlike in training. Correct the export, or say "
            "dataset.accept_changes=true to predict from it as it is."
        )
