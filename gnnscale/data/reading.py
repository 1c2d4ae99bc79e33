"""What the readers of array files share."""

import json
import pickle
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from gnnscale.data.source import EdgeChunk, edge_chunks
from gnnscale.errors import UserError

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
                "<HH", np.fromfile(self.path, "u1", 4, offset=info.header_offset + 26)
            )
            start = info.header_offset + 30 + sum(lengths) + member.tell()
            return np.memmap(self.path, dtype, "r", start, shape, "F" if fortran else "C")


def sparse_edges(npz: Npz, prefix: str = "") -> Iterator[EdgeChunk]:
    """The entries of a COO or CSR matrix as SciPy saves it, from row to column."""
    if f"{prefix}row" in npz:
        return edge_chunks(npz[f"{prefix}row"], npz[f"{prefix}col"])
    indptr = npz[f"{prefix}indptr"]
    rows = np.repeat(np.arange(len(indptr) - 1, dtype=np.int32), np.diff(indptr))
    return edge_chunks(rows, npz[f"{prefix}indices"])


def dense(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, shape: Any) -> np.ndarray:
    """A CSR matrix in full."""
    matrix = np.zeros(tuple(shape), np.float32)
    np.add.at(matrix, (np.repeat(np.arange(len(matrix)), np.diff(indptr)), indices), data)
    return matrix
