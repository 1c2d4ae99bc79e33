"""From node and edge tables to a graph. A plain graph is one type with one relation."""

from dataclasses import replace

import numpy as np

from gnnscale.errors import UserError
from gnnscale.readers.finding import PLAIN, GraphFiles
from gnnscale.readers.labels import usable
from gnnscale.readers.options import FileOptions, listed
from gnnscale.readers.spec import Spec
from gnnscale.readers.tables import features
from gnnscale.readers.tables.edge_rows import read_edge_rows
from gnnscale.readers.tables.labels import label_columns, read_labels
from gnnscale.readers.tables.matrices import with_matrix
from gnnscale.readers.tables.nodes import LABEL_NAMES, Nodes
from gnnscale.readers.tables.splits import read_split
from gnnscale.readers.tables.structure import read_structure
from gnnscale.readers.typed import EdgePart, typed_graph
from gnnscale.runtime.resident import release_freed
from gnnscale.store.labels import Labels, Split
from gnnscale.store.source import STRUCTURAL, RawGraph


def read_tables(options: FileOptions, files: GraphFiles) -> RawGraph:
    spec = Spec.of(options)
    if options.saved and spec.columns is None and not files.features:
        raise UserError(
            "The model was trained on a matrix of features, not on tables. Give the newer graph "
            "in the form it was trained on."
        )
    structure = read_structure(options, files, spec)
    nodes = structure.nodes
    _claim_named_columns(options, list(nodes.values()))
    subject = _labelled(options, nodes)
    origin = str(subject.path or next(iter(structure.edges.values())).path)
    labels = split = None
    if options.subject == "nodes" and not options.trained_on:
        labels, split = _targets(subject, files, options, spec)
    elif options.subject == "links" and options.label is not None:
        raise UserError(
            "task=link takes no dataset.label. Remove it, or predict that column with task=edge."
        )
    if not options.saved:
        spec.columns = {}
        for kind, part in nodes.items():
            proposal = features.propose_features(part, options)
            training = np.arange(part.rows)
            if part is subject and labels and split:
                features.check_for_label(proposal, labels, options)
                training = split.train
            spec.columns[kind] = features.learn_features(proposal, training, options)
        _note_notation(spec, list(nodes.values()))
    parts = {
        kind: features.read_features(part, (spec.columns or {}).get(kind, []), options)
        for kind, part in nodes.items()
    }
    labels = labels and _with_bare_nodes(labels, len(subject))
    needs_matrix = spec.matrix or (options.saved and spec.columns is None)
    if needs_matrix and not files.features:
        raise UserError(
            "The model was trained with features from a file. Name the newer graph's with "
            "dataset.features=FILE."
        )
    if (
        files.features
        and (needs_matrix or not options.saved)
        and options.features not in STRUCTURAL
    ):
        parts[subject.kind] = with_matrix(
            parts[subject.kind], files.features, subject, (labels, split), options, spec
        )
    links = [
        EdgePart(*key, edges.chunks(structure.node_of[key[0]], structure.node_of[key[2]]))
        for key, edges in structure.edges.items()
    ]
    if PLAIN in structure.edges:
        chunks = parts[subject.kind].features
        raw = RawGraph(
            origin, len(subject), links[0].edges, chunks, labels, split, options.directed
        )
    else:
        raw = typed_graph(origin, parts, links, subject.kind, labels, split, options.directed)
    notes = [note for part in nodes.values() for note in part.describe()]
    for edges in structure.edges.values():
        notes += [note for table in edges.tables for note in table.describe()]
    if options.subject != "nodes":
        raw.rows = read_edge_rows(structure, raw.types, options, spec, notes)
    release_freed()  # or sorting the edges would come on top of it
    ids = {kind: part.all_ids() for kind, part in enumerate(nodes.values()) if part is not subject}
    return replace(raw, ids=subject.all_ids(), other_ids=ids, notes=notes, spec=spec.to_json())


def _claim_named_columns(options: FileOptions, parts: list[Nodes]) -> None:
    """A column that the user names must exist. The ignored ones are then out of the way."""
    tables = [part for part in parts if part.table]
    for key in ("ignore", "numeric", "categorical", "features"):
        names = getattr(options, key)
        for name in names if isinstance(names, list) and not options.trained_on else ():
            if tables and all(part.find(name) is None for part in tables):
                tables[0].require(name, f"dataset.{key}")
    for part in tables:
        for name in options.ignore:
            if (column := part.find(name)) is not None:
                part.take(column, "ignored")


def _labelled(options: FileOptions, nodes: dict[str, Nodes]) -> Nodes:
    if len(nodes) == 1:
        return next(iter(nodes.values()))
    types = options.saved and options.saved.types
    if types and types.names[types.labelled] in nodes:
        return nodes[types.names[types.labelled]]
    if options.subject != "nodes":  # then it is only the type that a feature file is about
        return max(nodes.values(), key=lambda part: part.table is not None)
    wanted = listed(options.label)[:1] or LABEL_NAMES
    having = [part for part in nodes.values() if part.find(*wanted) is not None]
    if len(having) != 1:
        raise UserError(
            f"Exactly one node table must have the label column ({', '.join(map(str, wanted))}), "
            f"but {len(having)} do. Name it with dataset.label, and give it a name that no other "
            "table has."
        )
    return having[0]


def _targets(
    nodes: Nodes, files: GraphFiles, options: FileOptions, spec: Spec
) -> tuple[Labels | None, Split | None]:
    if options.label is not None and nodes.table is None:
        raise UserError(
            f"dataset.label={options.label} needs a node table, and none was found. Name it with "
            "dataset.nodes=FILE."
        )
    columns = label_columns(nodes, options, spec)
    if not columns:
        return None, None
    split = read_split(nodes, files.splits, options, spec)
    labels = usable(read_labels(columns, split, options, nodes.remarks), spec)
    return labels, labels.settle(str(nodes.path), split, options.split_seed)


def _with_bare_nodes(labels: Labels, nodes: int) -> Labels:
    extra = nodes - len(labels.known)
    values = np.pad(labels.values, [(0, extra), (0, 0)][: labels.values.ndim])
    return replace(labels, values=values, known=np.pad(labels.known, (0, extra)))


def _note_notation(spec: Spec, parts: list[Nodes]) -> None:
    """For a newer export whose own cells do not show it."""
    found = {each for part in parts if part.table for each in part.notation.found.values()}
    spec.dates = next((order for order in ("day_first", "month_first") if order in found), None)
