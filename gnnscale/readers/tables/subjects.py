"""What the labels are about: nodes, nodes at times, an edge table's rows, or sets of nodes."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gnnscale.core.schema import Types
from gnnscale.core.time import NEVER
from gnnscale.errors import Caveat, UserError
from gnnscale.readers.finding import GraphFiles
from gnnscale.readers.options import FileOptions
from gnnscale.readers.tables.edge_rows import Rows, read_edge_rows
from gnnscale.readers.tables.edges import KeyEdges
from gnnscale.readers.tables.examples import NodeExamples
from gnnscale.readers.tables.nodes import LABEL_NAMES, Nodes
from gnnscale.readers.tables.sets import read_sets
from gnnscale.readers.tables.structure import Structure
from gnnscale.readers.tables.targets import padded, read_targets
from gnnscale.readers.tables.timing import Timing, untaken
from gnnscale.store.labels import Labels, Split
from gnnscale.store.source import PAIRS, Encoded, ExampleRows, Sets


@dataclass
class Labelled:
    nodes: Nodes  # the labelled type
    labels: Labels | None = None  # of those nodes, or of `timed`
    split: Split | None = None
    timed: tuple[np.ndarray, np.ndarray] | None = None  # nodes and times
    rows: Rows | None = None
    sets: Sets | None = None
    is_by_row: bool = True  # whether the labels are of the node table's rows
    notes: list[str] = field(default_factory=list)

    @property
    def of_nodes(self) -> tuple[Labels | None, Split | None]:
        if self.timed:
            return None, None
        return self.labels and padded(self.labels, len(self.nodes)), self.split

    @property
    def of_rows(self) -> Labels | None:
        return self.labels and self.labels.first(self.nodes.rows) if self.is_by_row else None

    @cached_property
    def training_times(self) -> np.ndarray:
        time, split = self.timed and self.timed[1], self.split
        if self.rows:
            time, split = self.rows.time, self.rows.split
        return np.empty(0) if time is None or split is None else time[split.train]

    @cached_property
    def until(self) -> float:
        """The end of the training period."""
        return float(times.max()) if len(times := self.training_times) else NEVER

    def training_rows(self, table: Nodes) -> np.ndarray:
        """Those that an encoding may be learned from."""
        sets = self.sets
        if table.time is not None:
            return np.flatnonzero(table.time <= self.until)
        if table is self.nodes and sets and sets.split:
            is_training = np.isin(np.arange(len(sets.indptr) - 1), sets.split.train)
            members = np.unique(sets.nodes[is_training.repeat(np.diff(sets.indptr))])
            return members[members < table.rows]
        if table is self.nodes and self.split and not self.timed:
            return self.split.train[self.split.train < table.rows]
        return np.arange(table.rows)

    def placed(self, types: Types | None, features: Encoded | None) -> ExampleRows | None:
        if self.timed and types:
            nodes = (self.timed[0] + types.labelled_nodes.start).astype(np.int32)
            return ExampleRows(None, nodes, self.labels, self.split, time=self.timed[1])
        return self.rows and self.rows.placed(types, features)


def read_labelled(
    structure: Structure, examples: NodeExamples | None, files: GraphFiles, timing: Timing
) -> Labelled:
    options = timing.options
    if examples:
        return _of_examples(examples, structure, files, timing)
    labelled = Labelled(_labelled_type(options, structure.nodes))
    nodes = labelled.nodes
    if options.subject == "graphs":
        labelled.sets = read_sets(nodes, files, options, timing.spec)
    elif options.subject in PAIRS:
        labelled.rows = read_edge_rows(structure, timing, labelled.notes)
    elif not timing.spec.examples:
        if timing.is_on:
            labelled.timed = np.arange(nodes.rows), _own_times(nodes)
        time = nodes.time if timing.is_on else None
        labelled.labels, labelled.split = read_targets(nodes, files.splits, timing, time)
    _check_has_labels(labelled, timing)
    return labelled


def note_labelled_events(structure: Structure, timing: Timing) -> None:
    """A labelled row that joins two others is an event, which has a date or refers to one."""
    options = timing.options
    if timing.is_on or options.saved or options.time is not None or options.split == "random":
        return
    nodes = _labelled_type(options, structure.nodes)
    keys = [key for key, each in structure.edges.items() if isinstance(each, KeyEdges)]
    referred = [structure.nodes[key[2]] for key in keys if key[0] == nodes.kind]
    has_labels = nodes.find(*options.label_names(LABEL_NAMES)) is not None
    if not keys or not has_labels:
        return
    dated = [column for each in (nodes, *referred) for column in timing.candidates(each.columns)]
    timing.note_events(bool(dated) and (len(referred) > 1 or options.split == "time"))
    if dated and not timing.is_on:
        nodes.remarks.append(untaken(dated[0].name))


def _own_times(nodes: Nodes) -> np.ndarray:
    if nodes.time is None:
        raise UserError(
            f"{nodes.path or 'The nodes'}: the labels have no time, so nothing says what came "
            "before them. Give that table a date, list ids, times and labels in dataset.examples, "
            "or remove dataset.time."
        )
    return nodes.time


def _check_has_labels(labelled: Labelled, timing: Timing) -> None:
    if labelled.timed and not (labelled.labels or timing.options.trained_on):
        raise UserError("The examples have no labels. Name their column with dataset.label.")


def _of_examples(
    examples: NodeExamples, structure: Structure, files: GraphFiles, timing: Timing
) -> Labelled:
    spec = timing.spec
    labelled = Labelled(examples.match(structure.nodes))
    spec.examples = spec.examples or str(files.examples and files.examples.name)
    if timing.is_on:
        time = examples.time
        if time is None:
            own = np.append(_own_times(labelled.nodes), NEVER)
            time = own[examples.nodes.clip(max=len(own) - 1)]
        labelled.timed = examples.nodes, time
        labelled.is_by_row = False
    labels, split = read_targets(examples.table, [], timing, labelled.timed and labelled.timed[1])
    if labels and split and not timing.is_on:
        labels, split = examples.of_nodes(labels, split, len(labelled.nodes))
    labelled.labels = labels
    labelled.split = split
    # Another table's labels may be about days that an example has yet to see.
    names = [name for name in spec.label or () if not name.isdecimal()]
    for nodes in structure.nodes.values():
        copies = (each for each in nodes.columns if each.is_among(names))
        for column in [each for each in copies if not each.is_among(timing.options.keep)]:
            nodes.take(column, Caveat("left out as the label (see dataset.keep)"))
    labelled.notes = examples.describe()
    _check_has_labels(labelled, timing)
    return labelled


def _labelled_type(options: FileOptions, nodes: dict[str, Nodes]) -> Nodes:
    if len(nodes) == 1:
        return next(iter(nodes.values()))
    types = options.saved and options.saved.types
    if types and types.names[types.labelled] in nodes:
        return nodes[types.names[types.labelled]]
    if options.subject != "nodes":  # then it is only the type that a feature file is about
        return max(nodes.values(), key=lambda part: part.table is not None)
    wanted = options.label_names(LABEL_NAMES)
    having = [part for part in nodes.values() if part.find(*wanted) is not None]
    if not having and options.label is None:
        return next(iter(nodes.values()))
    if len(having) != 1:
        raise UserError(
            f"Exactly one node table must have the label column ({', '.join(map(str, wanted))}), "
            f"but {len(having)} do. Name it with dataset.label, and give it a name that no other "
            "table has."
        )
    return having[0]
