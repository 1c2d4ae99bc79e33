"""One table of edges: which columns are the ends, and then every row's."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gnnscale.errors import Caveat, UserError
from gnnscale.readers.names import plain, position, some
from gnnscale.readers.options import FileOptions, listed
from gnnscale.readers.splits import PART_OF, goes_by_time, part_of_file
from gnnscale.readers.tables.columns import Column, Notation, matches
from gnnscale.readers.tables.dialect import FIRST_AND_REST, NUMBER
from gnnscale.readers.tables.ids import scoped
from gnnscale.readers.tables.numbers import parse, spelling, split_lists
from gnnscale.readers.tables.table import (
    CellSpool,
    EmptyTable,
    Table,
    as_text,
    has_spaces,
    is_numeric,
    open_table,
)
from gnnscale.readers.tables.timing import Timing, names_of
from gnnscale.store.source import PAIRS

_STEMS = [
    ("source", "src", "from", "start", "head"),
    ("target", "dst", "to", "end", "tail", "destination", "dest"),
]
END_NAMES = [
    [stem + ending for stem in stems for ending in ("", "_id", "id", "_node", "_node_id", "nodeid")]
    for stems in _STEMS
]
NEIGHBOUR_NAMES = ("neighbors", "neighbours", "adjacency", "targets", "friends")
WEIGHT_NAMES = ("weight", "weights", "edge_weight")
LABEL_NAMES = ("label", "labels", "class", "y", "rating")
MOST_UNNAMED = 8  # columns
_WEIGHT_FIX = "Correct it, or say dataset.weight=false."


def shape_of(cell: str) -> str:
    """`u12` and `v3` have one shape, and `user` another."""
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", cell))


class EdgeTable:
    """Proposes its columns' roles from its first batch."""

    def __init__(
        self, path: Path, kinds: tuple[str, str], options: FileOptions, saved: list[str]
    ) -> None:
        self.options = options
        self.by_kind = [[kind, f"{kind}_id"] if kinds[0] != kinds[1] else [] for kind in kinds]
        names = [options.source, options.target, *saved, *chain(*END_NAMES, *self.by_kind)]
        names += ["node_id", "node1", "id1", *WEIGHT_NAMES, *NEIGHBOUR_NAMES]
        names += [options.graph_id, *(str(name).rpartition(".")[2] for name in names_of(options))]
        if options.subject in PAIRS:
            names += [*listed(options.label), options.split, "split"]
        expected = {plain(name) for name in names if name and not str(name).isdecimal()}
        self.table: Table
        if options.trained_on and path.is_file() and not path.stat().st_size:
            self.table = EmptyTable(path, ["1", "2"])
        else:
            self.table = open_table(path, expected, options.quotes)
        self.saved = saved
        self.rows = 0

    def propose(self, is_id: Callable[[str], bool], timing: Timing) -> None:
        """`is_id` says whether a node table has that cell."""
        table = self.table
        blank = [pa.array([], pa.string())] * len(table.names)
        peek = [as_text(cells[:5000]) for cells in next(table.batches(), blank)]
        if table.known_names < 2:
            table.set_header(self._has_header(peek, is_id))
        self.labels = self._label_columns(timing.spec.label)
        self.notation = notation = Notation(
            table.delimiter, self.options.decimal, self.options.dates
        )
        notation.usual_decimal = timing.spec.decimal
        notation.usual_dates = timing.spec.dates
        self.columns = {
            Column(str(table.path), name, pa.chunked_array([cells]), replace(notation, found={})): n
            for n, (name, cells) in enumerate(zip(table.names, peek, strict=True))
            if n not in self.labels
            and position([name], self.options.source, self.options.target) is None
        }
        may_have_time = timing.is_on or self.options.subject in PAIRS
        dated = timing.candidates(list(self.columns)) if may_have_time and len(peek) > 2 else []
        self.dates = [self.columns[column] for column in dated]
        self.time: int | None = None
        self.is_timeless = False  # in a timed graph
        self.split = self._split_column(peek)
        self.weight = self._weight_column()
        self.graph = None if self.options.graph_id is None else table.find(self.options.graph_id)
        if self.weight in self.labels:  # or it would give the label away
            self.weight = None
        is_filled = [not len(cells) or any(matches(cells, ".")) for cells in peek]
        self.source, target, others = self._ends(is_filled)
        self.has_lists = self._has_lists(peek[self.source], peek[target])
        is_wide = bool(others) and self._is_wide_adjacency(peek, target, others)
        self.targets = [target, *others] if is_wide else [target]
        others += [number for number in self.dates if number not in (self.source, target)]
        self.others = {} if is_wide else {table.names[number]: number for number in others}
        self.features: list[int] = []  # those of them whose cells are to be kept

    def take_time(self, title: str, timing: Timing) -> None:
        """In a timed graph no edges are merged or summed in advance, so a weight is a feature."""
        if self.weight is not None:
            if self.options.weight not in (None, True):
                raise UserError(
                    "With times, an edge's weight is one of its features. Remove dataset.weight."
                )
            self.others[self.table.names[self.weight]] = self.weight
            self.weight = None
        free = [column for column, number in self.columns.items() if number in self.others.values()]
        if (column := timing.column(title, free)) is not None:
            self.time = self.others.pop(column.name)
        self.is_timeless = column is None

    @property
    def uses_split(self) -> bool:
        is_named = self.split is not None and self.table.find(self.options.split) == self.split
        return is_named or not (self.options.split == "random" or goes_by_time(self.options))

    def _has_header(self, peek: list[pa.Array], is_id: Callable[[str], bool]) -> bool:
        table = self.table
        firsts = table.first_row[:2]
        if any(map(is_id, firsts)):
            return False
        if table.has_header or any(map(NUMBER.fullmatch, firsts)) or len(peek[0]) < 2:
            return table.has_header
        below = [cell for cells in peek[:2] for cell in cells[1:].to_pylist()]
        if not set(firsts).isdisjoint(below):
            return False
        is_other_shape = set(map(shape_of, firsts)).isdisjoint(map(shape_of, below))
        return is_other_shape or any(map(is_id, below[:3]))

    def _label_columns(self, saved: list[str] | None) -> list[int]:
        """None of them unless the table has them all, since another's may be the labelled rows."""
        if self.options.subject != "edges":
            return []
        names = listed(self.options.label) or saved
        found = (
            [self.table.find(name) for name in names] if names else [self.table.find(*LABEL_NAMES)]
        )
        return [] if None in found else cast(list[int], found)

    def _split_column(self, peek: list[pa.Array]) -> int | None:
        """It is known by its name or its values, and is no end even where it is not used."""
        wish = self.options.split
        if self.options.subject not in PAIRS:
            return None
        if wish not in (None, "random") and (wish != "time" or self._holds_split("time", peek)):
            return self.table.find(wish)
        return self.table.find(
            *(name for name in self.table.names if self._holds_split(name, peek)), "split"
        )

    def _holds_split(self, name: str, peek: list[pa.Array]) -> bool:
        if (number := self.table.find(name)) is None:
            return False
        words = set(pc.ascii_lower(peek[number]).unique().to_pylist()) - {""}
        return words <= PART_OF.keys() and "train" in map(PART_OF.get, words)

    @property
    def part(self) -> str | None:
        """The part of a split that the file is named for."""
        return part_of_file(self.table.path) if self.options.subject in PAIRS else None

    def _weight_column(self) -> int | None:
        """A third column with no header is not assumed to be a weight: it is as often a time."""
        weight = self.options.weight
        if weight is None or weight is True:
            return self.table.find(*WEIGHT_NAMES)
        return None if weight is False else self.table.require(weight, "dataset.weight")

    def _ends(self, is_filled: list[bool]) -> tuple[int, int, list[int]]:
        """The source, the target, and the columns that are left."""
        table = self.table
        options = self.options
        saved = [table.find(name) for name in self.saved if not name.isdecimal()]
        usual = [
            table.find(*kind, *names) for kind, names in zip(self.by_kind, END_NAMES, strict=True)
        ]
        ends = saved if len(saved) == 2 and None not in saved else usual
        for end, (key, name) in enumerate(
            {"source": options.source, "target": options.target}.items()
        ):
            if name is not None:
                ends[end] = table.require(name, f"dataset.{key}")
        others = [
            number
            for number, name in enumerate(table.names)
            if number not in (*ends, self.weight, self.split, self.graph, *self.labels, *self.dates)
            and (is_filled[number] or table.delimiter == FIRST_AND_REST)
            and name
        ]
        open_ends = ends.count(None)
        if len(others) < open_ends or (table.has_header and len(others) > open_ends > 0):
            raise UserError(
                f"{table.path}: which two columns are an edge's ends? It has: "
                f"{some(table.names, 30)}. Name them with dataset.source and dataset.target."
            )
        source, target = (others.pop(0) if end is None else end for end in ends)
        return source, target, others

    def _has_lists(self, sources: pa.Array, targets: pa.Array) -> bool:
        """Whether a target cell lists a node's neighbours."""
        if self.options.adjacency is not None:
            return self.options.adjacency
        is_listing = 5 * matches(targets, r"[,;| \[]").sum() > len(targets)
        is_listing = is_listing and not matches(sources, r"[,;| \[]").any()
        is_once_each = len(sources.unique()) == len(sources)
        if self.table.delimiter == FIRST_AND_REST and not is_once_each:
            raise UserError(
                f"{self.table.path} has rows of different lengths, but is no adjacency list, in "
                "which each node begins one row. Give every row as many cells, or say "
                "dataset.adjacency=true."
            )
        return self.table.delimiter == FIRST_AND_REST or (is_listing and is_once_each)

    def _is_wide_adjacency(self, peek: list[pa.Array], target: int, others: list[int]) -> bool:
        """Whether the columns after the target are targets too, as in a list of nearest nodes."""
        options = self.options
        if self.table.has_header or options.adjacency is not None:
            return not self.table.has_header and bool(options.adjacency)
        if options.saved or options.source or options.target:
            return False
        sources, third = peek[self.source], peek[others[0]]
        is_once_each = len(sources.unique()) == len(sources) > 10
        is_varied = 2 * len(third.unique()) > len(peek[target].unique())
        is_alike = set(map(shape_of, third[:50].to_pylist())) <= {shape_of(sources[0].as_py()), ""}
        if is_once_each and is_varied and is_alike:
            raise UserError(
                f"{self.table.path}: each node begins one row, so the cells after it may all be "
                "its neighbours. Say dataset.adjacency=true; or name an edge's ends by their "
                "columns' numbers, as dataset.source=1 dataset.target=2."
            )
        if len(peek) > MOST_UNNAMED:
            raise UserError(
                f"{self.table.path} has {len(peek):,} columns and no header, as a matrix would. "
                "Save it with a row for each edge; or name an edge's ends by their columns' "
                "numbers, as dataset.source=1 dataset.target=2."
            )
        return False

    @property
    def end_names(self) -> list[str]:
        return [self.table.names[self.source], self.table.names[self.targets[0]]]

    def edges(self) -> Iterator[tuple[pa.Array, pa.Array, np.ndarray | None]]:
        """Sources, targets and any weights, a batch at a time."""
        table = self.table
        notation = self.notation
        targets = [self.time, *self.labels]
        targets += [] if self.options.trained_on else [self.split]
        kept = [number for number in (*targets, *self.features) if number is not None]
        spool = CellSpool()
        for batch in table.batches():
            rows = range(self.rows, self.rows + len(batch[0]))
            self.rows = rows.stop
            sources = as_text(batch[self.source])
            for number in self.targets:
                places, targets = self._targets(batch[number])
                ends = [sources if places is None else sources.take(places), targets]
                is_kept = self._is_kept(*ends)
                if not is_kept.all():
                    places = np.flatnonzero(is_kept) if places is None else places[is_kept]
                    ends = [cells.filter(is_kept) for cells in ends]
                weights = None
                if self.weight is not None:
                    name = table.names[self.weight]
                    column = Column(str(table.path), name, batch[self.weight], notation, rows)
                    weights = _weights(column, places)
                if kept:
                    spool.append([_among(batch[each], places) for each in kept])
                if self.graph is not None:
                    graphs = as_text(_among(batch[self.graph], places))
                    ends = [scoped(graphs, end) for end in ends]
                yield ends[0], ends[1], weights
        blank = [pa.chunked_array([], pa.string())] * len(kept)
        self.kept_cells = dict(zip(kept, spool.columns() or blank, strict=True))

    def _targets(self, cells: pa.Array) -> tuple[np.ndarray | None, pa.Array]:
        """With each one's row, where a row may have several."""
        is_nested = is_numeric(cells.type) and pa.types.is_nested(cells.type)
        if not (self.has_lists or is_nested):
            return None, as_text(cells)
        lists = split_lists(as_text(cells))
        return pc.list_parent_indices(lists).to_numpy(), lists.flatten()

    def _is_kept(self, sources: pa.Array, targets: pa.Array) -> np.ndarray:
        has_ends = np.logical_and(*(pc.binary_length(end).to_numpy() for end in (sources, targets)))
        is_comment = np.zeros_like(has_ends)
        if self.source == 0 and has_spaces(sources):
            is_comment = np.asarray(pc.starts_with(sources, "# "))
        self.table.skipped["comments"] += int(np.count_nonzero(is_comment))
        if not self.has_lists and len(self.targets) == 1:
            self.table.skipped["rows with an empty end"] += int(
                np.count_nonzero(~has_ends & ~is_comment)
            )
        return has_ends & ~is_comment

    def describe(self) -> list[str]:
        source, target = self.end_names
        roles = [f"from {source} to {target}"]
        if self.has_lists or len(self.targets) > 1:
            roles = ["each a node and its neighbours"]
        if not self.table.has_header:
            roles.append("no header")
        if self.weight is not None:
            roles.append(f"weighted by {self.table.names[self.weight]}")
        if self.labels:
            roles.append(
                f"labelled by {some([self.table.names[number] for number in self.labels])}"
            )
        if self.time is not None:
            roles.append(f"timed by {self.table.names[self.time]}")
        elif self.is_timeless:
            roles.append("with no time, so every example sees them")
        if self.split is not None and self.uses_split:
            roles.append(f"split by {self.table.names[self.split]}")
        if unused := [name for name, number in self.others.items() if number not in self.features]:
            roles.append(f"ignoring {some(unused)}")
        title = f"{self.table.path.name}: {self.rows:,} rows, {', '.join(roles)}"
        return [Caveat(title) if unused or self.is_timeless else title, *self.table.account()]


def _among(cells: pa.Array, places: np.ndarray | None) -> pa.Array:
    return cells if places is None else cells.take(places)


def _weights(column: Column, places: np.ndarray | None) -> np.ndarray:
    distinct, inverse = (None, None) if places is None else np.unique(places, return_inverse=True)
    column = column if distinct is None else column[distinct]
    values = parse(column, spelling(column) or "point", _WEIGHT_FIX)[:, 0]
    is_usable = (values >= 0) & (values < 1e30)
    if not is_usable.all():
        problem = f"but a weight must be a number, 0 or more. {_WEIGHT_FIX}"
        raise column.error(is_usable.argmin(), problem)
    return values if inverse is None else values[inverse]
