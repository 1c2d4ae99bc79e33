"""One table, from a text or Parquet file, as batches of Arrow columns."""

import lzma
import mmap
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gnnscale.errors import UserError
from gnnscale.readers.reading import reading
from gnnscale.readers.tables.layout import HEAD_BYTES, find_layout, plain
from gnnscale.store.spool import scratch_file

BLOCK_BYTES = 2**22
MOST_COLUMNS = 50_000

_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}


class Table:
    """`names` are the header's, or the columns' numbers from 1 if there is none."""

    def __init__(self, path: Path, expected: set[str]) -> None:
        self.path = path
        self.is_parquet = path.suffix.lower() in (".parquet", ".pq")
        with reading(path, "a table"):
            if self.is_parquet:
                from pyarrow import parquet

                self.parquet = parquet.ParquetFile(path)
                self.delimiter = ""
                self.names = self.parquet.schema_arrow.names
                self.has_header = True
                self.header_is_sure = True
            else:
                with self._open() as file:
                    self.layout = find_layout(path, file.read(HEAD_BYTES), expected)
                self.delimiter = self.layout.delimiter
                self.header_is_sure = self.layout.known_names > 1
                self.set_header(self.layout.has_header)
        if len(self.names) > MOST_COLUMNS:
            raise UserError(
                f"{path} has {len(self.names):,} columns, and the limit is {MOST_COLUMNS:,}. Give "
                "wide features as an .npy file."
            )

    def find(self, *names: object) -> int | None:
        """The column with the first of these names that any has."""
        known = [plain(name) for name in self.names]
        return next((known.index(plain(name)) for name in names if plain(name) in known), None)

    def require(self, name: object, key: str) -> int:
        column = self.find(name)
        if column is None:
            listed = ", ".join(self.names[:30]) + ", ..." * (len(self.names) > 30)
            raise UserError(
                f"{self.path} has no column '{name}' ({key}). Its columns are: {listed}."
            )
        return column

    def batches(self) -> Iterator[list[pa.Array]]:
        """Text is trimmed, and empty rows are left out.

        Parquet's numbers and lists keep their types.
        """
        rows = 0
        with reading(self.path, "a table"):
            for columns in self._parquet_batches() if self.is_parquet else self._text_batches():
                rows += len(columns[0])
                yield columns
        if not rows:
            raise UserError(f"{self.path} has no rows below its header. Export it again.")

    def whole(self) -> list[pa.ChunkedArray]:
        """Every column, mapped from a scratch file, since the table may not fit in memory."""
        batches = (
            pa.record_batch(columns, [str(i) for i in range(len(columns))])
            for columns in self.batches()
        )
        first = next(batches)
        with scratch_file() as file:
            with pa.ipc.new_stream(file, first.schema) as writer:
                writer.write_batch(first)
                for batch in batches:
                    writer.write_batch(batch)
            file.flush()
            pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return pa.ipc.open_stream(pa.py_buffer(pages)).read_all().columns

    def set_header(self, has_header: bool) -> None:
        """Say whether the first full row is one."""
        numbers = [str(number + 1) for number in range(len(self.layout.first_row))]
        self.names = self.layout.first_row if has_header else numbers
        self.has_header = has_header

    def _open(self) -> Any:
        ending = self.path.suffix.lower()
        if ending != ".zip":
            return (
                lzma.open(self.path)
                if ending == ".xz"
                else pa.input_stream(self.path, _CODECS.get(ending))
            )
        archive = zipfile.ZipFile(self.path)
        members = [name for name in archive.namelist() if not re.search("/$|^__MACOSX", name)]
        if len(members) != 1:
            raise UserError(
                f"{self.path} holds {len(members)} files. Unpack it, and join them into one table."
            )
        return archive.open(members[0])

    def _text_batches(self) -> Iterator[list[pa.Array]]:
        ragged: list[Any] = []
        last = ""

        def judge(row: Any) -> str:
            if row.text.strip(f" \t\x1a{self.delimiter}") and not row.text.startswith("# "):
                ragged.append(row)
                return "error"
            return "skip"

        names = ["line"] if self.layout.aligned else [str(i) for i in range(len(self.names))]
        try:
            with self._open() as file:
                for batch in pyarrow.csv.open_csv(
                    file,
                    pyarrow.csv.ReadOptions(
                        use_threads=False,
                        block_size=BLOCK_BYTES,
                        skip_rows=self.layout.start + self.has_header,
                        column_names=names,
                        encoding=self.layout.encoding,
                    ),
                    pyarrow.csv.ParseOptions(
                        delimiter="\x1f" if self.layout.aligned else self.delimiter,
                        newlines_in_values=True,
                        invalid_row_handler=judge,
                    ),
                    pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
                ):
                    columns = [pc.ascii_trim_whitespace(column) for column in batch.columns]
                    yield _without_empty_rows(
                        self._words(columns[0]) if self.layout.aligned else columns
                    )
                    last = columns[-1][-1].as_py() if len(batch) else last
            if any(
                line.count(self.delimiter) >= max(len(self.names) - 1, 1)
                for line in last.splitlines()[1:]
            ):
                raise UserError(
                    f"{self.path}: the quote before {last[:30]!r} is never closed. Close or "
                    "remove it."
                )
        except (pa.ArrowInvalid, UnicodeError) as error:
            if ragged:
                raise self._ragged(
                    ragged[0].text, ragged[0].actual_columns, f"row {ragged[0].number}"
                ) from error
            if "UTF8" in str(error) or isinstance(error, UnicodeError):
                raise UserError(
                    f"{self.path} starts as {self.layout.encoding} text, but a later byte is not. "
                    "Save it again as UTF-8."
                ) from error
            if "Empty CSV" not in str(error) and "Could not skip" not in str(error):
                raise

    def _words(self, lines: pa.Array) -> list[pa.Array]:
        lines = lines.filter(pc.invert(pc.or_(pc.equal(lines, ""), pc.starts_with(lines, "# "))))
        words = pc.ascii_split_whitespace(lines)
        for odd in np.flatnonzero(pc.list_value_length(words).to_numpy() != len(self.names)):
            raise self._ragged(lines[odd].as_py(), len(words[odd]), "a row")
        return [pc.list_element(words, i) for i in range(len(self.names))]

    def _ragged(self, text: str, cells: int, where: str) -> UserError:
        return UserError(
            f"{self.path}: {where} has {cells} cells where the table has {len(self.names)}: "
            f"{text[:80]!r}. Correct the row, or put quotes around a cell that holds the "
            "separator."
        )

    def _parquet_batches(self) -> Iterator[list[pa.Array]]:
        for batch in self.parquet.iter_batches(max(1, BLOCK_BYTES // 8 // len(self.names))):
            yield [
                column if is_numeric(column.type) else as_text(column) for column in batch.columns
            ]


def is_numeric(kind: pa.DataType) -> bool:
    """Numbers, or lists of them."""
    return pa.types.is_integer(kind := getattr(kind, "value_type", kind)) or pa.types.is_floating(
        kind
    )


def as_text(column: Any) -> Any:
    try:
        if pa.types.is_nested(column.type):
            column = pc.binary_join(column.cast(pa.list_(pa.string())), ";")
        column.cast(pa.string())
    except pa.ArrowException:  # a struct, a map or raw bytes: the column is reported as empty
        return pa.repeat("", len(column))
    return (
        column
        if column.type == pa.string() and not column.null_count
        else pc.ascii_trim_whitespace(column.cast(pa.string())).fill_null("")
    )


def _without_empty_rows(columns: list[pa.Array]) -> list[pa.Array]:
    if (comment := pc.starts_with(columns[0], "# ")).true_count:
        columns = [column.filter(pc.invert(comment)) for column in columns]
    empty = pc.equal(columns[0], "")
    for column in columns[1:]:
        if not empty.true_count:
            return columns
        empty = pc.and_(empty, pc.equal(column, ""))
    return [column.filter(pc.invert(empty)) for column in columns]
