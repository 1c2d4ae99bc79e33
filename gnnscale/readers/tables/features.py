"""Turn a node table's columns into features, with encodings learned from the training nodes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gnnscale.errors import UserError
from gnnscale.readers.tables.layout import plain
from gnnscale.readers.tables.numbers import Column, is_missing, parse, spelling
from gnnscale.readers.tables.table import as_text
from gnnscale.store.source import row_ranges

SAMPLE = 20_000  # rows that a column's kind is judged by
MOST_CATEGORIES = 100  # of one column; rarer ones are all zeros
HARDLY_REPEATS = {
    "number": 0.95,
    "category": 0.5,
}  # shares of distinct values that mark an identifier
FEW_VALUES = 12  # with no more than this, a column is not taken for an identifier

# For a number: name, kind, means, deviations and whether a column marks the missing. For a
# category: its values.
Encoding = dict[str, Any]


class Reader:
    """Reads columns as one file spells them."""

    def __init__(self, decimal: str | None, delimiter: str, predicting: bool) -> None:
        self.fix = (
            "The model reads this column as numbers, so correct the cell."
            if predicting
            else "Correct the cell, or list the column in dataset.categorical or dataset.ignore."
        )
        self.decimal = decimal
        self.delimiter = delimiter
        self.spellings: dict[str, str | None] = {}

    def spelling(self, column: Column) -> str | None:
        if column.name not in self.spellings:
            self.spellings[column.name] = spelling(_sample(column), self.decimal, self.delimiter)
        return self.spellings[column.name]

    def numbers(self, column: Column, rows: slice) -> np.ndarray:
        return parse(column[rows], self.spelling(column) or "point", self.fix)

    def kind(self, column: Column) -> str:
        """number, category, identifier or empty."""
        sample = _sample(column)
        present = Column(column.origin, column.name, sample.cells.filter(~is_missing(sample.cells)))
        if not len(present.cells):
            return "empty"
        if self.spelling(column) == "list":
            return "number"
        kind = "number" if self.spelling(column) else "category"
        distinct = len(present.cells.unique())
        if (
            present.cells.type == pa.string()
            and pc.any(pc.match_substring_regex(present.cells, r"^0\d+$")).as_py()
        ):
            kind = "category"  # a code, such as a postal one
        named = distinct > len(present.cells) // 2 and plain(column.name).rpartition("_")[2] in (
            "id",
            "key",
            "uuid",
            "index",
        )
        if not named and (
            distinct <= FEW_VALUES or distinct < HARDLY_REPEATS[kind] * len(present.cells)
        ):
            return kind
        values = self.numbers(column, slice(0, SAMPLE)) if kind == "number" else np.zeros(1)
        return "number" if (values % 1 > 0).any() else "identifier"

    def learn(self, column: Column, kind: str, training: np.ndarray) -> Encoding:
        """`training` marks the rows that may be looked at."""
        if kind == "category":
            texts = _categories(column.cells.filter(training))
            found = texts.filter(~is_missing(texts)).value_counts()  # in order of first appearance
            commonest = np.argsort(-found.field(1).to_numpy(), kind="stable")[:MOST_CATEGORIES]
            return {
                "name": column.name,
                "kind": kind,
                "values": found.field(0).take(commonest).to_pylist(),
            }
        width = (
            self.numbers(_sample(column), slice(0, 100)).shape[1]
            if self.spelling(column) == "list"
            else 1
        )
        count = sums = squares = others = np.zeros(width)
        shift = None  # a first mean, without which large values would cancel
        for rows in row_ranges(len(training), width):
            values = _of_width(column, self.numbers(column, rows), width)[training[rows]]
            known = ~np.isnan(values)
            if shift is None and known.any():
                shift = np.nansum(values, 0) / known.sum(0).clip(1)
            centred = np.where(known, values - (0 if shift is None else shift), 0)
            count = count + known.sum(0)
            sums = sums + centred.sum(0)
            squares = squares + np.square(centred).sum(0)
            others = others + (known & (values != 0) & (values != 1)).sum(0)
        offset = sums / count.clip(1)
        deviations = np.sqrt((squares / count.clip(1) - offset**2).clip(0))
        means = offset + (0 if shift is None else shift)
        is_flag = (others == 0) & (count > 0)
        # Flags stay 0 and 1: standardising a rare one would make it huge. A constant becomes 0.
        scales = np.where(
            is_flag,
            1,
            np.divide(1, deviations, out=np.zeros(width), where=deviations > 1e-12 * np.abs(means)),
        )
        return {
            "name": column.name,
            "kind": kind,
            "shifts": np.where(is_flag, 0, means).tolist(),
            "scales": scales.tolist(),
            "marks_missing": bool(count.min() < training.sum()),
        }

    def encode(self, column: Column, encoding: Encoding, rows: slice) -> np.ndarray:
        if encoding["kind"] == "category":
            places = pc.index_in(
                _categories(column.cells[rows]), pa.array(encoding["values"], pa.string())
            )
            return np.asarray(places.fill_null(-1))[:, None] == np.arange(len(encoding["values"]))
        values = _of_width(column, self.numbers(column, rows), len(encoding["scales"]))
        missing = np.isnan(values)
        values = np.where(missing, 0, (values - encoding["shifts"]) * encoding["scales"])
        return np.c_[values, missing.any(1)] if encoding["marks_missing"] else values

    def share_unknown(self, column: Column, encoding: Encoding) -> float:
        cells = column.cells[:SAMPLE]
        if encoding["kind"] == "number":
            return float(is_missing(cells).mean())
        return 1 - float(
            np.mean(pc.is_in(_categories(cells), pa.array(encoding["values"], pa.string())))
        )

    def chunks(
        self, columns: list[Column], encodings: list[Encoding], rows: int
    ) -> Iterator[np.ndarray]:
        width = sum(map(width_of, encodings))
        for part in row_ranges(rows, width // 8):  # tall, since each column of a chunk costs a call
            out = np.empty((width, part.stop - part.start), np.float32)
            at = 0
            for column, encoding in zip(columns, encodings, strict=True):
                values = self.encode(column, encoding, part).T
                with np.errstate(over="ignore"):  # the store names a value that is too large
                    out[at : (at := at + len(values))] = values
            yield out.T


def width_of(encoding: Encoding) -> int:
    return (
        len(encoding["values"])
        if encoding["kind"] == "category"
        else len(encoding["scales"]) + encoding["marks_missing"]
    )


def _sample(column: Column) -> Column:
    """Evenly spaced among the cells that are not missing, if there are many."""
    cells = column.cells
    if len(cells) > SAMPLE:
        present = np.flatnonzero(~is_missing(cells))
        cells = cells.take(present[:: len(present) // SAMPLE + 1])
    return Column(column.origin, column.name, cells)


def _categories(cells: Any) -> Any:
    """Whole numbers lose the .0 that a data frame gives them once one is missing."""
    return pc.replace_substring_regex(
        pc.utf8_lower(pc.utf8_normalize(as_text(cells), "NFC")), r"^(-?\d+)\.0$", r"\1"
    )


def _of_width(column: Column, values: np.ndarray, width: int) -> np.ndarray:
    if values.shape[1] != width and not np.isnan(values).all():
        raise UserError(
            f"{column.origin}: column '{column.name}' has lists of {values.shape[1]} numbers "
            f"where {width} are expected. Give every cell as many."
        )
    return values if values.shape[1] == width else np.full((len(values), width), np.nan)
