"""One table, from a text, Parquet or spreadsheet file, as batches of Arrow columns."""

import lzma
import mmap
import re
import uuid
import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gnnscale.errors import Caveat, UserError
from gnnscale.readers.names import position, some
from gnnscale.readers.reading import reading
from gnnscale.readers.tables import workbook
from gnnscale.readers.tables.dialect import (
    FIRST_AND_REST,
    HEAD_BYTES,
    propose_dialect,
    row_too_long,
)
from gnnscale.store.spool import scratch_file

BLOCK_BYTES = 2**22
MOST_COLUMNS = 50_000

_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}


def open_table(path: Path, expected: set[str], quotes: bool | None) -> "Table":
    """`expected` are plain names, by which a header is known."""
    with reading(path, "a table"):
        is_parquet = path.is_dir() or path.suffix.lower() in (".parquet", ".pq")
        table = ParquetTable(path) if is_parquet else TextTable(path, expected, quotes)
    if len(table.names) > MOST_COLUMNS:
        raise UserError(
            f"{path} has {len(table.names):,} columns, and the limit is {MOST_COLUMNS:,}. Give "
            "wide features as an .npy file."
        )
    return table


class CellSpool:
    """Columns that grow on disk, and are then mapped."""

    def __init__(self) -> None:
        self.writer: Any = None

    def append(self, columns: list[pa.Array]) -> None:
        batch = pa.record_batch(columns, list(map(str, range(len(columns)))))
        if self.writer is None:
            self.file = scratch_file()
            self.writer = pa.ipc.new_stream(self.file, batch.schema)
        self.writer.write_batch(batch)

    def columns(self) -> list[pa.ChunkedArray]:
        """None at all, if no row came."""
        if self.writer is None:
            return []
        with self.file:
            self.writer.close()
            self.file.flush()
            pages = mmap.mmap(self.file.fileno(), 0, access=mmap.ACCESS_READ)
        return pa.ipc.open_stream(pa.py_buffer(pages)).read_all().columns


class Table:
    """`names` are the header's, or the columns' numbers from 1 if there is none."""

    path: Path
    names: list[str]
    delimiter = ""
    has_header = True
    known_names = 2  # how many of the header's were expected
    first_row: list[str]

    def __init__(self, path: Path) -> None:
        self.path = path
        self.skipped: Counter[str] = Counter()  # rows, by the reason

    def find(self, *names: object) -> int | None:
        return position(self.names, *names)

    def require(self, name: object, key: str) -> int:
        column = self.find(name)
        if column is None:
            raise UserError(
                f"{self.path} has no column '{name}' ({key}). Its columns are: "
                f"{some(self.names, 30)}."
            )
        return column

    def set_header(self, has_header: bool) -> None:
        """Say whether the first full row is one."""
        numbers = [str(number + 1) for number in range(len(self.first_row))]
        self.names = self.first_row if has_header else numbers
        self.has_header = has_header

    def batches(self) -> Iterator[list[pa.Array]]:
        """Text is trimmed, and empty rows are left out. Parquet's numbers keep their types."""
        self.skipped.clear()
        with reading(self.path, "a table"):
            yield from (columns for columns in self._batches() if len(columns[0]))

    def whole(self) -> list[pa.ChunkedArray]:
        """Every column, mapped from a scratch file, since the table may not fit in memory."""
        cells = CellSpool()
        for columns in self.batches():
            cells.append(columns)
        if not (whole := cells.columns()):
            raise UserError(f"{self.path} has no rows below its header. Export it again.")
        return whole

    def account(self) -> list[str]:
        return [
            Caveat(f"  skipped: {count:,} {why}") for why, count in self.skipped.items() if count
        ]

    def _batches(self) -> Iterator[list[pa.Array]]:
        raise NotImplementedError


class EmptyTable(Table):
    """A file of no bytes, which is what a table with no header and no rows is saved as."""

    has_header = False

    def __init__(self, path: Path, names: list[str]) -> None:
        super().__init__(path)
        self.names = self.first_row = names

    def _batches(self) -> Iterator[list[pa.Array]]:
        return iter(())


class ParquetTable(Table):
    """A file, or a folder of them whose subfolders' names give further columns."""

    def __init__(self, path: Path) -> None:
        from pyarrow import dataset

        super().__init__(path)
        self.parts = dataset.dataset(path, format="parquet", partitioning="hive")
        self.names = self.first_row = self.parts.schema.names

    def _batches(self) -> Iterator[list[pa.Array]]:
        rows = max(1, BLOCK_BYTES // 8 // len(self.names))
        for batch in self.parts.to_batches(batch_size=rows, use_threads=False, batch_readahead=0):
            yield [each if is_numeric(each.type) else as_text(each) for each in batch.columns]


class TextTable(Table):
    def __init__(self, path: Path, expected: set[str], quotes: bool | None) -> None:
        super().__init__(path)
        self.sheet = workbook.as_csv(path) if workbook.file_of(path) else None
        self.quotes = True if self.sheet else quotes
        with self._open() as file:
            head = file.read(HEAD_BYTES)
        self.dialect = propose_dialect(path, head, expected, self.quotes is not False)
        self.delimiter = self.dialect.delimiter
        self.known_names = self.dialect.known_names
        self.first_row = self.dialect.first_row
        self.set_header(self.dialect.has_header)

    def _open(self) -> Any:
        ending = self.path.suffix.lower()
        if self.sheet is not None:
            return pa.BufferReader(self.sheet)
        if ending == ".xz":
            return lzma.open(self.path)
        if ending != ".zip":
            return pa.input_stream(self.path, _CODECS.get(ending))
        archive = zipfile.ZipFile(self.path)
        members = [name for name in archive.namelist() if not re.search("/$|^__MACOSX", name)]
        if len(members) != 1:
            raise UserError(f"{self.path} holds {len(members)} files. Unpack it into a folder.")
        return archive.open(members[0])

    def _batches(self) -> Iterator[list[pa.Array]]:
        self.skipped["lines above the first row"] = self.dialect.start
        for batch in self._parsed():
            if self.dialect.is_split_by_us:
                columns = self._split(pc.ascii_trim_whitespace(batch.column(0)))
            else:
                if self.quotes is None:
                    self._check_quotes(batch.columns)
                columns = [_trimmed(column) for column in batch.columns]
            yield _without_empty_rows(self._without_headers(columns))

    def _without_headers(self, columns: list[pa.Array]) -> list[pa.Array]:
        """Files that were joined end to end repeat theirs."""
        if not self.has_header or pc.index(columns[0], self.names[0]).as_py() < 0:
            return columns
        is_header = np.all([np.asarray(each) for each in map(pc.equal, columns, self.names)], 0)
        self.skipped["repeated headers"] += int(is_header.sum())
        return [column.filter(~is_header) for column in columns]

    def _parsed(self) -> Iterator[pa.RecordBatch]:
        dialect = self.dialect
        ragged: list[Any] = []

        def judge(row: Any) -> str:
            if row.text.startswith("# "):
                self.skipped["comments"] += 1
            elif row.text.strip(f" \t\x1a{self.delimiter}"):
                ragged.append(row)
                return "error"
            return "skip"

        names = [str(number) for number in range(1 if dialect.is_split_by_us else len(self.names))]
        read = pyarrow.csv.ReadOptions(
            use_threads=False,
            block_size=BLOCK_BYTES,
            skip_rows=dialect.second_start if self.has_header else dialect.start,
            column_names=names,
            encoding=dialect.encoding,
        )
        parse = pyarrow.csv.ParseOptions(
            delimiter="\x1f" if dialect.is_split_by_us else self.delimiter,
            quote_char=False if dialect.is_split_by_us or self.quotes is False else '"',
            newlines_in_values=True,
            invalid_row_handler=judge,
        )
        convert = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
        try:
            with self._open() as file:
                yield from pyarrow.csv.open_csv(file, read, parse, convert)
        except (pa.ArrowInvalid, UnicodeError) as error:
            if ragged:
                row = ragged[0]
                raise self._ragged(row.text, row.actual_columns, f"row {row.number}") from error
            if "UTF8" in str(error) or isinstance(error, UnicodeError):
                raise UserError(
                    f"{self.path} starts as {dialect.encoding} text, but a later byte is not. "
                    "Save it again as UTF-8."
                ) from error
            if "straddl" in str(error):
                raise row_too_long(self.path) from error
            if "Empty CSV" not in str(error) and "Could not skip" not in str(error):
                raise

    def _check_quotes(self, columns: list[pa.Array]) -> None:
        """A cell whose lines would be whole rows but for its quotes may have swallowed them."""
        gaps = len(columns) - 1
        for number, column in enumerate(columns):
            if not has_spaces(column):
                continue
            for cell in column.filter(
                pc.or_(*(pc.match_substring(column, end) for end in "\r\n"))
            ).to_pylist():
                first, *others = (line.count(self.delimiter) for line in cell.splitlines())
                whole = [gaps] * (len(others) - 1) + [number]
                if (first == gaps - number and others == whole) or others.count(gaps) > 5:
                    raise UserError(
                        f"{self.path}: the quote before {cell[:30]!r} is never closed on its "
                        f"line, and takes in {len(others):,} more that look like rows. Say "
                        "dataset.quotes=false if quotes are plain text, or dataset.quotes=true "
                        "if they are one cell."
                    )

    def _split(self, lines: pa.Array) -> list[pa.Array]:
        is_comment = pc.starts_with(lines, "# ")
        self.skipped["comments"] += is_comment.true_count
        lines = lines.filter(pc.invert(pc.or_(pc.equal(lines, ""), is_comment)))
        if self.delimiter == FIRST_AND_REST:
            return pc.extract_regex(lines, r"^(?P<id>[^\s,;:]*)[\s,;:]*(?P<rest>.*)$").flatten()
        words = pc.ascii_split_whitespace(lines)
        is_odd = pc.list_value_length(words).to_numpy() != len(self.names)
        if is_odd.any():
            odd = is_odd.argmax()
            raise self._ragged(lines[odd].as_py(), len(words[odd]), "a row")
        return [pc.list_element(words, i) for i in range(len(self.names))]

    def _ragged(self, text: str, cells: int, where: str) -> UserError:
        return UserError(
            f"{self.path}: {where} has {cells} cells where the table has {len(self.names)}: "
            f"{text[:80]!r}. Correct the row, put quotes around a cell that holds the separator, "
            "or say dataset.quotes=false if a quote in it is plain text."
        )


def is_numeric(kind: pa.DataType) -> bool:
    """Numbers, or lists of them."""
    kind = getattr(kind, "value_type", kind)
    return pa.types.is_integer(kind) or pa.types.is_floating(kind)


def as_text(column: Any) -> Any:
    if column.type == pa.string() and not column.null_count:
        return column
    if getattr(column.type, "storage_type", column.type) == pa.binary(16):
        cells = column.cast(pa.binary(16)).to_pylist()
        return pa.array([str(uuid.UUID(bytes=cell)) if cell else "" for cell in cells], pa.string())
    try:
        if pa.types.is_nested(column.type):
            column = pc.binary_join(column.cast(pa.list_(pa.string())), ";")
        return pc.ascii_trim_whitespace(column.cast(pa.string())).fill_null("")
    except pa.ArrowException:  # a struct, a map or raw bytes: the column is reported as empty
        return pa.repeat("", len(column))


def has_spaces(texts: pa.Array) -> bool:
    """Or any other white space. Most columns have none, and this is far quicker than a search."""
    return np.frombuffer(texts.buffers()[2] or b"", np.uint8).min(initial=255) <= ord(" ")


def _trimmed(texts: pa.Array) -> pa.Array:
    return pc.ascii_trim_whitespace(texts) if has_spaces(texts) else texts


def _without_empty_rows(columns: list[pa.Array]) -> list[pa.Array]:
    is_empty = pc.equal(columns[0], "")
    for column in columns[1:]:
        if not is_empty.true_count:
            return columns
        is_empty = pc.and_(is_empty, pc.equal(column, ""))
    return [column.filter(pc.invert(is_empty)) for column in columns]
