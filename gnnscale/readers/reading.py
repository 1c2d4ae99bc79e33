"""What the readers of array files share."""

import csv
import json
import lzma
import pickle
import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from gnnscale.errors import UserError
from gnnscale.store.source import MOST_FEATURES, EdgeChunk, SparseChunks, edge_chunks, row_ranges

Sparse = Mapping[str, np.ndarray]  # a matrix's parts, under SciPy's names

_MALFORMED = (
    OSError,
    ValueError,
    LookupError,
    TypeError,
    EOFError,
    AttributeError,
    NotImplementedError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    csv.Error,
    RecursionError,
    pickle.UnpicklingError,
)


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn a library's complaint about a file into a message that names it."""
    try:
        yield
    except _MALFORMED as error:
        raise UserError(
            f"{path} cannot be read as {kind}: {error}. Check that it is one, and is whole."
        ) from error


def read_json(path: Path) -> Any:
    with reading(path, "JSON"):
        return json.loads(path.read_bytes())


def read_npy(path: Path) -> np.ndarray:
    with reading(path, "an .npy array of numbers"):
        return np.lib.format.open_memmap(path, mode="r")


class Npz(Mapping[str, np.ndarray]):
    """An .npz whose uncompressed arrays are mapped and not read. It never unpickles."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path, "an .npz file"):
            self.archive = zipfile.ZipFile(path)
        self.members = {
            info.filename.removesuffix(".npy"): info for info in self.archive.infolist()
        }

    def __contains__(self, name: object) -> bool:
        return name in self.members

    def __iter__(self) -> Iterator[str]:
        return iter(self.members)

    def __len__(self) -> int:
        return len(self.members)

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self:
            raise UserError(
                f"{self.path} has no array '{name}', only: {', '.join(self.members)}. Add it."
            )
        info = self.members[name]
        with (
            reading(self.path, f"an .npz whose '{name}' is a plain array"),
            self.archive.open(info) as member,
        ):
            if info.compress_type != zipfile.ZIP_STORED or info.file_size < 2**24:
                return np.lib.format.read_array(member)
            np.lib.format.read_magic(member)
            shape, fortran, dtype = np.lib.format.read_array_header_1_0(member)
            if dtype.hasobject:
                raise ValueError("it holds Python objects")
            # A zip's local header is 30 bytes, and ends with the lengths of two more fields.
            lengths = struct.unpack(
                "<HH", np.fromfile(self.path, "u1", 4, offset=info.header_offset + 26).tobytes()
            )
            start = info.header_offset + 30 + sum(lengths) + member.tell()
            return np.memmap(self.path, dtype, "r", start, shape, "F" if fortran else "C")


def whole_numbers(origin: str, what: str, array: np.ndarray) -> np.ndarray:
    if array.dtype.kind in "iu":
        return array
    if array.dtype.kind != "f" or not (np.isfinite(array).all() and (array == array.round()).all()):
        raise UserError(
            f"{origin}: {what} must be whole numbers, the nodes' rows. Save them as integers."
        )
    return array.astype(np.int64)


def _csr_rows(origin: str, matrix: Sparse) -> Iterator[tuple[slice, np.ndarray, slice]]:
    """Ranges of a CSR matrix's rows, each with the row of each of its entries and their range."""
    indptr = matrix["indptr"]
    if (
        indptr.ndim != 1
        or indptr.dtype.kind not in "iu"
        or (np.diff(indptr) < 0).any()
        or indptr[[0, -1]].tolist() != [0, len(matrix["indices"])]
    ):
        raise UserError(f"{origin}: indptr does not fit indices. Save the matrix again as CSR.")
    for rows in row_ranges(len(indptr) - 1, int(indptr[-1]) // len(indptr)):
        sizes = np.diff(indptr[rows.start : rows.stop + 1])
        entries = slice(*indptr[[rows.start, rows.stop]])
        yield rows, np.repeat(np.arange(rows.start, rows.stop), sizes), entries


def sparse_edges(origin: str, matrix: Sparse, is_weighted: bool = False) -> Iterator[EdgeChunk]:
    """The entries of a COO or CSR matrix as SciPy saves it, from row to column."""
    if "row" in matrix:
        return edge_chunks(matrix["row"], matrix["col"])
    indices = matrix["indices"]
    weights = matrix["data"] if is_weighted and "data" in matrix else None
    weights = None if weights is None or (weights == 1).all() else weights
    return (
        EdgeChunk(rows, indices[part], None if weights is None else weights[part])
        for _, rows, part in _csr_rows(origin, matrix)
    )


def sparse_features(origin: str, matrix: Sparse) -> tuple[int, int, SparseChunks]:
    """A CSR matrix's rows and columns, and its chunks."""
    if "data" not in matrix or "shape" not in matrix:
        raise UserError(f"{origin}: sparse features need their data and shape too. Add them.")
    height, width = map(int, matrix["shape"])
    indices = matrix["indices"]
    values = matrix["data"]
    if width > MOST_FEATURES or indices.min(initial=0) < 0 or indices.max(initial=0) >= width:
        raise UserError(
            f"{origin}: the sparse features must lie within their shape, of at most "
            f"{MOST_FEATURES:,} columns."
        )

    def compressed() -> Iterator[Any]:
        import scipy.sparse

        for part, rows, entries in _csr_rows(origin, matrix):
            places = rows - part.start, indices[entries]
            shape = part.stop - part.start, width
            yield scipy.sparse.csr_array((values[entries].astype(np.float32), places), shape)

    return height, width, SparseChunks(width, len(indices) / max(height * width, 1), compressed)
