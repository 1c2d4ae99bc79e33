"""A column of times, in any form, as numbers."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gnnscale.errors import UserError
from gnnscale.readers.names import plain, words
from gnnscale.readers.tables import dates
from gnnscale.readers.tables.columns import Column, Notation, is_missing, joined, matches
from gnnscale.readers.tables.kinds import KEY_WORDS, TIME_WORDS
from gnnscale.readers.tables.numbers import parse, spelling
from gnnscale.store.source import row_ranges
from gnnscale.store.spool import Spool

# Numbers that count these parts of a second since 1970 are taken to lie within 1979 to 2096.
PER_SECOND = {"seconds": 1, "milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9}
LIKELY_SECONDS = 3e8, 4e9
SERIAL_1970 = 25_569  # a spreadsheet counts days
LIKELY_SERIALS = 33_000, 51_000
_ANY_DATE = r"\d{4}[-/.]\d\d?[-/.]\d\d?\b|\b\d\d?[-/.]\d\d?[-/.]\d{4}"
_DIGITS = {
    r"^(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)(\.0)?$": r"\1-\2-\3 \4:\5:\6",
    r"^(\d{4})(\d\d)(\d\d)(\.0)?$": r"\1-\2-\3",
}
_FIX = "Write it as 2024-01-31 18:00:00, or name another column with dataset.time."


def form_of(column: Column, is_among_dates: bool | None = None) -> str | None:
    """How it writes times: dates, digits (20240131), serial, a key of PER_SECOND, or numbers."""
    sample = column.sample(2000)
    if not len(sample) or dates.holds_dates(sample):
        return "dates" if len(sample) else None
    if spelling(sample) not in ("point", "comma"):
        return None
    try:
        values = parse(sample, spelling(sample) or "point", _FIX)[:, 0]
    except UserError:
        return None
    low, high = np.quantile(values, [0.02, 0.98], method="nearest")
    days = values // 10**6 if low > 1e13 else values  # the hour may follow
    has_months = np.isin(days // 100 % 100, range(1, 13)).all() and (days % 100 < 32).all()
    if has_months and 1.8e7 < days.min() <= days.max() < 2.2e7:
        return "digits"
    may_be_serial = is_among_dates or (is_among_dates is None and "date" in words(column.name))
    if may_be_serial and LIKELY_SERIALS[0] < low <= high < LIKELY_SERIALS[1]:
        return "serial"
    first, last = LIKELY_SECONDS
    fitting = (name for name, n in PER_SECOND.items() if first * n < low and high < last * n)
    return next(fitting, "numbers")


def holds_times(column: Column) -> bool:
    """Dates do. Numbers must be named so, or with no header look like dates."""
    sample = column.sample(2000)
    if dates.holds_dates(sample):
        return True
    if plain(column.name) in ("timestamp", "ts"):
        return form_of(column) is not None
    if column.name.isdecimal():
        return int(column.name) > 2 and form_of(column) in PER_SECOND
    is_named = not TIME_WORDS.isdisjoint(words(column.name))
    return is_named and form_of(column) not in (None, "numbers")


def may_hold_times(column: Column) -> bool:
    """Whether it looks like them, though it is not plain that it does."""
    if words(column.name)[-1] in KEY_WORDS:
        return False
    sample = column.sample(200)
    is_short = len(sample) and pc.max(pc.utf8_length(sample.texts)).as_py() < 48
    is_named = words(column.name)[-1] in ("date", "at", "datetime")
    form = form_of(column, is_among_dates=True)
    is_flag = len(sample.cells.unique()) < 3
    is_dated = bool(is_short) and 2 * matches(sample.texts, _ANY_DATE).sum() > len(sample)
    return is_dated or form not in (None, "numbers") or (is_named and not is_flag)


def times_of(column: Column, form: str) -> np.ndarray:
    """NaN where a cell is missing."""
    spool = Spool(np.float64)
    for rows in row_ranges(len(column), 4):
        spool.append(_parsed(column, column[rows], form))
    return spool.array()


def _parsed(column: Column, part: Column, form: str) -> np.ndarray:
    if form == "dates":
        return dates.seconds(part, dates.date_order(column), _FIX)
    if form == "digits":
        spaced = joined(part.texts)
        for pattern, spelled in _DIGITS.items():
            spaced = pc.replace_substring_regex(spaced, pattern, spelled)
        part = Column(part.origin, part.name, spaced, part.notation, part.rows)
        return dates.seconds(part, "day_first", _FIX)
    values = parse(part, spelling(column) or "point", _FIX)[:, 0]
    if np.isinf(values).any():
        raise part.error(np.isinf(values).argmax(), f"which is no time. {_FIX}")
    if form == "serial":
        return (values - SERIAL_1970) * dates.DAY
    return values / PER_SECOND.get(form, 1)


def read_times(
    column: Column, are_dates: bool | None, usual_form: str | None = None
) -> tuple[np.ndarray, str]:
    """Of a column that must be on the same scale as others; and their form."""
    form = form_of(column, are_dates) or usual_form
    if form is None and is_missing(column.cells).all():
        return np.full(len(column), np.nan), "dates"
    if form is None:
        raise column.sample().error(0, f"which is neither a date nor a number. {_FIX}")
    if usual_form and "numbers" in (form, usual_form) and "dates" not in (form, usual_form):
        form = usual_form  # a few numbers may lie in another range than the run's did
    if are_dates is not None and are_dates != (form != "numbers"):
        others = "dates" if are_dates else "plain numbers"
        raise column.sample().error(
            0,
            f"but the graph's other times are {others}. Write them all alike.",
        )
    return times_of(column, form), form


def one_time(text: object, key: str, are_dates: bool, order: str | None) -> float:
    """As a user types it."""
    column = Column(key, key, pa.chunked_array([[str(text).strip()]]), Notation(usual_dates=order))
    try:
        (time,), _ = read_times(column, are_dates, None if are_dates else "numbers")
    except UserError:
        time = np.nan
    if np.isnan(time):
        example = "a date, such as 2024-01-31 or '2024-01-31 18:00'" if are_dates else "a number"
        raise UserError(f"{key} is '{text}', but must be {example}, as the graph's times are.")
    return float(time)


def is_later(column: Column, times: np.ndarray) -> bool:
    """Whether it holds dates that its rows could not have had at their `times`."""
    if not holds_times(column) or (form := form_of(column)) in (None, "numbers"):
        return False
    rows = np.flatnonzero(~is_missing(column.cells[: len(times)]))
    rows = rows[:: len(rows) // 100_000 + 1]
    return bool((_parsed(column, column[rows], str(form)) > times[rows]).any())
