"""Features that come in a file beside the tables."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa

from gnnscale.errors import UserError
from gnnscale.readers.reading import read_json, read_npy, reading
from gnnscale.store.ids import IdIndex
from gnnscale.store.source import MOST_FEATURES

Rows = Callable[[slice], np.ndarray]


def read_matrix(path: Path, index: IdIndex, width: int | None) -> tuple[int, Rows]:
    """The width, which for prediction is given, and a way to get rows."""
    found, rows = (
        _from_json(path, index, width) if path.suffix == ".json" else _from_npy(path, index)
    )
    if width not in (None, found):
        raise UserError(f"{path} has {found:,} features, but the model was trained on {width:,}.")
    return found, rows


def _from_npy(path: Path, index: IdIndex) -> tuple[int, Rows]:
    """Row i belongs to the node in row i of the node table."""
    matrix = read_npy(path)
    if matrix.ndim != 2 or len(matrix) != len(index):
        raise UserError(
            f"{path} has shape {matrix.shape}, but needs a row for each of the {len(index):,} "
            "nodes, in the node table's order."
        )
    places = index.find(pa.array(np.arange(len(index))).cast(pa.string()))
    if (places >= 0).all() and (np.diff(places) != 1).any():
        raise UserError(
            f"The rows of {path} may follow the node table's order or the ids 0 to "
            f"{len(index) - 1}, which differ. Sort both by id."
        )
    return matrix.shape[1], lambda rows: matrix[rows]


def _from_json(path: Path, index: IdIndex, width: int | None) -> tuple[int, Rows]:
    """A map from each id to the numbers of the features that it has, or to its vector."""
    content = read_json(path)
    with reading(
        path, "a map from node ids to lists of numbers (else say dataset.features=columns)"
    ):
        lists = pa.array(content.values(), pa.list_(pa.float64()))
        nodes = index.find(pa.array(list(content), pa.string()))
        if not (nodes >= 0).any():
            raise ValueError("none of its keys is a node's id")
    lengths = np.asarray(lists.value_lengths().fill_null(0))
    values = np.asarray(lists.flatten())
    owners = np.repeat(nodes, lengths)
    if (lengths == (width or lengths[0])).all():
        columns = np.tile(np.arange(lengths[0]), len(lengths))
        width = int(lengths[0])
    elif ((values % 1 == 0) & (values >= 0) & (values < MOST_FEATURES)).all():
        columns = values.astype(np.int64)
        values = np.ones_like(values)
        width = width or int(columns.max(initial=0)) + 1
    else:
        raise UserError(
            f"{path} must give each node a vector of one length, or feature numbers from 0 to "
            f"{MOST_FEATURES - 1:,}."
        )
    order = np.flatnonzero((owners >= 0) & (columns < width))
    order = order[owners[order].argsort(kind="stable")]
    owners = owners[order]
    columns = columns[order]
    values = values[order]

    def rows(part: slice) -> np.ndarray:
        out = np.zeros((part.stop - part.start, width), np.float32)
        inside = slice(*owners.searchsorted([part.start, part.stop]))
        out[owners[inside] - part.start, columns[inside]] = values[inside]
        return out

    return width, rows
