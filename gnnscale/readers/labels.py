"""What the numbers in an array or column of labels mean."""

from dataclasses import replace

import numpy as np

from gnnscale.errors import UserError
from gnnscale.readers.options import ReadOptions
from gnnscale.readers.spec import Spec
from gnnscale.store.labels import UNKNOWN_FLAG, Labels, Split


def task_of(options: ReadOptions) -> str:
    return options.saved.label_kind if options.saved else options.task


def is_minus_one_a_class(
    origin: str, codes: np.ndarray, split: Split | None, options: ReadOptions, is_array: bool
) -> bool:
    """Beside 0 and 1 it may be "negative" or "not labelled". `codes` are the labels, or NaN."""
    if options.saved:
        return not {"-1", "-1.0"}.isdisjoint(options.saved.classes)
    if options.minus_one:
        return options.minus_one == "class"
    found = np.unique(codes[codes == codes])
    if -1 not in found or found[0] < -1:
        return not is_array
    if 0 not in found:
        return not is_array or len(found) == 2
    if split and not any(np.isin(part, np.flatnonzero(codes == -1)).any() for part in split):
        return False
    if is_array and len(found) > 3:  # as graph libraries write it
        return False
    if len(found) == 2:
        return True
    raise UserError(
        f"{origin}: {(codes == -1).sum():,} labels are -1, which may be a class or mean that the "
        "label is unknown. Say which: dataset.minus_one=class or dataset.minus_one=unknown."
    )


def labels_of_array(
    origin: str,
    y: np.ndarray,
    split: Split | None,
    options: ReadOptions,
    names: list[str] | None = None,
) -> Labels:
    task = task_of(options)
    is_signed = False
    if y.dtype.kind in "if" and y.size == len(y) and Labels.kind_of(y.ravel(), task) == "classes":
        is_signed = is_minus_one_a_class(origin, y.ravel(), split, options, is_array=True)
    return Labels.of_array(origin, y, task, names, is_signed)


def usable(labels: Labels, spec: Spec) -> Labels:
    if spec.uses_partial_labels or labels.kind != "multilabel":
        return labels
    is_unknown = labels.values == UNKNOWN_FLAG
    values = np.where(is_unknown, 0, labels.values)
    return replace(labels, values=values, known=labels.known & ~is_unknown.any(1))
