"""An edge table's other columns, encoded as a node table's are."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from gnnscale.readers.names import position, some
from gnnscale.readers.options import FileOptions
from gnnscale.readers.spec import Encoding, Spec
from gnnscale.readers.tables import features
from gnnscale.readers.tables.columns import Column
from gnnscale.readers.tables.edge_rows import Rows
from gnnscale.readers.tables.edges import Edges
from gnnscale.readers.tables.nodes import Nodes
from gnnscale.store.source import Encoded

MOST_LEARNED = 2**20  # rows


def read_edge_features(
    edges: Edges, rows: Rows | None, options: FileOptions, spec: Spec, notes: list[str]
) -> Encoded | None:
    """`rows` are given if this table's are the examples. None if it lacks a run's columns."""
    table = Nodes.of_columns("edge", edges.columns, options)
    if not options.saved:
        encodings, left_out = _learn(edges, rows, options)
        if encodings:
            spec.edge_columns[edges.title] = encodings
        for role, names in left_out.items():
            for name in names:
                table.take(table.require(name, ""), role)
    encodings = spec.edge_columns.get(edges.title, [])
    has_all = all(table.find(encoding["name"]) is not None for encoding in encodings)
    found = features.encoded(table, encodings, options) if encodings and has_all else None
    notes += [f"  {role}: {some(names)}" for role, names in table.roles.items()]
    return found if found and found.width else None


def _learn(
    edges: Edges, rows: Rows | None, options: FileOptions
) -> tuple[list[Encoding], dict[str, list[str]]]:
    """The encodings, and for each reason the columns that are left out."""
    stride = len(edges) // MOST_LEARNED + 1
    columns = [column[rows.kept] if rows else _thinned(column, stride) for column in edges.columns]
    table = Nodes.of_columns("edge", columns, options)
    for column in columns:
        if position([column.name], *options.ignore) is not None:
            table.take(column, "ignored")
        elif len(column.cells[:1000].unique()) == 1 == len(column.cells.unique()):
            table.take(column, "left out as constant")
    wish = options.edge_features
    options = replace(options, features=wish if isinstance(wish, list) else "auto")
    proposal = features.propose_features(table, options)
    if rows and rows.labels:
        features.check_for_label(proposal, rows.labels, options)
    training = rows.split.train if rows and rows.split else np.arange(table.rows)
    return features.learn_features(proposal, np.sort(training), options), table.roles


def _thinned(column: Column, stride: int) -> Column:
    if stride == 1:
        return column
    parts = []
    done = 0
    for chunk in column.cells.chunks:
        parts.append(chunk.take(np.arange(-done % stride, len(chunk), stride)))
        done += len(chunk)
    return replace(column, cells=pa.chunked_array(parts), rows=np.arange(0, done, stride))
