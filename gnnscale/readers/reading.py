"""What the readers of array files share."""

import csv
import json
import lzma
import pickle
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from gnnscale.errors import UserError
from gnnscale.store.source import MOST_FEATURES, EdgeChunk, edge_chunks, row_ranges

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
            f"{path} cannot be read as {kind}: {error}. Save or download it again."
        ) from error


def read_json(path: Path) -> Any:
    with reading(path, "JSON"):
        return json.loads(path.read_bytes())


def read_npy(path: Path) -> np.ndarray:
    with reading(path, "an .npy array of numbers"):
        return np.lib.format.open_memmap(path, mode="r")


class Npz:
    """An .npz whose uncompressed arrays are mapped and not read. It never unpickles."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path, "an .npz file"):
            self.archive = zipfile.ZipFile(path)
        self.members = {
            info.filename.removesuffix(".npy"): info for info in self.archive.infolist()
        }

    def __contains__(self, name: str) -> bool:
        return name in self.members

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


def _csr_rows(origin: str, arrays: Any, prefix: str) -> Iterator[tuple[slice, np.ndarray, slice]]:
    """Ranges of a CSR matrix's rows, each with the row of each of its entries and their range."""
    indptr = arrays[f"{prefix}indptr"]
    entries = len(arrays[f"{prefix}indices"])
    if (
        indptr.ndim != 1
        or indptr.dtype.kind not in "iu"
        or (np.diff(indptr) < 0).any()
        or indptr[[0, -1]].tolist() != [0, entries]
    ):
        raise UserError(
            f"{origin}: {prefix}indptr does not fit {prefix}indices. Save the matrix again as CSR."
        )
    width = int(arrays[f"{prefix}shape"][1]) if prefix == "attr_" else entries // len(indptr)
    for rows in row_ranges(len(indptr) - 1, width):
        sizes = np.diff(indptr[rows.start : rows.stop + 1])
        yield (
            rows,
            np.repeat(np.arange(rows.start, rows.stop), sizes),
            slice(*indptr[[rows.start, rows.stop]]),
        )


def sparse_edges(origin: str, arrays: Any, prefix: str = "") -> Iterator[EdgeChunk]:
    """The entries of a COO or CSR matrix as SciPy saves it, from row to column.

    Only the values of a prefixed one are weights: the public layouts hold ones or normalisers.
    """
    if f"{prefix}row" in arrays:
        return edge_chunks(arrays[f"{prefix}row"], arrays[f"{prefix}col"])
    indices = arrays[f"{prefix}indices"]
    weights = arrays[f"{prefix}data"] if prefix and f"{prefix}data" in arrays else None
    weights = None if weights is None or (weights == 1).all() else weights
    parts = _csr_rows(origin, arrays, prefix)
    return (
        EdgeChunk(rows, indices[part], None if weights is None else weights[part])
        for _, rows, part in parts
    )


def dense_chunks(
    origin: str, arrays: Any, prefix: str = ""
) -> tuple[int, int, Iterator[np.ndarray]]:
    """A CSR matrix's rows and columns, and its chunks in full."""
    parts = {
        f"attr_{name}": arrays[prefix + name] for name in ("data", "indices", "indptr", "shape")
    }
    (height, width) = map(int, parts["attr_shape"])
    indices = parts["attr_indices"]
    if width > MOST_FEATURES or indices.min(initial=0) < 0 or indices.max(initial=0) >= width:
        raise UserError(
            f"{origin}: the sparse features must lie within their shape, of at most "
            f"{MOST_FEATURES:,} columns."
        )

    def chunks() -> Iterator[np.ndarray]:
        for part, rows, entries in _csr_rows(origin, parts, "attr_"):
            chunk = np.zeros((part.stop - part.start, width), np.float32)
            np.add.at(
                chunk,
                (rows - part.start, indices[entries]),
                parts["attr_data"][entries].astype(np.float32),
            )
            yield chunk

    return height, width, chunks()
