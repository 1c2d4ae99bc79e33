"""From node and edge tables to a graph. A plain graph is one type with one relation."""

from dataclasses import replace

import numpy as np

from gnnscale.errors import UserError
from gnnscale.readers.finding import PLAIN, GraphFiles
from gnnscale.readers.names import position, some
from gnnscale.readers.options import FileOptions, listed
from gnnscale.readers.spec import Spec
from gnnscale.readers.tables import features
from gnnscale.readers.tables.edge_features import read_edge_features
from gnnscale.readers.tables.edge_rows import read_edge_rows
from gnnscale.readers.tables.matrices import with_matrix
from gnnscale.readers.tables.members import graph_column
from gnnscale.readers.tables.nodes import LABEL_NAMES, Nodes
from gnnscale.readers.tables.sets import read_sets
from gnnscale.readers.tables.structure import Structure, read_structure
from gnnscale.readers.tables.targets import padded, read_targets
from gnnscale.readers.typed import EdgePart, typed_graph
from gnnscale.runtime.resident import release_freed
from gnnscale.store.labels import Labels, Split
from gnnscale.store.source import PAIRS, STRUCTURAL, RawGraph, Sets


def read_tables(options: FileOptions, files: GraphFiles) -> RawGraph:
    spec = Spec.of(options)
    _check_keys(options, files, spec)
    if options.subject == "graphs":
        options = replace(options, graph_id=graph_column(files, options, spec))
    structure = read_structure(options, files, spec)
    nodes = structure.nodes
    _claim_named_columns(options, structure)
    subject = _labelled(options, nodes)
    origin = str(subject.path or next(iter(structure.edges.values())).path)
    labels = split = sets = rows = None
    remarks: list[str] = []
    if options.subject == "graphs":
        sets = read_sets(subject, files, options, spec)
    elif options.subject in PAIRS:
        rows = read_edge_rows(structure, options, spec, remarks)
    elif not options.trained_on:
        labels, split = read_targets(subject, files.splits, options, spec)
    if not options.saved:
        _learn_columns(nodes, subject, labels, _training_rows(subject, split, sets), options, spec)
    parts = {
        kind: features.read_features(part, (spec.columns or {}).get(kind, []), options)
        for kind, part in nodes.items()
    }
    labels = labels and padded(labels, len(subject))
    if files.features and _reads_matrix(options, spec):
        parts[subject.kind] = with_matrix(
            parts[subject.kind], files.features, subject, (labels, split), options, spec
        )
    notes = [note for part in nodes.values() for note in part.describe()]
    links = []
    of_edges = {}
    for key, edges in structure.edges.items():
        notes += [note for table in edges.tables for note in table.describe()]
        own_rows = rows if rows and rows.relation == key else None
        of_edges[key] = encoded = read_edge_features(edges, own_rows, options, spec, notes)
        chunks = edges.chunks(structure.node_of[key[0]], structure.node_of[key[2]], encoded)
        links.append(EdgePart(*key, chunks, width=encoded.width if encoded else 0))
    if PLAIN in structure.edges:
        matrix = parts[subject.kind].features
        raw = RawGraph(
            origin, len(subject), links[0].edges, matrix, labels, split, options.directed
        )
    else:
        raw = typed_graph(origin, parts, links, subject.kind, labels, split, options.directed)
    if rows:
        own = of_edges[rows.relation] if options.subject == "edges" else None
        raw.rows = rows.placed(raw.types, own)
    release_freed()  # or sorting the edges would come on top of it
    raw.other_ids = {
        kind: part.all_ids() for kind, part in enumerate(nodes.values()) if part is not subject
    }
    return replace(
        raw, ids=subject.all_ids(), sets=sets, notes=notes + remarks, spec=spec.to_json()
    )


def _check_keys(options: FileOptions, files: GraphFiles, spec: Spec) -> None:
    if options.saved and spec.columns is None and not files.features:
        raise UserError(
            "The model was trained on a matrix of features, not on tables. Give the newer graph "
            "in the form it was trained on."
        )
    if spec.matrix and not files.features:
        raise UserError(
            "The model was trained with features from a file. Name the newer graph's with "
            "dataset.features=FILE."
        )
    if options.subject == "links" and options.label is not None:
        raise UserError(
            "task=link takes no dataset.label. Remove it, or predict that column with task=edge."
        )
    for key in ("examples", "members", "graph_id"):
        if getattr(options, key) is not None and options.subject != "graphs":
            raise UserError(f"dataset.{key} is for task=graph. Add that, or remove it.")
    is_labelled = options.label is not None and not options.trained_on
    if is_labelled and not (files.nodes or files.examples) and options.subject not in PAIRS:
        key = "examples" if options.subject == "graphs" else "nodes"
        raise UserError(
            f"dataset.label={options.label} needs a {key[:-1]} table, and none was found. Name it "
            f"with dataset.{key}=FILE."
        )


def _reads_matrix(options: FileOptions, spec: Spec) -> bool:
    was_read = spec.matrix or spec.columns is None
    return bool(was_read or not options.saved) and options.features not in STRUCTURAL


def _training_rows(nodes: Nodes, split: Split | None, sets: Sets | None) -> np.ndarray:
    if sets is None or sets.split is None:
        return split.train if split else np.arange(nodes.rows)
    is_training = np.isin(np.arange(len(sets.indptr) - 1), sets.split.train)
    members = np.unique(sets.nodes[is_training.repeat(np.diff(sets.indptr))])
    return members[members < nodes.rows]


def _learn_columns(
    nodes: dict[str, Nodes],
    subject: Nodes,
    labels: Labels | None,
    training: np.ndarray,
    options: FileOptions,
    spec: Spec,
) -> None:
    spec.columns = {}
    for kind, part in nodes.items():
        proposal = features.propose_features(part, options)
        if part is subject and labels:
            features.check_for_label(proposal, labels, options)
        rows = training if part is subject else np.arange(part.rows)
        spec.columns[kind] = features.learn_features(proposal, rows, options)
    _note_notation(spec, list(nodes.values()))


def _claim_named_columns(options: FileOptions, structure: Structure) -> None:
    """A column that the user names must exist. The ignored ones are then out of the way."""
    tables = [part for part in structure.nodes.values() if part.table]
    firsts = [edges.tables[0] for edges in structure.edges.values()]
    of_edges = [name for table in firsts for name in table.others]
    for key in ("ignore", "numeric", "categorical", "features", "edge_features"):
        names = getattr(options, key)
        for name in names if isinstance(names, list) and not options.trained_on else ():
            if key != "features" and position(of_edges, name) is not None:
                continue
            if key == "edge_features":
                raise UserError(
                    f"No edge table has a column '{name}' that is free for dataset.edge_features. "
                    f"Those that are: {some(of_edges, 30) or 'none'}."
                )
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


def _note_notation(spec: Spec, parts: list[Nodes]) -> None:
    """For a newer export whose own cells do not show it."""
    found = {each for part in parts if part.table for each in part.notation.found.values()}
    spec.dates = next((order for order in ("day_first", "month_first") if order in found), None)
