"""The labels and the split of a table's rows."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from gnnscale.readers import splits
from gnnscale.readers.labels import as_trained, usable
from gnnscale.readers.options import listed
from gnnscale.readers.tables.chronology import unless_drawn
from gnnscale.readers.tables.columns import is_missing
from gnnscale.readers.tables.labels import label_columns, read_labels
from gnnscale.readers.tables.nodes import Nodes
from gnnscale.readers.tables.splits import read_split
from gnnscale.readers.tables.timing import Timing
from gnnscale.store.labels import Labels, Split


def read_targets(
    table: Nodes, split_files: list[Path], timing: Timing, time: np.ndarray | None = None
) -> tuple[Labels | None, Split | None]:
    options = timing.options
    if trained := options.trained_on:
        return as_trained(lambda: _newer_labels(table, timing), trained, table.remarks)
    columns = label_columns(table, options, timing.spec)
    if not columns:
        return None, None
    origin = str(table.path)
    split = read_split(table, split_files, options, timing.spec, time)
    labels = usable(read_labels(columns, split, options, table.remarks), timing.spec)
    if time is not None:
        labels.known &= np.isfinite(time)
    split = split or unless_drawn(origin, time, labels.known, timing, table.remarks)
    return labels, splits.settled(origin, labels, split, options)


def _newer_labels(table: Nodes, timing: Timing) -> Labels | None:
    names = timing.spec.label or listed(timing.options.label)
    if not names or any(table.find(name) is None for name in names):
        return None
    columns = label_columns(table, timing.options, timing.spec)
    if all(is_missing(column.cells).all() for column in columns):
        return None
    return read_labels(columns, None, timing.options, table.remarks)


def padded(labels: Labels, count: int) -> Labels:
    """With unknown ones, for those that have no row."""
    extra = count - len(labels.known)
    values = np.pad(labels.values, [(0, extra), (0, 0)][: labels.values.ndim])
    return replace(labels, values=values, known=np.pad(labels.known, (0, extra)))
