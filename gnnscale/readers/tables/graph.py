"""From node and edge tables to a graph. A plain graph is one type with one relation."""

from dataclasses import replace

from gnnscale.core.time import NEVER
from gnnscale.errors import Caveat, UserError
from gnnscale.readers.finding import PLAIN, GraphFiles
from gnnscale.readers.names import position, some
from gnnscale.readers.options import FileOptions
from gnnscale.readers.scaling import sampled
from gnnscale.readers.spec import Spec
from gnnscale.readers.tables import chronology, features
from gnnscale.readers.tables.edge_features import read_edge_features
from gnnscale.readers.tables.edges import Edges
from gnnscale.readers.tables.examples import NodeExamples
from gnnscale.readers.tables.linked import read_linked
from gnnscale.readers.tables.matrices import with_matrix
from gnnscale.readers.tables.members import graph_column
from gnnscale.readers.tables.nodes import Nodes
from gnnscale.readers.tables.structure import Structure, read_structure
from gnnscale.readers.tables.subjects import Labelled, note_labelled_events, read_labelled
from gnnscale.readers.tables.timing import Timing
from gnnscale.readers.typed import EdgePart, typed_graph
from gnnscale.runtime.resident import release_freed
from gnnscale.store.source import PAIRS, STRUCTURAL, Encoded, RawGraph


def read_tables(options: FileOptions, files: GraphFiles) -> RawGraph:
    spec = Spec.of(options)
    _check_keys(options, files, spec)
    if options.subject == "graphs":
        options = replace(options, graph_id=graph_column(files, options, spec))
    timing = Timing.of(options, spec)
    examples = None
    if files.examples and options.subject == "nodes":
        examples = NodeExamples(files.examples, options, spec, timing)
    structure = (read_linked if files.tables else read_structure)(options, files, spec, timing)
    nodes = structure.nodes
    _claim_named_columns(options, structure)
    if options.subject == "nodes" and not examples:
        note_labelled_events(structure, timing)
    if timing.is_on:
        chronology.date_rows(structure, timing)
        timing.check_names()
    labelled = read_labelled(structure, examples, files, timing)
    subject = labelled.nodes
    if not options.saved:
        _learn_columns(nodes, labelled, options, spec)
    parts = {
        kind: features.read_features(part, (spec.columns or {}).get(kind, []), options)
        for kind, part in nodes.items()
    }
    labels, split = labelled.of_nodes
    if files.features and _reads_matrix(options, spec):
        parts[subject.kind] = with_matrix(
            parts[subject.kind], files.features, subject, (labels, split), options, spec
        )
    notes = [note for part in nodes.values() for note in part.describe()]
    links, own = _relations(structure, labelled, timing, notes)
    origin = str(subject.path or next(iter(structure.edges.values())).path)
    if PLAIN in structure.edges and not timing.is_on:
        matrix = parts[subject.kind].features
        raw = RawGraph(
            origin, len(subject), links[0].edges, matrix, labels, split, options.directed
        )
    else:
        raw = typed_graph(origin, parts, links, subject.kind, labels, split, options.directed)
    raw.rows = labelled.placed(raw.types, own)
    if timing.is_on:
        chronology.hide_untrained(nodes, labelled.until, spec, notes, bool(options.saved))
        own_tables = {subject.kind, spec.rows_of or "", *(spec.rows_of or "").split("__")[::2]}
        chronology.end_periods(structure, timing, labelled.training_times, own_tables)
        raw.timeline = chronology.timeline_of(structure, timing, labelled.training_times)
        raw.node_time = chronology.node_times(structure)
    release_freed()  # or sorting the edges would come on top of it
    raw.other_ids = {
        kind: part.all_ids() for kind, part in enumerate(nodes.values()) if part is not subject
    }
    notes += labelled.notes
    return replace(raw, ids=subject.all_ids(), sets=labelled.sets, notes=notes, spec=spec.to_json())


def _relations(
    structure: Structure, labelled: Labelled, timing: Timing, notes: list[str]
) -> tuple[list[EdgePart], Encoded | None]:
    """And the features of the rows that are examples."""
    links = []
    of_examples = None
    for key, edges in structure.edges.items():
        rows = labelled.rows if labelled.rows and labelled.rows.relation == key else None
        encoded = None
        if isinstance(edges, Edges):
            notes += edges.describe()
            encoded, own = read_edge_features(edges, rows, labelled.until, timing, notes)
            of_examples = own if rows and timing.options.subject == "edges" else of_examples
        # An event has a direction, whoever hears of it; and so has a key.
        is_predicted = timing.is_on and timing.spec.rows_of == "__".join(key)
        width = encoded.width if encoded else 0
        has_twin = is_predicted or not isinstance(edges, Edges)
        links.append(EdgePart(*key, edges.chunks(encoded), width=width, has_twin=has_twin))
    return links, of_examples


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
    for key in ("members", "graph_id"):
        if getattr(options, key) is not None and options.subject != "graphs":
            raise UserError(f"dataset.{key} is for task=graph. Add that, or remove it.")
    if options.examples is not None and options.subject in PAIRS:
        raise UserError("dataset.examples is for task=node or task=graph. Remove it.")
    if options.time not in (None, False) and options.subject == "graphs":
        raise UserError("task=graph takes no times. Remove dataset.time.")
    is_labelled = options.label is not None and not options.trained_on
    has_table = files.nodes or files.examples or files.tables
    if is_labelled and not has_table and options.subject not in PAIRS:
        key = "examples" if options.subject == "graphs" else "nodes"
        raise UserError(
            f"dataset.label={options.label} needs a {key[:-1]} table, and none was found. Name it "
            f"with dataset.{key}=FILE; or for a column of the edge table, add task=edge."
        )


def _reads_matrix(options: FileOptions, spec: Spec) -> bool:
    was_read = spec.matrix or spec.columns is None
    return bool(was_read or not options.saved) and options.features not in STRUCTURAL


def _learn_columns(
    nodes: dict[str, Nodes], labelled: Labelled, options: FileOptions, spec: Spec
) -> None:
    spec.columns = {}
    for kind, part in nodes.items():
        rows = labelled.training_rows(part)
        some_rows = sampled(rows)
        for column in list(part.columns) if labelled.until < NEVER else ():
            if len(column[some_rows].texts.unique()) < 2:
                part.take(column, Caveat("left out as constant in the training period"))
        proposal = features.propose_features(part, options)
        if part is labelled.nodes and proposal and (labels := labelled.of_rows):
            features.check_for_label(proposal, labels, options)
        spec.columns[kind] = features.learn_features(proposal, rows, options)
    _note_notation(spec, list(nodes.values()))


def _claim_named_columns(options: FileOptions, structure: Structure) -> None:
    """A column that the user names must exist. The ignored ones are then out of the way."""
    tables = [part for part in structure.nodes.values() if part.table]
    firsts = [each.tables[0] for each in structure.edges.values() if isinstance(each, Edges)]
    of_edges = [name for table in firsts for name in table.others]
    columns = [column for each in tables for column in each.columns]
    columns += [column for each in firsts for column in each.columns]
    for key in ("ignore", "numeric", "categorical", "features", "edge_features"):
        names = getattr(options, key)
        for name in names if isinstance(names, list) and not options.trained_on else ():
            is_full = "." in str(name) and any(column.is_among([name]) for column in columns)
            if is_full or (key != "features" and position(of_edges, name) is not None):
                continue
            if key == "edge_features":
                raise UserError(
                    f"No edge table has a column '{name}' that is free for dataset.edge_features. "
                    f"Those that are: {some(of_edges, 30) or 'none'}."
                )
            if tables and all(part.find(name) is None for part in tables):
                tables[0].require(name, f"dataset.{key}")
    for part in tables:
        for column in [each for each in part.columns if each.is_among(options.ignore)]:
            part.take(column, "ignored")


def _note_notation(spec: Spec, parts: list[Nodes]) -> None:
    """For a newer export whose own cells do not show it."""
    found = {each for part in parts if part.table for each in part.notation.found.values()}
    orders = (order for order in ("day_first", "month_first") if order in found)
    spec.dates = next(orders, spec.dates)
