"""Text files of numbers with no header, as benchmark collections have them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gnnscale.readers.reading import reading
from gnnscale.store.source import row_chunks
from gnnscale.store.spool import Spool


def read_numbers(path: Path, dtype: type) -> np.ndarray:
    return _spooled(chunks_of(path, dtype), dtype)


def whole_if_all(matrix: np.ndarray) -> np.ndarray:
    """Text does not say its numbers' type."""
    if all(((chunk == chunk.round()) & (abs(chunk) < 2**24)).all() for chunk in row_chunks(matrix)):
        return _spooled(row_chunks(matrix), np.int32)
    return matrix


def _spooled(chunks: Iterator[np.ndarray], dtype: type) -> np.ndarray:
    spool = Spool(dtype)
    width = 1
    for chunk in chunks:
        spool.append(chunk)
        width = chunk.shape[1]
    return spool.array().reshape(-1, width)


def chunks_of(path: Path, dtype: type) -> Iterator[np.ndarray]:
    """Among floats, an empty cell or line is NaN."""
    import pyarrow
    import pyarrow.csv

    has_gaps = np.issubdtype(dtype, np.floating)
    options = pyarrow.csv.ReadOptions(
        autogenerate_column_names=True, block_size=2**22, use_threads=False
    )
    parsing = pyarrow.csv.ParseOptions(ignore_empty_lines=not has_gaps)
    with reading(path, "a CSV of numbers"):
        with pyarrow.input_stream(path) as file:
            if not file.read(1):
                return
        names = pyarrow.csv.open_csv(path, options, parsing).schema.names
        types = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pyarrow.from_numpy_dtype(dtype)),
            null_values=[""] if has_gaps else [],
        )
        for batch in pyarrow.csv.open_csv(path, options, parsing, types):
            yield batch.to_tensor(null_to_nan=has_gaps).to_numpy()
