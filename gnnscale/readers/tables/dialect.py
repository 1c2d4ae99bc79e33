"""How a text table is laid out, judged by its first lines."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import chardet

from gnnscale.errors import UserError
from gnnscale.readers.names import plain

HEAD_BYTES = 2**21
HEAD_LINES = 400
LONGEST_ROW = 2**19

NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")
_COMMENT = re.compile(r"[#%]+(\s|$)|%%|sep=.$")
WORDS = " "  # as a delimiter: any number of spaces
FIRST_AND_REST = "\n"  # as a delimiter: a line is an id, and then one cell of any words


@dataclass(frozen=True)
class Dialect:
    encoding: str
    delimiter: str
    is_split_by_us: bool  # rather than by a CSV parser
    start: int  # lines above the first row: titles and comments
    first_row: list[str]
    second_start: int
    known_names: int  # in the first row
    has_header: bool


def propose_dialect(path: Path, head: bytes, expected: set[str], quotes: bool) -> Dialect:
    """The table starts at its first full row, or at a row near it that has `expected` names.

    That row is a header if it has such a name, or text above a column of numbers.
    """
    encoding, lines = _lines(path, head)
    body = [i for i, line in enumerate(lines) if line.strip(" \t,;|") and not _COMMENT.match(line)]
    if not body:
        raise UserError(f"{path} is empty. Export it again.")
    delimiter = _delimiter([lines[i] for i in body], expected)
    is_aligned = delimiter == WORDS and not any('"' in lines[i] for i in body)
    rows, ends = _rows(lines, delimiter, is_aligned, quotes)
    body = [i for i in body if i in rows]
    width, count = Counter(len(rows[i]) for i in body).most_common(1)[0]
    full = [i for i in body if len(rows[i]) == width and sum(map(bool, rows[i])) >= min(width, 2)]
    full = full or body
    names = {i: [cell.lstrip("#% ") for cell in row] for i, row in rows.items()}
    known = {i: sum(plain(cell) in expected for cell in row) for i, row in names.items()}
    # One known name may be a node called "tail", or a word in a title. A header of another width
    # than the rows below must be found, for them to be refused as ragged.
    near = [
        i
        for i in rows
        if i < full[0] + 4 and (len(rows[i]) == width or (i in body and not is_aligned))
    ]
    start = next(
        (i for i in near if known[i] > 1 or (known[i] and i <= full[0] and len(rows[i]) > 1)),
        full[0],
    )
    is_ragged = count < 0.8 * len(body) - 2 or (width == 1 and count < len(body) - 2)
    if (not known[start] or is_aligned) and (is_ragged or _is_prose(width, lines, body)):
        first = [*re.split(r"[\s,;:]+", lines[body[0]].strip(), maxsplit=1), ""][:2]
        named = sum(plain(cell) in expected for cell in first)
        return Dialect(
            encoding, FIRST_AND_REST, True, body[0], first, body[0] + 1, named, named > 0
        )
    below = [rows[i] for i in full if i > start]
    has_header = known[start] > 0 or _is_header(rows[start], below[:40])
    first = names[start] if known[start] else rows[start]
    if len(first) == width - 1 and count >= len(body) - 2 and below:
        first = [*first, ""] if not any(row[-1] for row in below) else ["", *first]  # R's row names
    if _is_indexed(first, below):
        has_header = True
        known[start] = 2
    return Dialect(
        encoding, delimiter, is_aligned, start, first, ends[start], known[start], has_header
    )


def _lines(path: Path, head: bytes) -> tuple[str, list[str]]:
    """The encoding, and the first whole lines."""
    encodings = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
    encoding = chardet.detect(head, include_encodings=encodings, max_bytes=HEAD_BYTES)["encoding"]
    text = head.decode(encoding or "utf-8", "replace")
    if "\0" in text[:4096]:
        raise UserError(f"{path} is not text, and its form is not supported. Export it as CSV.")
    lines = re.split(r"\r\n|\r|\n", text.lstrip("\ufeff"), maxsplit=HEAD_LINES)
    if len(head) == HEAD_BYTES or len(lines) > HEAD_LINES:
        lines = lines[:-1] or lines
    if max(map(len, lines)) > LONGEST_ROW:
        raise row_too_long(path)
    is_utf8 = not encoding or encoding.lower().startswith(("utf-8", "ascii"))
    return "utf8" if is_utf8 else str(encoding), lines


def row_too_long(path: Path) -> UserError:
    return UserError(
        f"{path} has a row of over {LONGEST_ROW // 1024} KiB, which is the limit. Shorten it, "
        "close any open quote, or give the table as Parquet."
    )


def _rows(
    lines: list[str], delimiter: str, is_aligned: bool, quotes: bool
) -> tuple[dict[int, list[str]], dict[int, int]]:
    """Each row's cells, and the line after it, by its first line. A cell may span lines."""
    if is_aligned:
        return {i: line.split() for i, line in enumerate(lines)}, {
            i: i + 1 for i in range(len(lines))
        }
    csv.field_size_limit(HEAD_BYTES)
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, quoting=quoting)
    rows, ends = {}, {}
    start = 0
    for row in reader:
        rows[start] = [cell.strip() for cell in row]
        ends[start] = reader.line_num
        start = reader.line_num
    return rows, ends


def _delimiter(lines: list[str], expected: set[str]) -> str:
    """The one that sets a known name apart, if any does: a list in a cell would fool a sniffer."""
    for delimiter in "\t;,|":
        rows = (line.split(delimiter) for line in lines[:5])
        if any(len(row) > 1 and expected & {plain(c.strip('" ')) for c in row} for row in rows):
            return delimiter
    if len(lines) > 1 and all("\t" in line for line in lines[1:]):
        return "\t"
    import clevercsv  # it is slow to load, and a header seldom leaves the question to it

    sample = "\n".join(line[:2048] for line in lines[: max(3, min(40, 2**13 // len(lines[-1])))])
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=",;\t| ")
    return (dialect and dialect.delimiter) or ","


def _is_prose(width: int, lines: list[str], body: list[int]) -> bool:
    """Whether lines of one cell are each an id followed by words."""
    split = [lines[i].split(maxsplit=1) for i in body]
    firsts = {words[0] for words in split}
    return width == 1 and len(firsts) == len(body) > 5 and 5 * sum(map(len, split)) > 6 * len(body)


def _is_indexed(first: list[str], below: list[list[str]]) -> bool:
    """Whether it is a data frame's header, which has no name for the counter below it."""
    counter = [row[0] for row in below[:5]]
    return not first[0] and all(first[1:]) and counter in (list("01234"), list("12345"))


def _is_header(first: list[str], below: list[list[str]]) -> bool:
    numbered = [cell for cell in first if cell]
    is_over_text = bool(below) and not any(map(NUMBER.fullmatch, below[0][:2]))
    if (len(numbered) > 3 or is_over_text) and numbered == [
        str(number) for number in range(len(numbered))
    ]:
        return True  # a data frame's default
    return any(
        top
        and not NUMBER.fullmatch(top)
        and top.lower() not in ("na", "nan", "null", "none", "n/a", "?")
        and any(rest)
        and all(map(NUMBER.fullmatch, filter(None, rest)))
        for top, *rest in zip(first, *below, strict=False)
    )
