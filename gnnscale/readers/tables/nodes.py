"""The nodes of one type: their table, and the role of each of its columns."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gnnscale.errors import UserError
from gnnscale.readers.options import FileOptions
from gnnscale.readers.tables import labels as labelling
from gnnscale.readers.tables.features import Encoding, Reader
from gnnscale.readers.tables.layout import plain
from gnnscale.readers.tables.numbers import Column
from gnnscale.readers.tables.table import Table, as_text
from gnnscale.store.ids import IdIndex
from gnnscale.store.labels import Labels, Split

ID_NAMES = ("id", "node_id", "nodeid", "node", "vertex", "vertex_id")
LABEL_NAMES = ("label", "labels", "class", "y", "target", "category")
TOTALS = ("total", "totals", "grand total", "sum")
SPLIT_NAMES = ("split", "set", "subset", "partition", "mask", "role")


def listed(setting: Any) -> list[Any]:
    return setting if isinstance(setting, list) else [] if setting is None else [setting]


class Nodes:
    """Nodes are numbered by their row.

    Those that only edges name come after, with every cell missing.
    """

    def __init__(self, kind: str, path: Path | None, options: FileOptions) -> None:
        self.kind = kind
        self.options = options
        self.index = IdIndex()
        self.rows = 0
        self.table: Table | None = None
        self.columns: dict[int, Column] = {}  # those that have no role yet
        self.roles: dict[str, list[str]] = defaultdict(list)
        self.remarks: list[str] = []
        if path:
            named = [
                options.id,
                options.split,
                *listed(options.label),
                *ID_NAMES,
                f"{kind}_id",
                "label",
                "split",
            ]
            self.table = Table(
                path, {plain(name) for name in named if name and not str(name).isdecimal()}
            )
            whole = self.table.whole()
            last = [str(column[-1].as_py()).lower() for column in whole]
            if last[0] in TOTALS and "" in last:
                whole = [column[:-1] for column in whole]
                self.remarks.append("  the last row is left out as a total")
            cells = enumerate(zip(self.table.names, whole, strict=True))
            self.columns = {
                i: Column(str(path), name or f"column {i + 1}", column)
                for i, (name, column) in cells
            }
            self.rows = len(self.columns[0].cells)
            self.reader = Reader(options.decimal, self.table.delimiter, bool(options.trained_on))

    def has(self, name: Any) -> bool:
        return self.table is not None and self.table.find(name) in self.columns

    def take(self, name: Any, key: str, role: str) -> Column:
        assert self.table is not None
        number = self.table.require(name, key)
        if number not in self.columns:
            raise UserError(
                f"{self.table.path}: column '{name}' cannot be used for {key}, since it has "
                "another role. Name another."
            )
        return self._take(number, role)

    def _take(self, number: int, role: str) -> Column:
        self.roles[role].append(self.columns[number].name)
        return self.columns.pop(number)

    def number(self, ends: pa.Array) -> None:
        """Find the id column, helped by some of the ids that the edges use, and number the rows by
        it.
        """
        if self.table is None:
            return
        column = self._id_column(self.table, ends.unique())
        if column is None:
            self.index.add(pa.array(np.arange(self.rows)).cast(pa.string()))
            self.roles["id"].append("the row's number, from 0")
            return
        for chunk in as_text(column.cells).chunks:
            expected = len(self.index) + np.arange(len(chunk))
            for row in expected[np.asarray(pc.equal(chunk, ""))]:
                raise column.error(
                    row, "but every node needs an id. Fill it in, or delete the row."
                )
            numbers = self.index.add(chunk)
            for row in np.flatnonzero(numbers != expected):
                raise column.error(
                    expected[row], f"as does row {numbers[row] + 1}. Give each node one row."
                )

    def _id_column(self, table: Table, ends: pa.Array) -> Column | None:
        if self.options.id is not None and (self.has(self.options.id) or self.kind == "node"):
            return self.take(self.options.id, "dataset.id", "id")

        def overlap(number: int) -> float:
            found = pc.is_in(ends, as_text(self.columns[number].cells))
            return found.true_count / max(1, min(len(ends), self.rows))

        def is_candidate(number: int) -> bool:
            hinted = number < 3 or plain(table.names[number]).endswith(("id", "name"))
            return (
                hinted
                and len(self.columns[number].cells.unique()) > 0.9 * self.rows
                and overlap(number) > 0.9
            )

        def rank(number: int) -> tuple[bool, float]:  # a data frame's own index comes last
            return plain(table.names[number]) not in ("", "unnamed:_0", "index"), overlap(number)

        named = table.find(*ID_NAMES, f"{self.kind}_id", self.kind)
        if named is None or overlap(named) < 0.5:
            named = max(filter(is_candidate, self.columns), key=rank, default=named)
        if named is None and not (
            table.has_header
            and np.isin(ends.to_pylist(), np.arange(self.rows).astype(str)).mean() > 0.5
        ):
            named = 0
        return None if named is None else self._take(named, "id")

    def read_labels(self) -> Labels | None:
        """From the named columns; else from one with a usual name, or the last of a table with no
        header.
        """
        table = self.table
        label = listed(self.options.label)
        if table is None:
            return None
        if label:
            columns = [self.take(name, "dataset.label", "label") for name in label]
            return self._labels(columns)
        # Beside an x, y is a coordinate.
        usual = [name for name in LABEL_NAMES if name != "y" or not self.has("x")]
        number = table.find(*usual) if table.has_header else len(table.names) - 1
        if number is None or number not in self.columns:
            return None
        try:
            labels = self._labels([self.columns[number]])
        except labelling.NotLabels:
            return None
        self._take(number, "label")
        return labels

    def _labels(self, columns: list[Column]) -> Labels:
        labels = labelling.read_labels(columns, self.reader, self.options.task)
        texts = as_text(columns[0].cells)
        words = texts.filter(~labels.known & np.asarray(pc.not_equal(texts, "")))
        if len(words) and len(columns) == 1:
            self.remarks.append(
                f"  {len(words):,} labels such as '{words[0]}' are read as unknown; "
                "dataset.task=classes keeps them"
            )
        return labels

    def read_split(self) -> Split | None:
        """Whatever looks like a split is taken out of the columns, whether or not it is the one
        used.
        """
        named = self.options.split
        split = None
        if named and named != "random" and not named.endswith(".npz"):
            split = labelling.read_split(self.take(named, "dataset.split", "split"))
        usual = [
            self.take(name, "", "split")
            for name in SPLIT_NAMES
            if self.has(name) and (name == "split" or self._is_split(name))
        ]
        names = {
            part: f"{word}_mask"
            for part, words in labelling.SPLIT_WORDS.items()
            for word in words
            if self.has(f"{word}_mask")
        }
        masks = {part: self.take(name, "", "split") for part, name in names.items()}
        if named:
            return split
        return (
            labelling.read_split(usual[0])
            if usual
            else labelling.read_masks(masks)
            if masks
            else None
        )

    def _is_split(self, name: str) -> bool:
        assert self.table is not None
        return labelling.is_split(self.columns[self.table.require(name, "")])

    def learn_encodings(self, training: np.ndarray) -> list[Encoding]:
        """In order of name, so that the order of a table's columns changes nothing."""
        options = self.options
        encodings: list[Encoding] = []
        forced = {
            plain(name): kind
            for kind, names in (("number", options.numeric), ("category", options.categorical))
            for name in names
        }
        wanted = (
            {plain(name) for name in options.features}
            if isinstance(options.features, list)
            else None
        )
        for column in sorted(
            self.columns.values(), key=lambda column: (len(plain(column.name)), plain(column.name))
        ):
            name = plain(column.name)
            unwanted = wanted is not None and name not in wanted
            kind = "ignored" if unwanted else forced.get(name) or self.reader.kind(column)
            if kind == "identifier" and wanted:
                kind = "number" if self.reader.spelling(column) else "category"
            self.roles[kind].append(column.name)
            if kind in ("number", "category"):
                if any(plain(encoding["name"]) == name for encoding in encodings[-1:]):
                    raise UserError(
                        f"{column.origin} has two columns named '{column.name}'. Rename or remove "
                        "one."
                    )
                encodings.append(self.reader.learn(column, kind, training))
        return encodings

    def features(self, encodings: list[Encoding]) -> Iterator[np.ndarray]:
        """A row for every node, those without a row in the table included."""
        if self.table is None:
            raise UserError(
                f"The model needs a {self.kind} table with the column '{encodings[0]['name']}'. "
                "Add it, or name it in dataset.nodes."
            )
        columns = []
        extra = len(self.index) - self.rows
        by_name = {plain(column.name): column for column in self.columns.values()}
        for name, encoding in ((encoding["name"], encoding) for encoding in encodings):
            column = by_name.get(plain(name)) or self.take(name, "a feature of the model", "number")
            if self.options.trained_on:
                self.roles[encoding["kind"]].append(name)
                if (share := self.reader.share_unknown(column, encoding)) > 0.2:
                    self.remarks.append(
                        f"  {name}: {share:.0%} of the values are missing or were not seen in "
                        "training"
                    )
            blank = (
                pa.repeat("", extra)
                if column.cells.type == pa.string()
                else pa.nulls(extra, column.cells.type)
            )
            columns.append(
                Column(column.origin, column.name, pa.chunked_array([*column.cells.chunks, blank]))
            )
        return self.reader.chunks(columns, encodings, len(self.index))

    def describe(self) -> list[str]:
        if self.table is None:
            return []
        said = {
            "number": "numeric features",
            "category": "categorical features",
            "identifier": "left out as identifiers (see dataset.numeric and dataset.categorical)",
            "empty": "left out as empty",
        }
        notes = [f"{self.table.path.name}: {self.rows:,} rows"]
        for role, names in self.roles.items():
            more = f" and {len(names) - 8:,} more" * (len(names) > 8)
            notes.append(f"  {said.get(role, role)}: {', '.join(names[:8])}{more}")
        if extra := len(self.index) - self.rows:
            notes.append(
                f"  {extra:,} more nodes are named only by edges, and have no label or features"
            )
        return notes + self.remarks
