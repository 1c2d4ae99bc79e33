"""The nodes of one type: their table, and the columns that have no role yet."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gnnscale.errors import Caveat, UserError, reworded
from gnnscale.readers.names import plain, position, some
from gnnscale.readers.options import FileOptions, listed
from gnnscale.readers.spec import Spec
from gnnscale.readers.tables.columns import Column, Notation, is_missing
from gnnscale.readers.tables.edge_table import shape_of
from gnnscale.readers.tables.ids import Ids, loosely
from gnnscale.readers.tables.table import Table, open_table

ID_NAMES = ("id", "node_id", "nodeid", "node", "vertex", "vertex_id")
LABEL_NAMES = ("label", "labels", "class", "y", "target", "category")
TOTALS = ("total", "totals", "grand total", "sum", "total:")
SCREENED = 200


class Nodes:
    """Nodes are numbered by their row. Those that only edges name come after, with no cells."""

    def __init__(
        self,
        kind: str,
        path: Path | None,
        options: FileOptions,
        spec: Spec,
        usual_names: Sequence[str] = (),
    ) -> None:
        self.kind = kind
        self.path = path
        self.rows = 0
        self.own_rows = 0  # before any other table was joined
        self.ids = Ids(pa.chunked_array([], pa.string()))  # of the rows
        self.bare = pa.chunked_array([], pa.string())  # the ids that have none
        self.columns: list[Column] = []
        self.roles: dict[str, list[str]] = defaultdict(list)
        self.remarks: list[str] = []
        self.table: Table | None = None
        self.time: np.ndarray | None = None  # of the rows, in a timed graph
        if path:
            own_id = options.id.get(kind) if isinstance(options.id, dict) else options.id
            names = [own_id, options.split, *listed(options.label), spec.ids.get(kind)]
            names += [*ID_NAMES, f"{kind}_id", "label", "split", options.graph_id, *usual_names]
            expected = {plain(name) for name in names if name and not str(name).isdecimal()}
            self.table = open_table(path, expected, options.quotes)
            self._load(self.table, options, spec)

    @classmethod
    def of_columns(cls, kind: str, columns: list[Column], options: FileOptions) -> "Nodes":
        """Rows that are cut from another table."""
        rows = cls(kind, None, options, Spec())
        rows.columns = list(columns)
        rows.path = Path(columns[0].origin) if columns else None
        rows.rows = rows.own_rows = len(columns[0]) if columns else 0
        return rows

    def _load(self, table: Table, options: FileOptions, spec: Spec) -> None:
        """A first row that may be a header is kept, until `settle_header`."""
        self.seems_headed = table.has_header
        if not table.known_names:
            table.set_header(False)
        self.notation = Notation(
            table.delimiter, options.decimal, options.dates, spec.decimal, spec.dates
        )
        self._set_columns(table.names, table.whole())
        last = [str(column.cells[-1].as_py() or "").lower() for column in self.columns]
        if next(filter(None, last), "") in TOTALS and "" in last and self.rows > 1:
            table.skipped["row of totals"] += 1
            self.keep_rows(slice(0, self.rows - 1))

    def _set_columns(self, names: list[str], cells: list[pa.ChunkedArray]) -> None:
        self.columns = [
            Column(str(self.path), name or f"column {number}", each, self.notation)
            for number, (name, each) in enumerate(zip(names, cells, strict=True), 1)
        ]
        self.notation.columns = list(self.columns)
        self.rows = self.own_rows = len(cells[0])

    def keep_rows(self, rows: slice | np.ndarray) -> None:
        names = [column.name for column in self.columns]
        self._set_columns(names, [column[rows].cells for column in self.columns])

    def __len__(self) -> int:
        return self.rows + len(self.bare)

    def all_ids(self) -> pa.ChunkedArray:
        return pa.chunked_array([*self.ids.texts.chunks, *self.bare.chunks], pa.string())

    def find(self, *names: object) -> Column | None:
        at = position([column.name for column in self.columns], *names)
        return None if at is None else self.columns[at]

    def require(self, name: object, key: str) -> Column:
        if (column := self.find(name)) is not None:
            return column
        taken = [each for names in self.roles.values() for each in names]
        if position(taken, name) is not None:
            raise UserError(
                f"{self.path}: column '{name}' cannot be used for {key}, since it has another "
                "role. Name another."
            )
        names = some([*taken, *(column.name for column in self.columns)], 30)
        raise UserError(f"{self.path} has no column '{name}' ({key}). Its columns are: {names}.")

    def take(self, column: Column, role: str) -> Column:
        self.columns.remove(column)
        self.roles[role].append(column.name)
        return column

    def distinct_columns(self) -> list[Column]:
        """Those that may hold ids."""
        step = self.rows // SCREENED + 1
        samples = (column[np.arange(0, self.rows, step)].cells for column in self.columns)
        return [
            column
            for column, sample in zip(self.columns, samples, strict=True)
            if not pa.types.is_nested(sample.type) and len(sample.unique()) > 0.8 * len(sample)
        ]

    def has_cell(self, text: str) -> bool:
        """Whether a column that may hold ids has it, in some spelling."""
        first = 0 if self.table and self.table.has_header else 1
        columns = [column.texts[first:] for column in self.distinct_columns()[:8]]
        if any(pc.index(texts, text).as_py() >= 0 for texts in columns):
            return True
        wanted = loosely(pa.array([text]))[0]
        return any(pc.index(loosely(texts[:20_000]), wanted).as_py() >= 0 for texts in columns)

    def settle_header(self, named: Ids) -> None:
        """A first row with no known name is a header unless it is a node's, or like those below."""
        table = self.table
        if table is None or table.has_header:
            return
        distinct = self.distinct_columns()
        firsts = pa.chunked_array([[each.texts[0].as_py() for each in distinct]], pa.string())
        are_named = [(named.find(each.texts[:SCREENED]) >= 0).mean() > 0.5 for each in distinct]
        is_node = (named.find(firsts) >= 0)[are_named].any() if distinct else False
        is_numbered = table.first_row[-3:] == [str(len(self.columns) - n) for n in (3, 2, 1)]
        is_numbered &= len(self.columns) > 3
        repeating = [column for column in self.columns if column not in distinct][:20]
        is_unlike = bool(repeating) and all(map(_starts_oddly, repeating))
        if (is_numbered or not is_node) and (self.seems_headed or is_unlike) and self.rows > 1:
            self.take_header()

    def take_header(self) -> None:
        assert self.table is not None
        self.table.set_header(True)
        self._set_columns(self.table.names, [column.cells[1:] for column in self.columns])

    def number_by(self, column: Column, ids: Ids) -> None:
        is_comment = np.asarray(pc.starts_with(column.texts, "# "))
        if self.table and column is self.columns[0] and is_comment.any():
            self.table.skipped["comments"] += int(is_comment.sum())
            self.keep_rows(np.flatnonzero(~is_comment))
            column = self.columns[0]
            ids = Ids(column.texts)
        self.take(column, "id")
        self.ids = ids
        is_blank = np.asarray(pc.equal(self.ids.texts, ""))
        if is_blank.any():
            problem = f"but every {self.kind} needs an id. Fill it in, or delete the row."
            raise column.error(is_blank.argmax(), problem)
        if repeat := self.ids.repeated():
            fix = f"Give each {self.kind} one row"
            fix += (
                "; or for many graphs, add task=graph" if self.find("graph_id") is not None else ""
            )
            raise column.error(repeat[0], f"as does row {repeat[1] + 1}. {fix}.")

    def join(self, other: "Nodes", may_fill: bool = True) -> None:
        """Add the other's columns, by id. Its further ids become rows too."""
        places = self.ids.find(other.ids.texts)
        is_new = places < 0
        places[is_new] = self.rows + np.arange(is_new.sum())
        self.rows += int(is_new.sum())
        if is_new.any():
            more = other.ids.texts.filter(is_new)
            self.ids = Ids(pa.chunked_array([*self.ids.texts.chunks, *more.chunks]))
            self.columns = [column.padded(self.rows) for column in self.columns]
        row_of = np.full(self.rows, other.rows)
        row_of[places] = np.arange(other.rows)
        place_of = {plain(column.name): place for place, column in enumerate(self.columns)}
        for column in other.columns:
            cells = column.padded(other.rows + 1).cells.take(row_of)
            joined = replace(column, cells=cells, rows=row_of)
            place = place_of.get(plain(column.name))
            if place is None:
                self.columns.append(joined)
            else:
                self.columns[place] = _merged(self.columns[place], joined, may_fill)
        assert other.table is not None
        self.remarks += [
            f"{other.table.path.name}: {other.rows:,} rows, joined by {other.roles['id'][0]}",
            *other.table.account(),
        ]

    def describe_roles(self) -> list[str]:
        return [reworded(role, f"  {role}: {some(names)}") for role, names in self.roles.items()]

    def describe(self) -> list[str]:
        if self.table is None:
            return self.remarks
        notes = [f"{self.table.path.name}: {self.own_rows:,} rows", *self.table.account()]
        notes += self.describe_roles()
        if len(self.bare):
            notes.append(
                Caveat(
                    f"  {len(self.bare):,} more nodes are named only by edges, and have no label "
                    "or features; dataset.unlisted=drop leaves them out"
                )
            )
        return notes + self.remarks


def _starts_oddly(column: Column) -> bool:
    """Whether the first cell is text that the column never has again."""
    first, rest = column.texts[0].as_py(), column.texts[1:]
    return "a" in shape_of(first) and len(rest) > 10 and pc.index(rest, first).as_py() < 0


def _merged(one: Column, other: Column, may_fill: bool) -> Column:
    """Two tables' columns of one name, which may each hold some of the nodes."""
    if one.cells.type != other.cells.type:
        one, other = (replace(column, cells=column.texts) for column in (one, other))
    is_blank = is_missing(one.cells)
    differs = ~is_missing(other.cells) & np.asarray(pc.not_equal(one.texts, other.texts))
    if may_fill:
        differs &= ~is_blank
    if differs.any():
        raise other.error(
            differs.argmax(),
            f"where {one.origin} has '{one.cells[differs.argmax()]}' for that node. Name the "
            "table to read with dataset.nodes=FILE, or several as [FILE,FILE].",
        )
    return replace(one, cells=pc.if_else(is_blank, other.cells, one.cells))
