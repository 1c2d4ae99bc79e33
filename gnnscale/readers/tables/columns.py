"""A table's column, and how its file writes numbers and dates."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, SupportsInt

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gnnscale.errors import UserError
from gnnscale.readers.names import position, stem_of
from gnnscale.readers.scaling import sampled
from gnnscale.readers.tables.table import as_text, is_numeric

MISSING = pa.array(["", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "?", "-", "--", "\\n"])


@dataclass
class Notation:
    """What holds for every column of a file. One whose cells fit two readings asks the others."""

    delimiter: str = ""
    decimal: str | None = None  # as the user says
    dates: str | None = None
    usual_decimal: str | None = None  # the saved run's, for cells that fit either way
    usual_dates: str | None = None
    columns: list["Column"] = field(default_factory=list)
    found: dict[tuple[str, str], str | None] = field(default_factory=dict)  # for each column


@dataclass(frozen=True, eq=False)
class Column:
    """With what a message about one of its cells needs."""

    origin: str
    name: str
    cells: Any  # an Arrow array
    notation: Notation
    rows: Any = None  # each cell's data row, if it is not its place

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, rows: slice | np.ndarray) -> "Column":
        places: range | np.ndarray
        if isinstance(rows, slice):
            cells = self.cells[rows]
            places = range(len(self))[rows]
        else:
            is_taken = np.zeros(len(self), bool)
            is_taken[rows] = True
            cells = self.cells.filter(is_taken)  # `take` would join all the chunks first
            places = np.flatnonzero(is_taken)
        return replace(self, cells=cells, rows=places if self.rows is None else self._rows(places))

    def _rows(self, places: Any) -> np.ndarray:
        return np.asarray(self.rows)[np.asarray(places)]

    @property
    def full_name(self) -> str:
        return f"{stem_of(Path(self.origin))}.{self.name}"

    def is_among(self, names: object) -> bool:
        """In a key's list, by its name alone or as TABLE.COLUMN."""
        return isinstance(names, list) and position([self.name, self.full_name], *names) is not None

    @property
    def texts(self) -> Any:
        return as_text(self.cells)

    def sample(self, most: int = 20_000) -> "Column":
        """Of the cells that are not missing."""
        some = self[sampled(np.arange(len(self)), most=most)] if len(self) > most else self
        present = np.flatnonzero(~is_missing(some.cells))
        if len(present) < most // 100 and some is not self:
            return self[np.flatnonzero(~is_missing(self.cells))[:most]]
        return some[present]

    def padded(self, rows: int) -> "Column":
        """With missing cells, up to that many."""
        kind = self.cells.type
        more = rows - len(self)
        blank = pa.repeat("", more) if kind == pa.string() else pa.nulls(more, kind)
        places = None if self.rows is None else np.pad(self.rows, (0, more))
        return replace(self, cells=pa.chunked_array([*self.cells.chunks, blank]), rows=places)

    def error(self, row: SupportsInt, problem: str) -> UserError:
        cell = str(self.cells[int(row)].as_py())[:40]
        number = int(row) if self.rows is None else self.rows[int(row)]
        return UserError(
            f"{self.origin}: column '{self.name}' has '{cell}' in data row {number + 1}, {problem}"
        )


def is_missing(cells: Any) -> np.ndarray:
    if is_numeric(cells.type):
        return np.asarray(cells.is_null(nan_is_null=True))
    if isinstance(cells, pa.ChunkedArray) and cells.num_chunks > 1:  # so as not to copy them all
        return np.concatenate([is_missing(chunk) for chunk in cells.chunks])
    return np.asarray(pc.is_in(pc.ascii_lower(cells), MISSING))


def matches(texts: Any, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(texts, pattern).fill_null(False))


def joined(cells: Any) -> pa.Array:
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
