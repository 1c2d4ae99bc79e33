"""The labels and the split of a table's rows."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from gnnscale.readers import splits
from gnnscale.readers.labels import usable
from gnnscale.readers.options import FileOptions
from gnnscale.readers.spec import Spec
from gnnscale.readers.tables.labels import label_columns, read_labels
from gnnscale.readers.tables.nodes import Nodes
from gnnscale.readers.tables.splits import read_split
from gnnscale.store.labels import Labels, Split


def read_targets(
    table: Nodes, split_files: list[Path], options: FileOptions, spec: Spec
) -> tuple[Labels | None, Split | None]:
    columns = label_columns(table, options, spec)
    if not columns:
        return None, None
    split = read_split(table, split_files, options, spec)
    labels = usable(read_labels(columns, split, options, table.remarks), spec)
    return labels, splits.settled(str(table.path), labels, split, options)


def padded(labels: Labels, count: int) -> Labels:
    """With unknown ones, for those that have no row."""
    extra = count - len(labels.known)
    values = np.pad(labels.values, [(0, extra), (0, 0)][: labels.values.ndim])
    return replace(labels, values=values, known=np.pad(labels.known, (0, extra)))
