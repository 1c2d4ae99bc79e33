"""A MATLAB file's matrices, as the arrays that an .npz would hold."""

from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse

from gnnscale.errors import UserError
from gnnscale.readers.arrays import ADJACENCY, LABELS
from gnnscale.readers.names import position
from gnnscale.readers.reading import reading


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
            arrays[name] = value[0] if len(value) == 1 else value  # MATLAB has no vectors
    return arrays
