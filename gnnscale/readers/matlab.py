"""A MATLAB file's matrices, as the arrays that an .npz would hold."""

from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse

from gnnscale.errors import UserError
from gnnscale.readers.arrays import ADJACENCY, EDGES, LABELS, Arrays, count_nodes
from gnnscale.readers.names import position
from gnnscale.readers.options import ReadOptions
from gnnscale.readers.reading import reading
from gnnscale.readers.spec import Spec
from gnnscale.readers.splits import is_mask, part_named


def load_matlab(path: Path) -> dict[str, np.ndarray]:
    with reading(path, "a MATLAB file"):
        try:
            content = scipy.io.loadmat(path)
        except NotImplementedError as error:
            raise UserError(
                f"{path} is in MATLAB's 7.3 format, which is not supported. Save it with -v7."
            ) from error
        except scipy.io.matlab.MatReadError as error:
            raise ValueError(error) from error
    matrices = {name: value for name, value in content.items() if not name.startswith("__")}
    square = [
        name
        for name, value in matrices.items()
        if scipy.sparse.issparse(value) and value.shape[0] == value.shape[1]
    ]
    if len(square) == 1 and position(list(matrices), *ADJACENCY) is None:
        matrices["adj"] = matrices.pop(square[0])
    arrays = {}
    for name, value in matrices.items():
        if scipy.sparse.issparse(value) and position(LABELS, name) is None:
            matrix = scipy.sparse.csr_array(value)
            matrix.eliminate_zeros()
            for part in ("indptr", "indices", "data", "shape"):
                arrays[f"{name}_{part}"] = np.asarray(getattr(matrix, part))
        else:
            value = value.toarray() if scipy.sparse.issparse(value) else value
            if value.dtype == object:  # a cell array, as of names
                value = np.array([str(cell.squeeze()) for cell in map(np.asarray, value.ravel())])
            arrays[name] = value[0] if len(value) == 1 else value  # MATLAB has no vectors
    return _counted_from_zero(path, arrays)


def _counted_from_zero(path: Path, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """MATLAB numbers nodes from 1, and a file that Python wrote from 0."""
    lists = {
        name: array
        for name, array in arrays.items()
        if position(EDGES, name) is not None or (part_named(name) and not is_mask(array))
        if array.size and array.dtype.kind in "iuf"
    }
    if not lists or any(array.min() < 1 for array in lists.values()):
        return arrays
    nodes = count_nodes(Arrays(str(path), arrays, ReadOptions(), Spec()))
    if all(array.max() < nodes for array in lists.values()):
        raise UserError(
            f"{path}: the nodes in {', '.join(lists)} may count from 0 or from 1. Save the edges "
            "as a sparse matrix, and the split as masks."
        )
    return arrays | {name: array - 1 for name, array in lists.items()}
