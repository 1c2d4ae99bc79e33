"""One table, from a text or Parquet file, as batches of Arrow columns."""

import csv
import io
import lzma
import mmap
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import charset_normalizer
import clevercsv
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gnnscale.data.reading import reading
from gnnscale.data.spool import scratch_file
from gnnscale.errors import UserError

HEAD_BYTES = 2**20  # what the encoding is judged by; also the longest row
HEAD_ROWS = 40
BLOCK_BYTES = 2**22
MOST_COLUMNS = 50_000

_NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")


def plain(name: object) -> str:
    """A column's name, as it is compared: `Node ID` is `node_id`."""
    return re.sub(r"[\s_-]+", "_", str(name).strip().strip(":").casefold())


class Table:
    """`names` are the header's, or the columns' numbers from 1 if there is none.

    The header is the first full row that has one of the `expected` names, or failing that, the
    first full row if it has text above a column of numbers. Rows above it are titles.
    """

    def __init__(self, path: Path, expected: set[str]) -> None:
        self.path, self.is_parquet = path, path.suffix.lower() in (".parquet", ".pq")
        with reading(path, "a table"):
            if self.is_parquet:
                from pyarrow import parquet

                self.parquet, self.delimiter = parquet.ParquetFile(path), ""
                self.names, self.has_header, self.header_is_sure = (
                    self.parquet.schema_arrow.names,
                    True,
                    True,
                )
            else:
                self._sniff(expected)
        if len(self.names) > MOST_COLUMNS:
            raise UserError(
                f"{path} has {len(self.names):,} columns, and the limit is {MOST_COLUMNS:,}. Give wide features as an .npy file."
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
        """Text is trimmed, and empty rows are left out. Parquet's numbers and lists keep their types."""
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
        numbers = [str(number + 1) for number in range(len(self.first_row))]
        self.names, self.has_header = self.first_row if has_header else numbers, has_header

    def _open(self) -> Any:
        if self.path.suffix.lower() == ".zip":
            archive = zipfile.ZipFile(self.path)
            return archive.open(archive.infolist()[0])
        return (
            lzma.open(self.path)
            if self.path.suffix.lower() == ".xz"
            else pa.input_stream(self.path)
        )

    def _sniff(self, expected: set[str]) -> None:
        with self._open() as file:
            head = file.read(HEAD_BYTES)
        if len(head) == HEAD_BYTES:  # end on a whole character
            head = head[: max(head.rfind(b"\n"), head.rfind(b"\r")) // 2 * 2].rstrip(
                bytes(range(128, 256))
            )
        text = charset_normalizer.from_bytes(
            head, threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"], enable_fallback=False
        ).best()
        lines = re.split(r"\r\n|\r|\n", str(text or "").lstrip("\ufeff"), maxsplit=HEAD_ROWS)
        lines = lines[:-1] if len(lines) > HEAD_ROWS or len(head) > HEAD_BYTES // 2 else lines
        body = [line for line in lines if line.strip() and not line.startswith(("#", "%", "sep="))]
        if text is None or not body:
            raise UserError(
                f"{self.path} is empty, or is not text. Export it again as CSV or Parquet."
            )
        self.encoding = "utf8" if text.encoding in ("ascii", "utf_8") else text.encoding
        self.delimiter = _delimiter(body, expected)
        self.aligned = self.delimiter == " " and '"' not in "".join(body)
        rows = [line.split() if self.aligned else _cells(line, self.delimiter) for line in lines]
        width = Counter(
            len(row) for row, line in zip(rows, lines, strict=True) if line in body and any(row)
        ).most_common(1)[0][0]
        filled = [i for i, row in enumerate(rows) if sum(map(bool, row)) >= min(width, 2)]
        named = [
            i
            for i in filled
            if expected & {plain(cell.lstrip("#% ")) for cell in rows[i]}
            and (len(rows[i]) == width or lines[i] in body)
        ]
        full = [i for i in filled if len(rows[i]) == width and lines[i] in body] or filled or [0]
        named = [i for i in named if len(rows[i]) == width and i <= full[0] + 3] or [
            i for i in named if i < full[0] and len(rows[i]) > 1 and not self.aligned
        ]
        start = named[0] if named else full[0]
        self.first_row, below = (
            [cell.lstrip("#% ") if named else cell for cell in rows[start]],
            [rows[i] for i in full if i > start],
        )
        self.start, self.header_is_sure = start, bool(named)
        self.set_header(bool(named) or _text_over_numbers(rows[start], below))

    def _text_batches(self) -> Iterator[list[pa.Array]]:
        ragged: list[Any] = []

        def judge(row: Any) -> str:
            if row.text.strip(f" \t\x1a{self.delimiter}") and not row.text.startswith("#"):
                ragged.append(row)
                return "error"
            return "skip"

        names = ["line"] if self.aligned else [str(i) for i in range(len(self.names))]
        try:
            with self._open() as file:
                for batch in pyarrow.csv.open_csv(
                    file,
                    pyarrow.csv.ReadOptions(
                        use_threads=False,
                        block_size=BLOCK_BYTES,
                        skip_rows=self.start + self.has_header,
                        column_names=names,
                        encoding=self.encoding,
                    ),
                    pyarrow.csv.ParseOptions(
                        delimiter="\x1f" if self.aligned else self.delimiter,
                        newlines_in_values=True,
                        invalid_row_handler=judge,
                    ),
                    pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
                ):
                    columns = [pc.ascii_trim_whitespace(column) for column in batch.columns]
                    yield _without_empty_rows(self._words(columns[0]) if self.aligned else columns)
        except (pa.ArrowInvalid, UnicodeError) as error:
            if ragged:
                raise self._ragged(
                    ragged[0].text, ragged[0].actual_columns, f"row {ragged[0].number}"
                ) from error
            if "UTF8" in str(error) or isinstance(error, UnicodeError):
                raise UserError(
                    f"{self.path} starts as {self.encoding} text, but a later byte is not. Save it again as UTF-8."
                ) from error
            if "Empty CSV" not in str(error) and "Could not skip" not in str(error):
                raise

    def _words(self, lines: pa.Array) -> list[pa.Array]:
        lines = lines.filter(pc.invert(pc.or_(pc.equal(lines, ""), pc.starts_with(lines, "#"))))
        words = pc.ascii_split_whitespace(lines)
        for odd in np.flatnonzero(pc.list_value_length(words).to_numpy() != len(self.names)):
            raise self._ragged(lines[odd].as_py(), len(words[odd]), "a row")
        return [pc.list_element(words, i) for i in range(len(self.names))]

    def _ragged(self, text: str, cells: int, where: str) -> UserError:
        return UserError(
            f"{self.path}: {where} has {cells} cells where the table has {len(self.names)}: {text[:80]!r}. "
            "Correct the row, or put quotes around a cell that holds the separator."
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
    if pa.types.is_nested(column.type):
        column = pc.binary_join(column.cast(pa.list_(pa.string())), ";")
    return (
        column
        if column.type == pa.string() and not column.null_count
        else pc.ascii_trim_whitespace(column.cast(pa.string())).fill_null("")
    )


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader(io.StringIO(line), delimiter=delimiter), [])]


def _delimiter(lines: list[str], expected: set[str]) -> str:
    """The one that sets a known name apart; a cell may hold a list that would fool a sniffer."""
    for delimiter in "\t;,|":
        if any(
            len(cells := _cells(line, delimiter)) > 1 and expected & set(map(plain, cells))
            for line in lines[:5]
        ):
            return delimiter
    dialect = clevercsv.Sniffer().sniff(
        "\n".join(lines[: max(3, 2**13 // len(lines[-1]))]), delimiters=",;\t| "
    )
    return (dialect and dialect.delimiter) or ","


def _text_over_numbers(first: list[str], below: list[list[str]]) -> bool:
    return any(
        cell
        and not _NUMBER.fullmatch(cell)
        and any(rest)
        and all(not c or _NUMBER.fullmatch(c) for c in rest)
        for cell, *rest in zip(first, *below, strict=False)
    )


def _without_empty_rows(columns: list[pa.Array]) -> list[pa.Array]:
    empty = pc.equal(columns[0], "")
    for column in columns[1:]:
        if not empty.true_count:
            return columns
        empty = pc.and_(empty, pc.equal(column, ""))
    return [column.filter(pc.invert(empty)) for column in columns]
