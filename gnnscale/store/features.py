"""The feature matrix on disk: dense, or as sparse rows where it is mostly zeros."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gnnscale.core.sparse import SparseRows
from gnnscale.core.table import Table
from gnnscale.errors import UserError
from gnnscale.store.arrays import array_writer, map_array, write_array
from gnnscale.store.source import CHUNK, MOST_FEATURES, RawGraph, SparseChunks
from gnnscale.store.space import check_space

DENSE = "features.npy"
SPARSE = "feature_indptr.npy", "feature_columns.npy", "feature_values.npy"
# Sparse rows are multiplied before they are aggregated, which pays only for such matrices.
SPARSE_BELOW = 0.05
LEAST_SPARSE_WIDTH = 256


def write_features(raw: RawGraph, folder: Path, half: bool) -> int:
    """Return their width. Unless the reader knows how full they are, the first chunk decides."""
    may_be_sparse = not half and not raw.types
    given = raw.features
    if (
        may_be_sparse
        and isinstance(given, SparseChunks)
        and (given.are_flags or _is_sparse(given.width, given.density))
    ):
        _write_sparse(folder, map(_compressed, _checked(raw, given.compressed(), np.float32)))
        return given.width
    chunks = _checked(raw, given, np.float16 if half else np.float32)
    first = next(chunks, np.empty((raw.nodes, 0), np.float32))
    width = first.shape[1]
    if may_be_sparse and _is_sparse(width, len(_filled(first)) / max(first.size, 1)):
        _write_sparse(folder, map(_compressed, chain([first], chunks)))
    else:
        remedy = "free some" if half else "halve that with dataset.half=true"
        check_space(raw.nodes * width * first.itemsize, "The features", remedy)
        write_array(folder / DENSE, chain([first], chunks), first.dtype, width)
    return width


def write_like(folder: Path, chunks: Iterable[Table], like: Table, more: int = 0) -> None:
    """Rows of any form, in the form of `like`, with so many `more` columns."""
    if isinstance(like, SparseRows):
        _write_sparse(folder, (c if isinstance(c, SparseRows) else _compressed(c) for c in chunks))
    else:
        write_array(folder / DENSE, chunks, f"f{like.dtype.itemsize}", like.shape[1] + more)


def read_features(folder: Path, width: int) -> Table:
    if (folder / DENSE).exists():
        return map_array(folder / DENSE)
    indptr, columns, values = (map_array(folder / name) for name in SPARSE)
    return SparseRows.of(indptr, columns, values, width)


def dense_chunks(features: Table) -> Iterator[Tensor]:
    return (part.to_dense() for part in features.split(CHUNK // features.shape[1] + 1))


def _is_sparse(width: int, density: float) -> bool:
    return width >= LEAST_SPARSE_WIDTH and density < SPARSE_BELOW


def _filled(chunk: np.ndarray) -> np.ndarray:
    """By their bits, so that a negative zero comes back as it was."""
    return np.flatnonzero(chunk.view(np.int32) != 0)


def _compressed(chunk: Any) -> SparseRows:
    if hasattr(chunk, "indptr"):  # SciPy's
        indptr, columns, values = chunk.indptr, chunk.indices, chunk.data
    else:
        chunk = np.asarray(chunk)
        places = _filled(chunk)
        indptr = np.searchsorted(places, np.arange(len(chunk) + 1) * chunk.shape[1])
        columns = places % chunk.shape[1]
        values = chunk.ravel()[places]
    return SparseRows.of(
        torch.tensor(indptr).long(),
        torch.tensor(columns).int(),
        torch.tensor(values),
        chunk.shape[1],
    )


def _write_sparse(folder: Path, chunks: Iterable[SparseRows]) -> None:
    written = 0
    with (
        array_writer(folder / SPARSE[0], np.int64) as add_offsets,
        array_writer(folder / SPARSE[1], np.int32) as add_columns,
        array_writer(folder / SPARSE[2], np.float32) as add_values,
    ):
        add_offsets([0])
        for chunk in chunks:
            add_offsets(chunk.entries.indptr[1:] + written)
            add_columns(chunk.entries.indices)
            add_values(chunk.values)
            written += len(chunk.values)


def _checked(raw: RawGraph, chunks: Iterable[Any], dtype: type) -> Iterator[Any]:
    """Arrays, NumPy's or SciPy's."""
    rows = 0
    for given in chunks:
        if given.dtype.kind not in "biuf" or given.shape[1] > MOST_FEATURES:
            raise UserError(
                f"{raw.origin}: features must be numbers in at most {MOST_FEATURES:,} columns, "
                f"not {given.shape[1]:,} of {given.dtype}."
            )
        with np.errstate(over="ignore"):
            chunk = given.astype(dtype, copy=False)
        is_dense = isinstance(chunk, np.ndarray)
        if not np.isfinite(chunk if is_dense else chunk.data).all():
            places = np.argwhere(~np.isfinite(chunk)) if is_dense else _odd_entries(chunk)
            row, column = places[0]
            raise UserError(
                f"{raw.origin}: feature {column} of node {rows + row} is {given[row, column]}. "
                f"Replace it with a finite number that fits {8 * chunk.dtype.itemsize} bits."
            )
        rows += chunk.shape[0]
        yield chunk
    if rows not in (0, raw.nodes):
        raise UserError(
            f"{raw.origin} has features for {rows:,} nodes, not {raw.nodes:,}. Give a row for each."
        )


def _odd_entries(chunk: Any) -> np.ndarray:
    entries = chunk.tocoo()
    return np.transpose(entries.coords)[~np.isfinite(entries.data)]
