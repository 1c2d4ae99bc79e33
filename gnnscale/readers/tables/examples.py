"""A table of labelled nodes, apart from the graph. With times, it may name a node often."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from gnnscale.errors import Caveat, UserError
from gnnscale.readers.names import some, words
from gnnscale.readers.options import FileOptions, listed
from gnnscale.readers.spec import Spec
from gnnscale.readers.tables.chronology import check_not_before
from gnnscale.readers.tables.columns import Column, is_missing
from gnnscale.readers.tables.ids import Ids, as_whole
from gnnscale.readers.tables.keys import names_table
from gnnscale.readers.tables.kinds import KEY_WORDS
from gnnscale.readers.tables.nodes import ID_NAMES, LABEL_NAMES, Nodes
from gnnscale.readers.tables.timing import Timing, names_of, untaken
from gnnscale.store.ids import IdIndex
from gnnscale.store.labels import Labels, Split

TITLE = "dataset.examples"


class NodeExamples:
    """It is opened first, since it may decide that the graph has times."""

    def __init__(self, path: Path, options: FileOptions, spec: Spec, timing: Timing) -> None:
        self.options = options
        self.spec = spec
        usual = [*names_of(options), *spec.example_key, "date", "time", "timestamp", *LABEL_NAMES]
        self.table = table = Nodes("example", path, options, spec, usual)
        if table.table and table.seems_headed and not table.table.has_header:
            table.take_header()
        free = [each for each in table.columns if not each.is_among(listed(options.label))]
        dated = timing.candidates(free)
        free = [each for each in free if each not in dated]
        named = [each for each in free if each.is_among([*ID_NAMES, *spec.example_key])]
        keyed = [each for each in free if words(each.name)[-1] in KEY_WORDS]
        self.keys = list(dict.fromkeys([*named, *keyed])) or free[:1]
        repeats = any(len(key.cells.unique()) < len(key) for key in self.keys)
        timing.note_events(bool(dated) and (repeats or options.split == "time"))
        self.time = None
        if (column := timing.column(TITLE, dated or table.columns)) is not None:
            self.time = timing.read(TITLE, table.take(column, "time"))
            if np.isnan(self.time).any():
                problem = "but every example needs a time. Fill it in, or delete the row."
                raise column.error(np.isnan(self.time).argmax(), problem)
        elif dated and options.time is None and not options.saved:
            table.remarks.append(untaken(dated[0].name))

    def match(self, nodes: dict[str, Nodes]) -> Nodes:
        """Find each row's node, and return those nodes' table."""
        key, subject = self._key(nodes)
        self.spec.example_key = [key.name]
        self.table.take(key, f"key to {subject.kind}")
        self.table.ids = Ids(key.texts)
        if (is_blank := is_missing(key.cells)).any():
            problem = "but every example needs an id. Fill it in, or delete the row."
            raise key.error(is_blank.argmax(), problem)
        self.nodes = Ids(subject.all_ids()).find(key.texts)
        is_new = self.nodes < 0
        if is_new.any() and (subject.table or (is_new.all() and not self.options.saved)):
            raise key.error(
                is_new.argmax(),
                f"which is no id of {subject.kind}. Correct it, or add its row.",
            )
        if is_new.any():  # with no node table, one that has no edge is named only here
            index = IdIndex()
            self.nodes[is_new] = len(subject) + index.add(as_whole(key.texts.filter(is_new)))
            subject.bare = pa.chunked_array([*subject.bare.chunks, *index.ids().chunks])
        if self.time is None and len(np.unique(self.nodes)) < len(self.nodes):
            row = np.flatnonzero(self.nodes == np.bincount(self.nodes).argmax())[1]
            raise key.error(
                row,
                "as an earlier row does. Give each node one row, or name the column that says "
                "when with dataset.time.",
            )
        if self.time is not None:
            check_not_before(subject, self.nodes, self.time, self.table.path)
        return subject

    def _key(self, nodes: dict[str, Nodes]) -> tuple[Column, Nodes]:
        if (saved := self.options.saved) and saved.types:
            nodes = {"": nodes[saved.types.names[saved.types.labelled]]}
        own_names = [name for part in nodes.values() for name in part.roles.get("id", ())]
        columns = [each for each in self.table.columns if each.is_among(own_names)]
        pairs = [
            (key, part) for key in dict.fromkeys([*self.keys, *columns]) for part in nodes.values()
        ]
        fitting = [pair for pair in pairs if _share(*pair) > 0.5] or pairs
        by_name = [
            (key, part)
            for key, part in pairs
            if names_table(key.name, part.kind, next(iter(part.roles.get("id", ())), "id"))
        ]
        found = [pair for pair in by_name if pair in fitting] or by_name or fitting
        if len(found) != 1:
            options = [f"{key.name} for {part.kind}" for key, part in found]
            raise UserError(
                f"{self.table.path}: which column names the node of an example? It could be "
                f"{some(options) or 'none'}. Name that column after its table's key, or as "
                "TYPE_id, and remove any other key."
            )
        return found[0]

    def of_nodes(self, labels: Labels, split: Split, count: int) -> tuple[Labels, Split]:
        """Without times, they are the nodes' own labels."""
        row_of = np.zeros(count, np.int64)
        row_of[self.nodes] = np.arange(len(self.nodes))
        known = np.zeros(count, bool)
        known[self.nodes] = labels.known
        parts = (np.sort(self.nodes[part]) for part in split)
        return replace(labels, values=labels.values[row_of], known=known), Split(*parts)

    def describe(self) -> list[str]:
        for column in list(self.table.columns):
            self.table.take(column, Caveat("not read"))
        return self.table.describe()


def _share(key: Column, nodes: Nodes) -> float:
    sample = key.sample(1000)
    return float((Ids(nodes.all_ids()).find(sample.texts) >= 0).mean()) if len(sample) else 0
