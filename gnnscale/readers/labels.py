"""What the numbers in an array or column of labels mean."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gnnscale.core.schema import Schema
from gnnscale.errors import Caveat, UserError
from gnnscale.readers.names import some
from gnnscale.readers.options import ReadOptions
from gnnscale.readers.spec import Spec
from gnnscale.store.labels import UNKNOWN_FLAG, Labels, Split, unread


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


def as_trained(
    read: Callable[[], Labels | None], trained: Schema, notes: list[str]
) -> tuple[Labels | None, Split | None]:
    """A newer graph's labels, in the run's classes and all in the test. It need not have any."""
    try:
        labels = read()
        labels = labels and _in_classes(labels, trained, notes)
    except UserError as error:
        notes.append(unread(error))
        labels = None
    if labels is None:
        return None, None
    known = np.flatnonzero(labels.known).astype(np.int32)
    return labels, Split(known[:0], known[:0], known)


def _in_classes(labels: Labels, trained: Schema, notes: list[str]) -> Labels:
    def key(name: str) -> str:
        name = name.casefold().removesuffix(".0")
        return {"true": "1", "false": "0"}.get(name, name)

    classes = trained.classes
    is_regression = labels.kind == "regression"
    if labels.kind != trained.label_kind or (is_regression and len(labels.classes) != len(classes)):
        raise UserError("they are not of the kind that the model predicts")
    if is_regression:
        return replace(labels, classes=classes)
    number_of = {key(name): n for n, name in enumerate(classes)} | {
        c: n for n, c in enumerate(classes)
    }
    places = np.array([number_of.get(c, number_of.get(key(c), -1)) for c in labels.classes])
    if new := [name for name, place in zip(labels.classes, places, strict=True) if place < 0]:
        notes.append(Caveat(f"  labels that the model never saw are read as unknown: {some(new)}"))
    if labels.kind == "classes":
        values = np.append(places, -1)[labels.values].astype(np.int32)
        return Labels("classes", values, labels.known & (values >= 0), classes)
    flags = np.zeros((len(labels.values), len(classes)), np.uint8)
    flags[:, places[places >= 0]] = labels.values[:, places >= 0]
    return replace(labels, values=flags, classes=classes)
