"""An edge table's rows as examples: their split, and their labels."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gnnscale.core.schema import Types
from gnnscale.errors import UserError
from gnnscale.readers import splits
from gnnscale.readers.finding import Relation
from gnnscale.readers.names import some
from gnnscale.readers.options import FileOptions
from gnnscale.readers.spec import Spec
from gnnscale.readers.tables.edges import Edges
from gnnscale.readers.tables.labels import read_labels
from gnnscale.readers.tables.splits import parts_of_column
from gnnscale.readers.tables.structure import Structure
from gnnscale.store.labels import Labels, Split
from gnnscale.store.source import EdgeRows, Encoded


class Rows(NamedTuple):
    relation: Relation
    kept: np.ndarray  # those of the table that are edges
    pairs: np.ndarray  # numbered within each end's type
    labels: Labels | None = None
    split: Split | None = None

    def placed(self, types: Types | None, features: Encoded | None) -> EdgeRows:
        """`features` are for each row of the table."""
        relation = 0
        pairs = self.pairs
        if types:
            starts = [types.starts[types.names.index(kind)] for kind in self.relation[::2]]
            pairs = pairs + np.array(starts, np.int32)
            relation = list(map(types.title, types.relations)).index("__".join(self.relation))
        own = self._among_kept(features) if features else ()
        return EdgeRows(relation, pairs, self.labels, self.split, own)

    def _among_kept(self, features: Encoded) -> Iterator[np.ndarray]:
        done = 0
        for chunk in features.chunks(int(self.kept.max(initial=-1)) + 1):
            first, last = self.kept.searchsorted([done, done + len(chunk)])
            yield chunk[self.kept[first:last] - done]
            done += len(chunk)


def read_edge_rows(
    structure: Structure, options: FileOptions, spec: Spec, notes: list[str]
) -> Rows | None:
    """None where they are only edges, whose split is to be drawn."""
    key = _relation_with_rows(structure, options, spec)
    if key is None:
        return None
    edges = structure.edges[key]
    spec.rows_of = "__".join(key)
    ends = [structure.node_of[kind][end] for kind, end in zip(key[::2], edges.ends, strict=True)]
    kept = np.flatnonzero((ends[0] >= 0) & (ends[1] >= 0))
    rows = Rows(key, kept, np.stack(ends, 1)[kept].astype(np.int32))
    if options.trained_on:
        return rows
    origin = str(edges.path)
    parts = _parts(edges, kept)
    if options.subject == "links":
        assert parts is not None
        whole = splits.complete(origin, parts)
        return rows._replace(split=Split(parts["train"], parts.get("val", kept[:0]), whole.test))
    if parts is None:
        notes.append(splits.drawn(options))
    split = None if parts is None else splits.complete(origin, parts)
    spec.label = [column.name for column in edges.labels]
    labels = read_labels([column[kept] for column in edges.labels], split, options, notes)
    return rows._replace(labels=labels, split=splits.settled(origin, labels, split, options))


def _relation_with_rows(structure: Structure, options: FileOptions, spec: Spec) -> Relation | None:
    by_title = {"__".join(key): key for key in structure.edges}
    if options.trained_on:
        return by_title.get(spec.rows_of or "") if options.subject == "edges" else None
    if options.subject == "edges":
        having = [key for key, edges in structure.edges.items() if edges.labels]
    else:
        having = [key for key, edges in structure.edges.items() if edges.has_split]
    if options.subject == "edges" and not having:
        table = next(iter(structure.edges.values())).tables[0].table
        problem = "labels" if options.label is None else f"column '{options.label}'"
        raise UserError(
            f"{table.path} has no {problem} for task=edge. Name one with dataset.label. Its "
            f"columns are: {some(table.names, 30)}."
        )
    if not having and options.split not in (None, "random"):
        raise UserError(f"No edge table has a column '{options.split}' (dataset.split). Name one.")
    if len(having) > 1:
        raise UserError(
            f"The tables of {some(['__'.join(key) for key in having])} each have a split or "
            "labels. Keep them only in the one to predict."
        )
    return having[0] if having else None


def _parts(edges: Edges, kept: np.ndarray) -> dict[str, np.ndarray] | None:
    if edges.split is not None:
        parts = parts_of_column(edges.split[kept])
    elif edges.has_split:
        of_rows = np.repeat([table.part or "" for table in edges.tables], edges.sizes)[kept]
        parts = {part: np.flatnonzero(of_rows == part) for part in Split._fields}
    else:
        return None
    return {part: rows for part, rows in parts.items() if len(rows)}
