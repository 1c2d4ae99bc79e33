"""How a text table is laid out, judged by its first lines."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer
import clevercsv

from gnnscale.errors import UserError

HEAD_BYTES = 2**20
HEAD_ROWS = 40

_NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")
_COMMENT = re.compile(r"[#%]+(\s|$)|sep=.$")


@dataclass(frozen=True)
class Layout:
    encoding: str
    delimiter: str
    aligned: bool  # by any number of spaces
    start: int  # lines above the first row: titles and comments
    first_row: list[str]
    known_names: int  # in the first row
    has_header: bool


def plain(name: object) -> str:
    """A column's name, as it is compared: `Node ID` is `node_id`."""
    return re.sub(r"[\s_-]+", "_", str(name).strip().strip(":").casefold())


def find_layout(path: Path, head: bytes, expected: set[str]) -> Layout:
    """The table starts at its first full row, or at a row near it that has `expected` names.

    That row is a header if it has such a name, or text above a column of numbers.
    """
    encoding, lines = _lines(head)
    body = {
        i: line for i, line in enumerate(lines) if line.strip(" \t,;|") and not _COMMENT.match(line)
    }
    if not body:
        raise UserError(f"{path} is empty, or is not text. Export it again as CSV or Parquet.")
    delimiter = _delimiter(list(body.values()), expected)
    aligned = delimiter == " " and '"' not in "".join(body.values())
    rows = [line.split() if aligned else _cells(line, delimiter) for line in lines]
    width = Counter(len(rows[i]) for i in body).most_common(1)[0][0]
    full = [
        i for i in body if len(rows[i]) == width and sum(map(bool, rows[i])) >= min(width, 2)
    ] or list(body)
    names = [[cell.lstrip("#% ") for cell in row] for row in rows]
    known = [sum(plain(cell) in expected for cell in row) for row in names]
    # One known name may be a node called "tail", or a word in a title; and a header of another
    # width
    # than the rows below must be found, for them to be refused as ragged.
    near = [
        i
        for i in range(min(full[0] + 4, len(rows)))
        if len(rows[i]) == width or (i in body and not aligned)
    ]
    start = next(
        (i for i in near if known[i] > 1 or (known[i] and i <= full[0] and len(rows[i]) > 1)),
        full[0],
    )
    has_header = known[start] > 0 or _text_over_numbers(
        rows[start], [rows[i] for i in full if i > start]
    )
    first_row = names[start] if known[start] else rows[start]
    return Layout(encoding, delimiter, aligned, start, first_row, known[start], has_header)


def _lines(head: bytes) -> tuple[str, list[str]]:
    """The encoding, and the first whole lines."""
    is_cut = len(head) == HEAD_BYTES
    if is_cut:  # end on a whole character
        head = head[: max(head.rfind(b"\n"), head.rfind(b"\r")) // 2 * 2].rstrip(
            bytes(range(128, 256))
        )
    encodings = ["utf_8", "utf_16", "cp1252"]
    text = charset_normalizer.from_bytes(
        head, threshold=1, cp_isolation=encodings, enable_fallback=False
    ).best()
    lines = re.split(r"\r\n|\r|\n", str(text or "").lstrip("\ufeff"), maxsplit=HEAD_ROWS)
    encoding = "utf8" if text is None or text.encoding in ("ascii", "utf_8") else text.encoding
    return encoding, lines[:-1] if is_cut or len(lines) > HEAD_ROWS else lines


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter), [])]


def _delimiter(lines: list[str], expected: set[str]) -> str:
    """The one that sets a known name apart, if any does: a list in a cell would fool a sniffer."""
    for delimiter in "\t;,|":
        rows = (_cells(line, delimiter) for line in lines[:5])
        if any(len(row) > 1 and expected & set(map(plain, row)) for row in rows):
            return delimiter
    sample = "\n".join(lines[: max(3, 2**13 // len(lines[-1]))])
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=",;\t| ")
    return (dialect and dialect.delimiter) or ","


def _text_over_numbers(first: list[str], below: list[list[str]]) -> bool:
    return any(
        top
        and not _NUMBER.fullmatch(top)
        and any(rest)
        and all(map(_NUMBER.fullmatch, filter(None, rest)))
        for top, *rest in zip(first, *below, strict=False)
    )
