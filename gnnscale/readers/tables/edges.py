"""The edge table of one relation."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gnnscale.errors import UserError
from gnnscale.readers.options import FileOptions
from gnnscale.readers.tables.layout import plain
from gnnscale.readers.tables.numbers import Column, parse, spelling
from gnnscale.readers.tables.table import Table, as_text
from gnnscale.runtime.console import bar
from gnnscale.store.ids import IdIndex
from gnnscale.store.source import EdgeChunk, edge_chunks
from gnnscale.store.spool import Spool

_STEMS = [
    ("source", "src", "from", "start", "head"),
    ("target", "dst", "to", "end", "tail", "destination", "dest"),
]
END_NAMES = [
    [stem + ending for stem in stems for ending in ("", "_id", "id", "_node", "_node_id", "nodeid")]
    for stems in _STEMS
]
WEIGHT_NAMES = ("weight", "weights", "edge_weight")


class Edges:
    def __init__(self, path: Path, kinds: tuple[str, str], options: FileOptions) -> None:
        self.options = options
        chosen = (options.source, options.target)
        by_kind = [[kind, f"{kind}_id"] * (kinds[0] != kinds[1]) for kind in kinds]
        expected = [
            *filter(None, chosen),
            *chain(*END_NAMES, *by_kind),
            "node_id",
            "node1",
            "id1",
            *WEIGHT_NAMES,
        ]
        self.table = table = Table(
            path, {plain(name) for name in expected if not str(name).isdecimal()}
        )
        self.peek = next(table.batches())
        filled = [
            i
            for i, cells in enumerate(self.peek)
            if table.is_parquet or pc.any(pc.not_equal(cells, "")).as_py()
        ]
        self.weight = self._weight_column()
        ends = [
            table.find(*kind, *usual) if name is None else table.require(name, f"dataset.{key}")
            for name, key, kind, usual in zip(
                chosen, ("source", "target"), by_kind, END_NAMES, strict=True
            )
        ]
        others = [
            i
            for i in filled
            if i not in (*ends, self.weight) and (table.names[i] or not table.has_header)
        ]
        if len(others) < ends.count(None) or (
            table.has_header and len(others) > ends.count(None) > 0
        ):
            raise UserError(
                f"{path}: which two columns are an edge's ends? It has: "
                f"{', '.join(table.names[:30])}. Name them with dataset.source and dataset.target."
            )
        self.ends = [others.pop(0) if end is None else end for end in ends]
        self.unused = [table.names[i] for i in others]

    def _weight_column(self) -> int | None:
        """A third column with no header is not assumed to be a weight: it is as often a time."""
        weight = self.options.weight
        if weight is None or weight is True:
            return self.table.find(*WEIGHT_NAMES)
        return None if weight is False else self.table.require(weight, "dataset.weight")

    def some_ids(self, end: int) -> pa.Array:
        return as_text(self.peek[self.ends[end]])

    def read(self, indexes: list[IdIndex]) -> list[np.ndarray]:
        """Number both ends of every edge, adding the ids that are new."""
        table = self.table
        rows = 0
        written = None
        if not table.header_is_sure and all(indexes):  # a first row that names no node is a header
            firsts = (pa.array([table.layout.first_row[end]]) for end in self.ends)
            table.set_header(
                all(index.find(first)[0] < 0 for index, first in zip(indexes, firsts, strict=True))
            )
        spools = [Spool(np.int32), Spool(np.int32)]
        weights = Spool(np.float32)
        with bar(f"Reading {table.path.name}") as shown:
            for batch in table.batches():
                for number, index, spool in zip(self.ends, indexes, spools, strict=True):
                    ids = as_text(batch[number])
                    for row in np.flatnonzero(pc.binary_length(ids).to_numpy() == 0):
                        raise Column(str(table.path), table.names[number], ids, rows).error(
                            row, "but an edge needs both ends. Fill it in, or delete the row."
                        )
                    spool.append(index.add(ids))
                if self.weight is not None:
                    column = Column(
                        str(table.path), table.names[self.weight], batch[self.weight], rows
                    )
                    written = (
                        written
                        or spelling(column, self.options.decimal, table.delimiter)
                        or "point"
                    )
                    values = parse(column, written, "Correct it, or say dataset.weight=false.")[
                        :, 0
                    ]
                    for row in np.flatnonzero(~((values >= 0) & (values < 1e30))):
                        raise column.error(
                            row,
                            "but a weight must be a number, 0 or more. Correct it, or say "
                            "dataset.weight=false.",
                        )
                    weights.append(values)
                rows += len(batch[0])
                shown.update(0, f"{rows:,} rows")
        self.numbers = [spool.array() for spool in spools]
        self.weights = weights.array()
        return self.numbers

    def chunks(self) -> Iterator[EdgeChunk]:
        return edge_chunks(
            self.numbers[0], self.numbers[1], None if self.weight is None else self.weights
        )

    def describe(self) -> str:
        names = self.table.names
        roles = [f"from {names[self.ends[0]]} to {names[self.ends[1]]}"]
        roles += ["no header"] * (not self.table.has_header)
        roles += [] if self.weight is None else [f"weighted by {names[self.weight]}"]
        roles += [f"ignoring {', '.join(self.unused)}"] * bool(self.unused)
        return f"{self.table.path.name}: {len(self.numbers[0]):,} rows, {', '.join(roles)}"
