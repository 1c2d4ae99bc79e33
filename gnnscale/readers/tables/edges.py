"""The edges of one relation, from all its tables."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gnnscale.errors import UserError
from gnnscale.readers.names import position
from gnnscale.readers.spec import Spec
from gnnscale.readers.tables.columns import Column
from gnnscale.readers.tables.edge_table import EdgeTable
from gnnscale.readers.tables.table import as_text
from gnnscale.readers.tables.timing import Timing
from gnnscale.runtime.console import bar
from gnnscale.runtime.resident import release_freed
from gnnscale.store.ids import IdIndex
from gnnscale.store.source import EdgeChunk, Encoded, edge_chunks, row_ranges, with_features
from gnnscale.store.spool import Spool


class KeyEdges(NamedTuple):
    """From each row of a table to the row that its key refers to."""

    path: Path
    name: str
    rows: np.ndarray  # negative where there is none
    time: None = None  # it is that of the row at either end

    def chunks(self, features: Encoded | None) -> Iterator[EdgeChunk]:
        own = np.flatnonzero(self.rows >= 0)
        return edge_chunks(own, self.rows[own])


class Edges:
    """A relation's edges, whose ends are numbered as they are spelled until nodes are matched."""

    node_of: list[np.ndarray]  # at each end, each spelling's node, or a negative number
    is_hidden: np.ndarray | None = None  # rows that carry no message

    def __init__(
        self, tables: list[EdgeTable], indexes: list[IdIndex], timing: Timing, title: str
    ) -> None:
        spec = timing.spec
        self.tables = tables
        self.title = title
        self.path = tables[0].table.path
        self.skipped = tables[0].table.skipped
        if len({table.weight is None for table in tables}) > 1:
            raise UserError(
                f"Only some of the tables read with {self.path} have weights. Give each its own, "
                "or say dataset.weight=false."
            )
        names = self._feature_names(spec)
        for table in tables:
            table.features = [table.others[name] for name in names[table]]
        spools = Spool(np.int32), Spool(np.int32)
        weights = Spool(np.float32)
        self.sizes = [0] * len(tables)
        batches = ((place, *batch) for place, table in enumerate(tables) for batch in table.edges())
        with bar(f"Reading {self.path.name}") as shown:
            for number, (place, *ends, batch_weights) in enumerate(batches, 1):
                self.sizes[place] += len(ends[0])
                for spool, index, ids in zip(spools, indexes, ends, strict=True):
                    spool.append(index.add(ids))
                if batch_weights is not None:
                    weights.append(batch_weights)
                if number % 16 == 0:  # the ids that are kept pin the heap around freed batches
                    release_freed()
                shown.update(0, f"{spools[0].size:,} edges")
        if not spools[0].size and not tables[0].options.trained_on:
            raise UserError(f"{self.path} has no rows that name two nodes. Export it again.")
        self.ends = [spool.array() for spool in spools]
        self.weights = None if tables[0].weight is None else weights.array()
        first = tables[0]
        labels = range(len(first.labels))
        self.labels = [self._column(lambda table, n=n: table.labels[n]) for n in labels]
        features = range(len(first.features))
        self.columns = [self._column(lambda table, n=n: table.features[n]) for n in features]
        self.time = None
        if len({table.time is None for table in tables}) > 1:
            raise UserError(f"Only some of the tables read with {self.path} have times. Give all.")
        if first.time is not None:
            self.time = timing.read(title, self._column(lambda table: table.time))
            self.skipped["rows with no time"] += int(np.isnan(self.time).sum())
        uses_split = first.uses_split and not first.options.trained_on
        self.split = None
        if uses_split and first.split is not None:
            self.split = self._column(lambda table: table.split)
        are_parts = len(tables) > 1 and all(table.part for table in tables)
        self.has_split = self.split is not None or (uses_split and are_parts)

    def _feature_names(self, spec: Spec) -> dict[EdgeTable, list[str]]:
        """As each table spells them. A column with no header is one only if it is named."""
        first = self.tables[0]
        options = first.options
        wanted: list = list(first.others) if first.table.has_header or options.edge_features else []
        if options.saved:
            wanted = [encoding["name"] for encoding in spec.edge_columns.get(self.title, [])]
        elif isinstance(options.edge_features, list):
            wanted = options.edge_features
        elif options.edge_features is False:
            wanted = []
        found = {
            table: [position(list(table.others), name) for name in wanted] for table in self.tables
        }
        shared = [
            n for n in range(len(wanted)) if all(each[n] is not None for each in found.values())
        ]
        return {
            table: [list(table.others)[each[n] or 0] for n in shared]
            for table, each in found.items()
        }

    def _column(self, number_in: Callable[..., int | None]) -> Column:
        """With a cell for each edge."""
        first = self.tables[0]
        if len({(len(table.labels), table.split is None) for table in self.tables}) > 1:
            raise UserError(
                f"Only some of the tables read with {self.path} have labels or a split. Give each "
                "the same columns."
            )
        columns = [table.kept_cells[number_in(table) or 0] for table in self.tables]
        parts = [cells for column in columns for cells in column.chunks] or [
            pa.array([], pa.string())
        ]
        if len({cells.type for cells in parts}) > 1:
            parts = list(map(as_text, parts))
        name = first.table.names[number_in(first) or 0]
        return Column(str(self.path), name, pa.chunked_array(parts), first.notation)

    def __len__(self) -> int:
        return len(self.ends[0])

    def skip_first(self, why: str) -> None:
        self.skipped[why] += 1
        self.ends = [end[1:] for end in self.ends]
        self.weights = None if self.weights is None else self.weights[1:]
        self.columns = [column[1:] for column in self.columns]
        self.time = None if self.time is None else self.time[1:]

    def parts(self) -> Iterator[EdgeChunk]:
        return edge_chunks(self.ends[0], self.ends[1], self.weights)

    def chunks(self, features: Encoded | None) -> Iterator[EdgeChunk]:
        done = 0
        for part in with_features(self.parts(), features):
            rows = slice(done, done + len(part.sources))
            done = rows.stop
            part, is_kept = self._matched(part, rows)
            if self.is_hidden is not None:
                is_kept &= ~self.is_hidden[rows]
            yield part if is_kept.all() else part.among(is_kept)

    def are_kept(self, with_loops: bool = True) -> np.ndarray:
        """Which rows join two nodes."""
        are_kept = np.empty(len(self), bool)
        for rows in row_ranges(len(self), 1):
            part, is_kept = self._matched(EdgeChunk(self.ends[0][rows], self.ends[1][rows]), rows)
            are_kept[rows] = is_kept & (with_loops | (part.sources != part.destinations))
        return are_kept

    def _matched(self, part: EdgeChunk, rows: slice) -> tuple[EdgeChunk, np.ndarray]:
        sources, targets = self.node_of[0][part.sources], self.node_of[1][part.destinations]
        times = None if self.time is None else self.time[rows]
        is_kept = (sources >= 0) & (targets >= 0) & (times is None or ~np.isnan(times))
        return part._replace(sources=sources, destinations=targets, times=times), is_kept

    def describe(self) -> list[str]:
        return [note for table in self.tables for note in table.describe()]
