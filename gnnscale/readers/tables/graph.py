"""From node and edge tables to a graph. A plain graph is one type with one relation."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gnnscale.errors import UserError
from gnnscale.readers.arrays import read_split
from gnnscale.readers.finding import PLAIN, GraphFiles
from gnnscale.readers.options import FileOptions
from gnnscale.readers.reading import Npz, read_npy
from gnnscale.readers.tables.edges import Edges
from gnnscale.readers.tables.features import width_of
from gnnscale.readers.tables.matrices import read_matrix
from gnnscale.readers.tables.nodes import LABEL_NAMES, Nodes, listed
from gnnscale.readers.typed import EdgePart, NodePart, typed_graph
from gnnscale.store.labels import Labels, Split
from gnnscale.store.source import STRUCTURAL, RawGraph, row_ranges


def read_tables(options: FileOptions, found: GraphFiles) -> RawGraph:
    trained = options.trained_on
    if trained and "columns" not in trained.encoding and not found.features:
        raise UserError(
            "The model was trained on a matrix of features, not on tables. Give the newer graph "
            "in the form it was trained on."
        )
    kinds = sorted(
        {kind for source, _, target in found.edges for kind in (source, target)}
        | found.nodes.keys()
    )
    nodes = {kind: Nodes(kind, found.nodes.get(kind), options) for kind in kinds}
    edges = {
        key: Edges(path, (key[0], key[2]), options) for key, path in sorted(found.edges.items())
    }
    _claim_named_columns(options, list(nodes.values()))
    _number_nodes(nodes, edges, found)
    subject = _labelled(options, nodes)
    origin = str(subject.table.path if subject.table else next(iter(found.edges.values())))
    labels, split = (None, None) if trained else _labels_and_split(options, subject, found, origin)

    encoding: dict[str, Any] = trained.encoding if trained else {"columns": {}, "matrix": None}
    parts = {}
    for kind, part in nodes.items():
        if not trained:
            training = np.ones(part.rows, bool)
            if part is subject and split:
                training = np.isin(np.arange(part.rows), split.train)
            encoding["columns"][kind] = (
                [] if options.features in STRUCTURAL else part.learn_encodings(training)
            )
        parts[kind] = _features(part, encoding, found if part is subject else None, bool(trained))
    notes = [note for part in nodes.values() for note in part.describe()] + [
        table.describe() for table in edges.values()
    ]
    notes += (
        [f"{found.features.name}: {encoding['matrix']:,} features"]
        if found.features and encoding["matrix"]
        else []
    )
    if PLAIN in edges:
        raw = RawGraph(
            origin,
            len(subject.index),
            edges[PLAIN].chunks(),
            parts[subject.kind].features,
            labels,
            split,
            options.directed,
        )
    else:
        links = [EdgePart(*key, table.chunks()) for key, table in edges.items()]
        raw = typed_graph(origin, parts, links, subject.kind, labels, split, options.directed)
    return replace(raw, ids=subject.index.ids(), notes=notes, encoding=encoding)


def _claim_named_columns(options: FileOptions, parts: list[Nodes]) -> None:
    """A column that the user names must exist. The ignored ones are then out of the way."""
    tables = [part.table for part in parts if part.table]
    named = {
        "ignore": options.ignore,
        "numeric": options.numeric,
        "categorical": options.categorical,
    }
    named["features"] = options.features if isinstance(options.features, list) else []
    for key, names in named.items():
        for name in names:
            if tables and not options.trained_on and not any(part.has(name) for part in parts):
                tables[0].require(name, f"dataset.{key}")
    for part in parts:
        for name in filter(part.has, options.ignore):
            part.take(name, "dataset.ignore", "ignored")


def _number_nodes(
    nodes: dict[str, Nodes], edges: dict[tuple[str, str, str], Edges], found: GraphFiles
) -> None:
    for kind, part in nodes.items():
        samples = [
            table.some_ids(end)
            for key, table in edges.items()
            for end in (0, 1)
            if key[2 * end] == kind
        ]
        part.number(pa.concat_arrays([pa.array([], pa.string()), *samples]))
    # Where features go by row, no node may be added.
    by_row = found.features is not None and found.features.suffix == ".npy"
    if found.features and by_row and not found.nodes:
        only = next(iter(nodes.values()))
        only.rows = len(
            only.index.add(pa.array(np.arange(len(read_npy(found.features)))).cast(pa.string()))
        )
    for (source, _, target), table in edges.items():
        ends = nodes[source], nodes[target]
        for part, numbers in zip(ends, table.read([part.index for part in ends]), strict=True):
            if part.rows and numbers.max() >= part.rows:
                _check_strangers(table, part, numbers, nodes, by_row and len(nodes) == 1)


def _check_strangers(
    table: Edges, part: Nodes, numbers: np.ndarray, nodes: dict[str, Nodes], refused: bool
) -> None:
    """Edges may name nodes that have no row, unless that shows the tables not to match."""
    row = int((numbers >= part.rows).argmax())
    stranger = part.index.ids().take([numbers[row]]).combine_chunks()
    said = f"{table.table.path}: data row {row + 1} names '{stranger[0]}'"
    for other in nodes.values():
        if other is not part and 0 <= other.index.find(stranger)[0] < other.rows:
            raise UserError(
                f"{said} as a {part.kind}, but that is the id of a {other.kind}. Check the order "
                "of the columns and the relation's name."
            )
    whole = pc.replace_substring_regex(stranger, r"^0*(\d+?)(\.0)?$", r"\1")
    if 0 <= part.index.find(whole)[0] < part.rows:
        raise UserError(
            f"{said}, where the node table has '{whole[0]}'. Write the ids alike in both."
        )
    if refused:
        raise UserError(
            f"{said}, which is not among the {part.rows:,} nodes that have a row of features. "
            "Correct the edge, or add the node."
        )
    met = np.zeros(len(part.index), bool)
    for ends in table.numbers if len(nodes) == 1 else [numbers]:
        met[ends] = True
    if part.table and 2 * met[: part.rows].sum() < min(part.rows, met.sum()):
        raise UserError(
            f"{said}, and like most of its ids, that is not in column '{part.roles['id'][0]}' of "
            f"{part.table.path}. Name the right column with dataset.id, or write the ids alike in "
            "both."
        )


def _labelled(options: FileOptions, nodes: dict[str, Nodes]) -> Nodes:
    if len(nodes) == 1:
        return next(iter(nodes.values()))
    types = options.trained_on and options.trained_on.types
    if types and types.names[types.labelled] in nodes:
        return nodes[types.names[types.labelled]]
    wanted = listed(options.label)[:1] or LABEL_NAMES
    having = [part for part in nodes.values() if any(map(part.has, wanted))]
    if len(having) != 1:
        raise UserError(
            f"Exactly one node table must have the label column ({', '.join(map(str, wanted))}), "
            f"but {len(having)} do. Name it with dataset.label, and give it a name that no other "
            "table has."
        )
    return having[0]


def _labels_and_split(
    options: FileOptions, part: Nodes, found: GraphFiles, origin: str
) -> tuple[Labels | None, Split | None]:
    if options.label is not None and part.table is None:
        raise UserError(
            f"dataset.label={options.label} needs a node table, and none was found. Name it with "
            "dataset.nodes=FILE."
        )
    labels = part.read_labels()
    split = part.read_split()
    if labels is None:
        return None, None
    if found.split:
        split = read_split(str(found.split), Npz(found.split), part.rows)
        if split is None:
            raise UserError(
                f"{found.split} holds no split. It needs train_mask, val_mask and test_mask, or "
                "train_idx and so on."
            )
    split = labels.settle(origin, split, options.split_seed)
    extra = len(part.index) - part.rows
    values = np.pad(labels.values, [(0, extra), (0, 0)][: labels.values.ndim])
    return replace(labels, values=values, known=np.pad(labels.known, (0, extra))), split


def _features(
    part: Nodes, encoding: dict[str, Any], found: GraphFiles | None, trained: bool
) -> NodePart:
    """The encoded columns, then any matrix from a file of its own."""
    columns = encoding.get("columns", {}).get(part.kind, [])
    count = len(part.index)
    width = sum(map(width_of, columns))
    chunks = (
        part.features(columns)
        if width
        else (np.empty((rows.stop - rows.start, 0)) for rows in row_ranges(count, 1024))
    )
    if found is None or (not encoding.get("matrix", True) if trained else not found.features):
        return NodePart(count, width, chunks)
    if not found.features:
        raise UserError(
            "The model was trained with features from a file. Name the newer graph's with "
            "dataset.features=FILE."
        )
    encoding["matrix"], matrix = read_matrix(found.features, part.index, encoding.get("matrix"))

    def joined() -> Iterator[np.ndarray]:
        start = 0
        for chunk in chunks:
            for rows in row_ranges(len(chunk), encoding["matrix"]):
                yield np.hstack([chunk[rows], matrix(slice(start + rows.start, start + rows.stop))])
            start += len(chunk)

    return NodePart(count, width + encoding["matrix"], joined())
