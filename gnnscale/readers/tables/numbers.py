"""Columns of numbers, however they are written."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gnnscale.errors import UserError
from gnnscale.readers.tables.columns import Column, is_missing, matches
from gnnscale.readers.tables.table import is_numeric

_FLAGS = pa.array(["false", "f", "no", "n", "true", "t", "yes", "y"])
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


def spelling(column: Column) -> str | None:
    """How most of the cells write numbers: point, comma or list. None if most are not numbers."""
    found = column.notation.found
    key = "numbers", column.name
    if key not in found:
        found[key] = _settled_spelling(column.sample())
    return found[key]


def are_words(column: Column) -> np.ndarray:
    """Which cells are neither a number nor missing."""
    if is_numeric(column.cells.type) or _plain_numbers(column.cells) is not None:
        return np.zeros(len(column), bool)
    tidy = _tidy(column.cells)
    fits = (matches(tidy, pattern) for pattern in _SPELLINGS.values())
    return ~np.logical_or(*fits) & ~is_missing(column.cells)


def _settled_spelling(sample: Column) -> str | None:
    notation = sample.notation
    readings = _readings(sample)
    if len(readings) < 2:
        is_plain = readings and readings[0] != "list"
        return (notation.decimal if is_plain else None) or next(iter(readings), None)
    if notation.decimal:
        return notation.decimal
    has_comma = matches(sample.cells, ",")
    if notation.delimiter == ";" and has_comma.any():
        return "comma"  # which is where spreadsheets write semicolons
    is_doubtful = matches(sample.cells, r"\.") if notation.delimiter == ";" else has_comma
    if not is_doubtful.any():
        return "point"
    others = (other.sample(1000) for other in notation.columns)
    shown = {
        tuple(_readings(other))
        for other in others
        if other.cells.type == pa.string() and matches(other.cells, r"\d[.,]\d").any()
    } & {("point",), ("comma",)}
    if len(shown) == 1:
        return shown.pop()[0]
    if notation.usual_decimal:
        return notation.usual_decimal
    raise sample.error(
        is_doubtful.argmax(),
        "whose mark may be a decimal one or a thousands one. Say which the file has: "
        "dataset.decimal=point or dataset.decimal=comma.",
    )


def _readings(sample: Column) -> list[str]:
    """The spellings that fit the most cells, if those are most of them."""
    cells = sample.cells
    if is_numeric(cells.type):
        return ["list" if pa.types.is_nested(cells.type) else "point"]
    if not len(cells) or (sample.notation.delimiter != ";" and _plain_numbers(cells) is not None):
        return ["point"]
    tidy = _tidy(cells)
    is_flag = np.asarray(pc.is_in(pc.ascii_lower(cells), _FLAGS))
    if is_flag.any() and not (is_flag | np.asarray(pc.is_in(cells, pa.array(["0", "1"])))).all():
        tidy = pc.if_else(is_flag, cells, tidy)  # NO may be Norway
    fits = {name: matches(tidy, pattern) for name, pattern in _SPELLINGS.items()}
    most = max(found.sum() for found in fits.values())
    if 2 * matches(pc.ascii_lower(cells), _LIST).sum() > len(cells) > most:
        return ["list"]
    if 2 * (fits["point"] | fits["comma"]).sum() <= len(cells):
        return []
    return [name for name, found in fits.items() if found.sum() == most]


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
        fits = matches(tidy, _SPELLINGS[written]) | np.asarray(tidy.is_null())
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
    flags = pc.divide(pc.index_in(cells, _FLAGS), len(_FLAGS) // 2).cast(pa.string())
    return pc.coalesce(flags, pc.replace_substring_regex(signed, _GAPS, " "))


def split_lists(texts: Any) -> Any:
    """Cells such as `[3, 4]` or `3 4`, as lists of their words."""
    spaced = pc.replace_substring_regex(texts, r"""[][(){},;|'"]""", " ")
    return pc.ascii_split_whitespace(pc.ascii_trim_whitespace(spaced))


def _parse_lists(column: Column, fix: str) -> np.ndarray:
    present = ~is_missing(column.cells)
    lists = column.cells.filter(present)
    if not is_numeric(lists.type):
        lists = split_lists(lists)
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
