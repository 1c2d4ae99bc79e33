"""Features that come in a file beside the tables."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from gnnscale.errors import Caveat, UserError
from gnnscale.readers.matrix import Matrix
from gnnscale.readers.options import FileOptions
from gnnscale.readers.reading import read_json, read_npy, reading
from gnnscale.readers.spec import Spec
from gnnscale.readers.tables.ids import Ids, numbered
from gnnscale.readers.tables.kinds import are_sets
from gnnscale.readers.tables.nodes import Nodes
from gnnscale.readers.typed import NodePart
from gnnscale.store.labels import Labels, Split
from gnnscale.store.source import MOST_FEATURES, row_ranges
from gnnscale.store.spool import scratch_matrix


def with_matrix(
    part: NodePart,
    path: Path,
    nodes: Nodes,
    targets: tuple[Labels | None, Split | None],
    options: FileOptions,
    spec: Spec,
) -> NodePart:
    """The encoded columns, then the file's."""
    is_json = path.suffix == ".json"
    values = _from_json(path, nodes, options, spec) if is_json else _from_npy(path, nodes)
    if spec.matrix not in (None, values.shape[1]):
        raise UserError(
            f"{path} has {values.shape[1]:,} features, but the model was trained on "
            f"{spec.matrix:,}."
        )
    spec.matrix = values.shape[1]
    nodes.remarks.append(f"{path.name}: {spec.matrix:,} features")
    matrix = Matrix(str(path), path.name, values)
    scaling = matrix.settle(nodes.kind, *targets, options, spec, nodes.remarks)

    def chunks() -> Iterator[np.ndarray]:
        start = 0
        for chunk in part.features:
            for rows in row_ranges(len(chunk), values.shape[1]):
                more = values[start + rows.start : start + rows.stop]
                yield np.hstack([chunk[rows], scaling.apply(more) if scaling else more])
            start += len(chunk)

    return NodePart(part.nodes, part.width + (scaling.width if scaling else spec.matrix), chunks())


def _from_npy(path: Path, nodes: Nodes) -> np.ndarray:
    """Row i belongs to the node in row i of the node table."""
    matrix = read_npy(path)
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.ndim != 2 or len(matrix) != len(nodes) or matrix.dtype.kind not in "biuf":
        raise UserError(
            f"{path} has shape {matrix.shape}, but needs a row of numbers for each of the "
            f"{len(nodes):,} nodes, in the node table's order. If it holds no features, say "
            "dataset.features=columns."
        )
    places = nodes.ids.find(numbered(len(nodes)))
    if (places >= 0).all() and (np.diff(places) != 1).any():
        raise UserError(
            f"The rows of {path} may follow the node table's order or the ids 0 to "
            f"{len(nodes) - 1}, which differ. Sort both by id."
        )
    return matrix


def _from_json(path: Path, nodes: Nodes, options: FileOptions, spec: Spec) -> np.ndarray:
    """A map from each id to the numbers of the features that it has, or to its vector."""
    content = read_json(path)
    with reading(path, "a map from ids to lists of numbers (else say dataset.features=columns)"):
        lists = pa.array(content.values(), pa.list_(pa.float64()))
        rows = Ids(nodes.all_ids()).find(pa.chunked_array([list(content)], pa.string()))
        if not (rows >= 0).any():
            raise ValueError("none of its keys is a node's id")
    if (rows < 0).any():
        nodes.remarks.append(
            Caveat(f"  skipped: {(rows < 0).sum():,} keys of {path.name} that are no id")
        )
    lengths = np.asarray(lists.value_lengths().fill_null(0))
    values = np.asarray(lists.flatten())
    if spec.matrix is None:
        spec.matrix_lists = "sets" if are_sets(str(path), lists, options) else "vectors"
    is_even = (lengths == (spec.matrix or lengths[0])).all()
    if spec.matrix_lists != "sets" and is_even:
        columns = np.tile(np.arange(lengths[0]), len(lengths))
    elif spec.matrix_lists != "vectors" and np.isin(values, np.arange(MOST_FEATURES)).all():
        columns = values.astype(np.int64)
        values = np.ones_like(values)
    else:
        raise UserError(
            f"{path} must give each node a vector of one length, or feature numbers from 0 to "
            f"{MOST_FEATURES - 1:,}."
        )
    matrix = scratch_matrix(len(nodes), spec.matrix or int(columns.max(initial=0)) + 1)
    owners = np.repeat(rows, lengths)
    is_read = (owners >= 0) & (columns < matrix.shape[1])
    matrix[owners[is_read], columns[is_read]] = values[is_read]
    return matrix
