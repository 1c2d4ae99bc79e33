"""The edges of one relation, from all its tables."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from gnnscale.errors import UserError
from gnnscale.readers.names import position
from gnnscale.readers.spec import Spec
from gnnscale.readers.tables.columns import Column
from gnnscale.readers.tables.edge_table import EdgeTable
from gnnscale.readers.tables.table import as_text
from gnnscale.runtime.console import bar
from gnnscale.runtime.resident import release_freed
from gnnscale.store.ids import IdIndex
from gnnscale.store.source import EdgeChunk, Encoded, edge_chunks, with_features
from gnnscale.store.spool import Spool


class Edges:
    """A relation's edges, whose ends are numbered as they are spelled until nodes are matched."""

    def __init__(
        self, tables: list[EdgeTable], indexes: list[IdIndex], spec: Spec, title: str
    ) -> None:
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
        batches = (
            (place, *batch) for place, table in enumerate(tables) for batch in table.edges(spec)
        )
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
        labels = range(0 if first.options.trained_on else len(first.labels))
        self.labels = [self._column(lambda table, n=n: table.labels[n]) for n in labels]
        features = range(len(first.features))
        self.columns = [self._column(lambda table, n=n: table.features[n]) for n in features]
        uses_split = first.options.split != "random" and not first.options.trained_on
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

    def parts(self) -> Iterator[EdgeChunk]:
        return edge_chunks(self.ends[0], self.ends[1], self.weights)

    def chunks(
        self, source_node: np.ndarray, target_node: np.ndarray, features: Encoded | None
    ) -> Iterator[EdgeChunk]:
        """Given each spelling's node. An edge is left out where that is negative."""
        for part in with_features(self.parts(), features):
            sources, targets = source_node[part.sources], target_node[part.destinations]
            is_kept = (sources >= 0) & (targets >= 0)
            part = part._replace(sources=sources, destinations=targets)
            yield part if is_kept.all() else part.among(is_kept)
