"""A table of pairs of a graph's nodes: those to predict for, or fixed negatives."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

from gnnscale.core.dataset import Dataset
from gnnscale.errors import UserError
from gnnscale.readers.names import plain, some
from gnnscale.readers.options import FileOptions
from gnnscale.readers.spec import Spec
from gnnscale.readers.tables.columns import Column, Notation, matches
from gnnscale.readers.tables.edge_table import END_NAMES
from gnnscale.readers.tables.features import encoded
from gnnscale.readers.tables.ids import Ids
from gnnscale.readers.tables.nodes import Nodes
from gnnscale.readers.tables.splits import parts_of_column
from gnnscale.readers.tables.table import open_table
from gnnscale.readers.tables.times import holds_times, may_hold_times, read_times
from gnnscale.store.ids import ids_of


class PairTable:
    """Its ends are named as an edge table's are, or as the graph's own; or are its only columns."""

    def __init__(
        self,
        path: Path,
        data: Dataset,
        key: str,
        known: list[Ids] | None = None,
        skips_unknown: bool = False,
    ) -> None:
        links = data.links
        assert links is not None
        title = data.schema.spec.get("rows_of")
        saved = list(data.schema.spec.get("ends", {}).values())
        names = [[*END_NAMES[end], *(each[end] for each in saved)] for end in (0, 1)]
        expected = {plain(name) for name in (*names[0], *names[1]) if not name.isdecimal()}
        self.table = table = open_table(path, {*expected, "split"}, None)
        known = known or [Ids(ids_of(data, nodes)) for nodes in (links.sources, links.targets)]
        if table.known_names < 2:  # then the first row is a pair, if it names a node at all
            cells = [pa.chunked_array([[cell]]) for cell in table.first_row]
            table.set_header(
                table.has_header
                and all(ids.find(cell)[0] < 0 for ids, cell in zip(known, cells, strict=False))
            )
        notation = Notation(table.delimiter)
        self.columns = [
            Column(str(path), name, cells, notation)
            for name, cells in zip(table.names, table.whole(), strict=True)
        ]
        places = [table.find(*(name for name in each if not name.isdecimal())) for each in names]
        self.time = None
        if data.schema.timeline:
            self.time = table.find(*data.schema.spec["times"][title][:1], "time")
            rest = enumerate(self.columns[2:], 2)
            dated = (n for n, column in rest if holds_times(column) or may_hold_times(column))
            self.time = next(dated, None) if self.time is None else self.time
        if None in places:
            spoken_for = {"split", "" if self.time is None else plain(table.names[self.time])}
            others = [n for n, name in enumerate(table.names) if plain(name) not in spoken_for]
            if len(others) < 2 or (len(others) > 2 and table.has_header):
                raise UserError(
                    f"{path} ({key}) needs the columns source and target. It has: "
                    f"{some(table.names, 30)}."
                )
            places = [others[0], others[1]]
        self.ends = [self.columns[place or 0] for place in places]
        found = [ids.find(column.texts) for column, ids in zip(self.ends, known, strict=True)]
        kept = np.flatnonzero(np.minimum(*found) >= 0)
        self.unknown = len(found[0]) - len(kept)
        for column, rows in zip(self.ends, found, strict=True):
            if rows.min() < 0 and not (skips_unknown and len(kept)):
                raise column.error(
                    (rows < 0).argmax(),
                    "which is not the id of such a node in the graph. Correct it, or name the node "
                    "in one of the graph's tables.",
                )
        if self.unknown:
            self.columns = [column[kept] for column in self.columns]
        starts = np.array([links.sources.start, links.targets.start], np.int32)
        self.pairs = torch.from_numpy(np.stack(found, 1)[kept] + starts)

    def features(self, data: Dataset, accepts_changes: bool) -> torch.Tensor:
        """The pairs' own columns, as the run's edge table had them."""
        spec = Spec(**data.schema.spec)
        options = FileOptions(trained_on=data.schema, accept_changes=accepts_changes)
        self.columns[0].notation.usual_dates = spec.dates
        table = Nodes.of_columns("edge", self.columns, options)
        own = encoded(table, spec.edge_columns[spec.rows_of or ""], options)
        return torch.from_numpy(np.concatenate(list(own.chunks(len(table)))))

    def times(self, data: Dataset) -> torch.Tensor | None:
        """From a column named `time`, or as the edge table's is; or else one of dates."""
        number = self.time
        if number is None or data.schema.timeline is None:
            return None
        self.columns[number].notation.usual_dates = data.schema.spec["dates"]
        are_dates = data.schema.timeline.are_dates
        form = None if are_dates else "numbers"
        return torch.from_numpy(read_times(self.columns[number], are_dates, form)[0])

    def check_are_links(self) -> None:
        number = self.table.find("label", "y", "is_edge")
        texts = pa.array([]) if number is None else self.columns[number].texts
        if len(texts) and (is_none := matches(texts, r"(?i)^(0|0\.0|-1|false|no)$")).any():
            raise self.columns[number or 0].error(
                is_none.argmax(), "so it is no link. List only links."
            )

    def parts(self) -> dict[str, np.ndarray]:
        column = self.table.find("split") if self.table.has_header else 2
        if column is None or column >= len(self.columns):
            raise UserError(f"{self.table.path} needs a column split, of val and test. Add it.")
        return parts_of_column(self.columns[column])

    def error(self, row: int, problem: str) -> UserError:
        source, target = (column.texts[row] for column in self.ends)
        return UserError(
            f"{self.table.path}: data row {row + 1} has {source} and {target}, {problem}"
        )
