"""Whether a graph has times, and which column of each table is its time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gnnscale.errors import Caveat, UserError
from gnnscale.readers.names import position, some, words
from gnnscale.readers.options import FileOptions, listed
from gnnscale.readers.spec import Spec
from gnnscale.readers.tables.columns import Column, is_missing
from gnnscale.readers.tables.times import holds_times, may_hold_times, read_times

MOST_BLANK = 0.2  # of a column that is taken for the time unasked


@dataclass
class Timing:
    """Once any table gives the examples a time, every table that has a date is read by it."""

    options: FileOptions
    spec: Spec
    is_on: bool = False
    are_dates: bool | None = None

    @classmethod
    def of(cls, options: FileOptions, spec: Spec) -> "Timing":
        if options.saved:
            timeline = options.saved.timeline
            return cls(options, spec, bool(timeline), timeline.are_dates if timeline else None)
        if options.time is True:
            return cls(options, spec, True)
        asks_by_split = options.val_from is not None or options.test_from is not None
        if options.time is False and asks_by_split:
            raise UserError("A split by time needs the times. Remove dataset.time=false.")
        return cls(options, spec, bool(names_of(options)) or asks_by_split)

    def note_events(self, are_dated: bool) -> None:
        """What is predicted are events, whose table may have a date."""
        options = self.options
        if are_dated and not options.saved and options.time is None and options.split != "random":
            self.is_on = True

    def candidates(self, columns: Sequence[Column]) -> list[Column]:
        """The named ones, or else those that hold times."""
        named = [each for each in columns if each.is_among(names_of(self.options))]
        free = (each for each in columns if not each.is_among(self.options.ignore))
        in_full = [each for each in named if each.full_name in map(str, names_of(self.options))]
        return in_full or named or list(filter(holds_times, free))

    def column(self, title: str, columns: Sequence[Column]) -> Column | None:
        """`title` is the table's, in the spec."""
        if not self.is_on:
            return None
        if self.options.saved:
            if title not in self.spec.times:
                return None
            name = self.spec.times[title][0]
            if (at := position([each.name for each in columns], name)) is None:
                origin = columns[0].origin if columns else f"The table of {title}"
                raise UserError(f"{origin} lacks '{name}', the time in training. Add that column.")
            return columns[at]
        found = self.candidates(columns)
        if len(found) > 1:
            problem = f"from when is a row known? It could be {some([each.name for each in found])}"
            raise self._question(found[0], problem, "go without times, by dataset.time=false")
        if found and found[0].is_among(names_of(self.options)):
            return found[0]
        options = self.options
        spoken_for = [*options.ignore, *options.numeric, *options.categorical]
        free = [each for each in columns if not each.is_among(spoken_for)]
        if found:  # one that few rows have is more often an end, such as a cancellation
            doubtful = found[0] if is_missing(found[0].cells).mean() > MOST_BLANK else None
        else:
            by_name = {words(each.name)[-1]: each for each in free}
            in_parts = by_name.get("month") if "year" in by_name else None
            doubtful = next(filter(may_hold_times, free), in_parts)
        if doubtful is not None:
            fix = f"if the rows were always there, say dataset.ignore=[{doubtful.full_name}]"
            problem = f"a row may be known only from its '{doubtful.name}' on"
            raise self._question(doubtful, problem, fix)
        return found[0] if found else None

    def _question(self, column: Column, problem: str, other_fix: str) -> UserError:
        names = ",".join([*map(str, names_of(self.options)), column.full_name])
        return UserError(
            f"{column.origin}: {problem}. Give the table one column of whole dates, and name it, "
            f"as in dataset.time=[{names}]; or {other_fix}."
        )

    def read(self, title: str, column: Column) -> np.ndarray:
        usual = self.spec.times[title][1] if self.options.saved else None
        times, form = read_times(column, self.are_dates, usual)
        _, form = self.spec.times.setdefault(title, [column.name, form])
        self.are_dates = form != "numbers"
        if form == "dates":
            self.spec.dates = self.spec.dates or column.notation.found.get(("dates", column.name))
        return times

    def check_names(self) -> None:
        used = [name for name, _ in self.spec.times.values()]
        for name in () if self.options.saved else names_of(self.options):
            if position(used, name, str(name).partition(".")[2]) is None:
                raise UserError(
                    f"No table has a column '{name}' that is free for dataset.time. Name one that "
                    "holds dates or numbers."
                )


def untaken(name: str) -> str:
    return Caveat(
        f"  {name} is no time here, so examples see later rows, unless dataset.time={name}"
    )


def names_of(options: FileOptions) -> list:
    return [] if isinstance(options.time, bool) else listed(options.time)
