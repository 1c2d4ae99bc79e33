"""An edge table's other columns, encoded as a node table's are."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from gnnscale.errors import Caveat
from gnnscale.readers.options import FileOptions
from gnnscale.readers.spec import Encoding
from gnnscale.readers.tables import features
from gnnscale.readers.tables.chronology import LATER
from gnnscale.readers.tables.columns import Column
from gnnscale.readers.tables.edge_rows import Rows
from gnnscale.readers.tables.edges import Edges
from gnnscale.readers.tables.encoders import Categories, Numbers
from gnnscale.readers.tables.nodes import Nodes
from gnnscale.readers.tables.numbers import spelling
from gnnscale.readers.tables.text import Tags
from gnnscale.readers.tables.times import is_later
from gnnscale.readers.tables.timing import Timing
from gnnscale.store.source import Encoded

MOST_LEARNED = 2**20  # rows


def read_edge_features(
    edges: Edges, rows: Rows | None, until: float, timing: Timing, notes: list[str]
) -> tuple[Encoded | None, Encoded | None]:
    """What an edge tells others, and what its own example reads. None if a run's columns lack.

    `rows` are given if this table's are the examples. `until` ends the training period.
    """
    options = timing.options
    spec = timing.spec
    table = Nodes.of_columns("edge", edges.columns, options)
    if not options.saved:
        encodings, left_out = _learn(edges, rows, until, timing, notes)
        if encodings:
            spec.edge_columns[edges.title] = encodings
        for role, names in left_out.items():
            for name in names:
                table.take(table.require(name, ""), role)
        if rows and rows.labels and timing.is_on and options.past_labels is not False:
            spec.past_labels = _learn_labels(edges, rows, options)
    own = _encoded(table, spec.edge_columns.get(edges.title, []), options)
    notes += table.describe_roles()
    if not (rows and spec.past_labels):
        return own, own
    notes.append("  later examples see a row's label too, unless dataset.past_labels=false")
    unchecked = replace(options, accept_changes=True)  # the newest rows may well have none
    labels = _encoded(Nodes.of_columns("edge", edges.labels, options), spec.past_labels, unchecked)
    if own is None or labels is None:
        return labels, own
    both = Encoded(own.width + labels.width, lambda part: np.c_[own.rows(part), labels.rows(part)])
    return both, own


def _encoded(table: Nodes, encodings: list[Encoding], options: FileOptions) -> Encoded | None:
    has_all = all(table.find(encoding["name"]) is not None for encoding in encodings)
    found = features.encoded(table, encodings, options) if encodings and has_all else None
    return found if found and found.width else None


def _learn(
    edges: Edges, rows: Rows | None, until: float, timing: Timing, notes: list[str]
) -> tuple[list[Encoding], dict[str, list[str]]]:
    """The encodings, and for each reason the columns that are left out."""
    options = timing.options
    stride = len(edges) // MOST_LEARNED + 1
    columns = [column[rows.kept] if rows else _thinned(column, stride) for column in edges.columns]
    time = None if edges.time is None else edges.time[rows.kept if rows else slice(0, None, stride)]
    table = Nodes.of_columns("edge", columns, options)
    for column in columns:
        if column.is_among(options.ignore):
            table.take(column, "ignored")
        elif len(column.cells[:1000].unique()) == 1 == len(column.cells.unique()):
            table.take(column, Caveat("left out as constant"))
        elif time is not None and timing.are_dates and is_later(column, time):
            table.take(column, LATER)
    wish = options.edge_features
    options = replace(options, features=wish if isinstance(wish, list) else "auto")
    proposal = features.propose_features(table, options)
    if rows and rows.labels:
        features.check_for_label(proposal, rows.labels, options)
        notes += features.deciding_notes(proposal, rows.labels)
    training = np.arange(table.rows) if time is None else np.flatnonzero(time <= until)
    if rows and rows.split:
        training = np.sort(rows.split.train)
    return features.learn_features(proposal, training, options), table.roles


def _learn_labels(edges: Edges, rows: Rows, options: FileOptions) -> list[Encoding]:
    assert rows.labels is not None and rows.split is not None
    kind = rows.labels.kind
    proposal: features.Proposal = {
        column: Categories if kind == "classes" else Numbers if spelling(column) else Tags
        for column in edges.labels
    }
    return features.learn_features(proposal, np.sort(rows.kept[rows.split.train]), options)


def _thinned(column: Column, stride: int) -> Column:
    if stride == 1:
        return column
    parts = []
    done = 0
    for chunk in column.cells.chunks:
        parts.append(chunk.take(np.arange(-done % stride, len(chunk), stride)))
        done += len(chunk)
    return replace(column, cells=pa.chunked_array(parts), rows=np.arange(0, done, stride))
