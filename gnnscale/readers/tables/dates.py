"""Columns of dates and times, however they are written."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gnnscale.readers.tables.columns import Column, is_missing, joined, matches

DAY = 86_400
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d\d?[-/]\d\d?[-/]\d\d|"
    rf"\d\d\.\d\d\.\d\d|\d\d?\.?[- ]{_MONTH}[- ]\d\d(?:\d\d)?|{_MONTH} \d\d?,? \d{{4}}|"
    r"(?:19|20)\d\d-(?:0[1-9]|1[0-2])"
)
_MOMENT = (
    rf"^(?:[a-z]+day, )?(?P<date>{_DATE})(?:[t, ]+(?P<hour>\d\d?)[:.](?P<minute>\d\d)"
    r"(?:[:.](?P<second>\d\d(?:\.\d+)?)(?:,\d+)?)? ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?"
    r"(?:(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?)?$"
)
# Two-digit years come first, since %Y would take them for the first century.
_FORMATS = ["%d %b %y", "%d %b %Y", "%b %d %Y"]
_ORDERS = {"day_first": ["%d %m %y", "%d %m %Y"], "month_first": ["%m %d %y", "%m %d %Y"]}


def holds_dates(sample: Column) -> bool:
    is_text = sample.cells.type == pa.string()
    return is_text and 2 * matches(pc.ascii_lower(sample.cells), _MOMENT).sum() > len(sample)


def date_order(column: Column) -> str:
    notation = column.notation
    key = "dates", column.name
    if key not in notation.found:
        notation.found[key] = notation.dates or _settled_order(column)
    return notation.found[key] or "day_first"


def _settled_order(column: Column) -> str | None:
    """None if either order reads the cells alike."""
    sample = column.sample()
    first, second = (_days(_parts(sample)["date"], order) for order in _ORDERS)
    if np.array_equal(first, second, equal_nan=True):
        return None
    others = (other.sample() for other in column.notation.columns)
    shown = (_shown_order(other) for other in (sample, *others) if holds_dates(other))
    if order := next(filter(None, shown), column.notation.usual_dates):
        return order
    raise sample.error(
        (first != second).argmax(),
        "where the day or the month may come first. Say which: dataset.dates=day_first or "
        "dataset.dates=month_first.",
    )


def _shown_order(sample: Column) -> str | None:
    dates = _parts(sample)["date"]
    failures = {order: np.isnan(_days(dates, order)).sum() for order in _ORDERS}
    return None if len(set(failures.values())) == 1 else min(failures, key=failures.__getitem__)


def seconds(column: Column, order: str, fix: str) -> np.ndarray:
    """Since 1970, and NaN where a cell is missing."""
    for kind in pa.timestamp("us"), pa.timestamp("ns", "UTC"):  # ISO's spelling is read far faster
        with suppress(pa.ArrowInvalid):
            stamps = column.texts.cast(kind).cast(pa.int64())
            return np.asarray(stamps) / (1e6 if kind.unit == "us" else 1e9)
    parts = _parts(column)
    days = _days(parts["date"], order)
    is_odd = np.isnan(days) & ~is_missing(column.cells)
    if is_odd.any():
        raise column.error(is_odd.argmax(), f"which is not a date. {fix}")

    def number(name: str) -> np.ndarray:
        return np.asarray(pc.utf8_lpad(parts[name].fill_null(""), 1, "0").cast(pa.float64()))

    hour = number("hour")
    hour = np.where(matches(parts["half"], "m"), hour % 12, hour) + 12 * matches(parts["half"], "p")
    offset = (60 * number("hours") + number("minutes")) * (1 - 2 * matches(parts["sign"], "-"))
    return days + 60 * (60 * hour + number("minute") - offset) + number("second")


def _parts(column: Column) -> dict[str, Any]:
    found = pc.extract_regex(pc.ascii_lower(joined(column.texts)), _MOMENT)
    return {part.name: cells for part, cells in zip(found.type, found.flatten(), strict=True)}


def _days(dates: Any, order: str) -> np.ndarray:
    """Their first seconds."""
    distinct = dates.dictionary_encode()
    short = pc.replace_substring_regex(distinct.dictionary, r"([a-z]{3})[a-z]*", r"\1")
    spaced = pc.replace_substring_regex(short, "[-/., ]+", " ")
    spaced = pc.replace_substring_regex(spaced, r"^(\d{4} \d\d)$", r"\1 1")  # a month
    is_iso = pc.match_substring_regex(spaced, r"^\d{4}")
    readings = [
        pc.strptime(spaced, spelling, "s", error_is_null=True)
        for spelling in ("%Y %m %d", *_FORMATS, *_ORDERS[order])
    ]
    parsed = pc.if_else(is_iso, readings[0], pc.coalesce(*readings[1:]))
    return np.asarray(parsed.cast(pa.int64()).cast(pa.float64()).take(distinct.indices))
