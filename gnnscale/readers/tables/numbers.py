"""Columns of numbers, however they are written."""

from dataclasses import dataclass
from typing import Any, SupportsInt

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gnnscale.errors import UserError
from gnnscale.readers.tables.table import is_numeric

MISSING = pa.array(["", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "--", "\\n"])
_FLAGS = pa.array(["false", "no", "n", "true", "yes", "y"])
_SIGNS = r"[$€£¥%]|^\+"
_GAPS = r"[\s\x{a0}\x{202f}'’]"  # between thousands
_EXPONENT = r"(e[-+]?\d+)?"
_SPELLINGS = {
    "point": rf"^-?((\d+|[1-9]\d{{0,2}}([, ]\d{{3}})+)(\.\d*)?|\.\d+|inf|infinity){_EXPONENT}$",
    "comma": rf"^-?((\d+|[1-9]\d{{0,2}}([. ]\d{{3}})+)(,\d*)?|,\d+|inf|infinity){_EXPONENT}$",
}
_LIST = (
    r"^[\[({]?\s*(-?[\d.]+(e[-+]?\d+)?[,; ]+){2,}-?[\d.]+(e[-+]?\d+)?\s*[\])}]?$|^\[[-\d.e+, ]+\]$"
)


@dataclass(frozen=True)
class Column:
    """A table's column, with what a message about one of its cells needs."""

    origin: str
    name: str
    cells: Any  # an Arrow array
    first_row: int = 0

    def __getitem__(self, rows: slice) -> "Column":
        return Column(self.origin, self.name, self.cells[rows], self.first_row + rows.start)

    def error(self, row: SupportsInt, problem: str) -> UserError:
        cell = str(self.cells[int(row)].as_py())[:40]
        return UserError(
            f"{self.origin}: column '{self.name}' has '{cell}' in data row "
            f"{self.first_row + int(row) + 1}, {problem}"
        )


def is_missing(cells: Any) -> np.ndarray:
    if is_numeric(cells.type):
        return np.asarray(cells.is_null(nan_is_null=True))
    return np.asarray(pc.is_in(pc.ascii_lower(cells), MISSING))


def spelling(column: Column, decimal: str | None = None, delimiter: str = "") -> str | None:
    """How most of the cells write numbers: point, comma or list. None if most are not numbers."""
    cells = column.cells
    if is_numeric(cells.type):
        return "list" if pa.types.is_nested(cells.type) else "point"
    if delimiter != ";" and decimal != "comma" and _plain_numbers(cells) is not None:
        return "point"
    present = cells.filter(~is_missing(cells))
    tidy = _tidy(present)
    is_flag = np.asarray(pc.is_in(pc.ascii_lower(present), _FLAGS))
    if is_flag.any() and not (is_flag | np.asarray(pc.is_in(present, pa.array(["0", "1"])))).all():
        tidy = pc.if_else(is_flag, present, tidy)  # NO may be Norway
    fits = {
        name: np.asarray(pc.match_substring_regex(tidy, pattern))
        for name, pattern in _SPELLINGS.items()
    }
    counts = {name: int(found.sum()) for name, found in fits.items()}
    if (
        2 * np.asarray(pc.match_substring_regex(pc.ascii_lower(present), _LIST)).sum()
        > len(present)
        > max(counts.values())
    ):
        return "list"
    if 2 * (fits["point"] | fits["comma"]).sum() <= len(present):
        return None if len(present) else "point"
    if decimal is None and counts["point"] == counts["comma"]:
        # Semicolons are what spreadsheets write where the comma is the decimal mark.
        if delimiter == ";" and pc.any(pc.match_substring(tidy, ",")).as_py():
            return "comma"
        marked = np.asarray(pc.match_substring(tidy, "." if delimiter == ";" else ","))
        if marked.any() and not (delimiter == ";" and marked.all()):
            example = present[int(marked.argmax())].as_py()
            raise UserError(
                f"{column.origin}: in column '{column.name}', the mark in '{example}' may be a "
                "decimal one or a thousands one. Say which the file has: dataset.decimal=point or "
                "dataset.decimal=comma."
            )
    return decimal or max(counts, key=lambda name: counts[name])


def parse(column: Column, written: str, fix: str) -> np.ndarray:
    """A row of float64 for each cell, NaN where it is missing.

    `fix` is for a cell that is no number.
    """
    if written == "list":
        values = _parse_lists(column, fix)
    elif is_numeric(column.cells.type):
        values = np.asarray(column.cells.cast(pa.float64(), safe=False))[:, None]
    elif written == "point" and (plain := _plain_numbers(column.cells)) is not None:
        values = plain[:, None]
    else:
        tidy = pc.if_else(is_missing(column.cells), None, _tidy(column.cells))
        fits = np.asarray(pc.match_substring_regex(tidy, _SPELLINGS[written]).fill_null(True))
        if not fits.all():
            raise column.error(int(fits.argmin()), f"which is not a number. {fix}")
        tidy = pc.replace_substring(
            pc.replace_substring_regex(tidy, "[, ]" if written == "point" else "[. ]", ""), ",", "."
        )
        values = np.asarray(tidy.cast(pa.float64()))[:, None]
    if (huge := (np.abs(values) > 1e100).any(1)).any():
        raise column.error(
            int(huge.argmax()), "which is not a finite number. Correct it, or leave the cell empty."
        )
    return values


def _plain_numbers(cells: Any) -> np.ndarray | None:
    try:
        return np.asarray(cells.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def _tidy(cells: Any) -> Any:
    cells = pc.replace_substring(pc.ascii_lower(cells), "\u2212", "-")
    bare = pc.utf8_trim_whitespace(pc.replace_substring_regex(cells, _SIGNS, ""))
    signed = pc.replace_substring_regex(bare, r"^\((.*)\)$|^([^-]+)-$|^-\s+(.*)$", r"-\1\2\3")
    flags = pc.divide(pc.index_in(cells, _FLAGS), 3).cast(pa.string())
    return pc.coalesce(flags, pc.replace_substring_regex(signed, _GAPS, " "))


def _parse_lists(column: Column, fix: str) -> np.ndarray:
    present = ~is_missing(column.cells)
    lists = column.cells.filter(present)
    if not is_numeric(lists.type):
        words = pc.replace_substring(
            pc.replace_substring(pc.ascii_trim(lists, "[](){} "), ",", " "), ";", " "
        )
        lists = pc.ascii_split_whitespace(words)
    lengths = np.asarray(pc.list_value_length(lists))
    flat = _plain_numbers(pc.list_flatten(lists))
    width = int(lengths[0]) if len(lengths) else 1
    if (lengths != width).any():
        raise column.error(
            np.flatnonzero(present)[(lengths != width).argmax()],
            f"which is not a list of {width} numbers as the first is. {fix}",
        )
    if flat is None:
        raise UserError(
            f"{column.origin}: a list in column '{column.name}' holds something that is not a "
            f"number. {fix}"
        )
    values = np.full((len(present), width), np.nan)
    values[present] = flat.reshape(-1, width)
    return values
