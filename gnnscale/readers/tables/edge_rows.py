"""An edge table's rows as examples: their split, their labels and their times."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gnnscale.core.schema import Types
from gnnscale.errors import Caveat, UserError
from gnnscale.readers import splits
from gnnscale.readers.finding import Relation
from gnnscale.readers.labels import as_trained
from gnnscale.readers.names import some
from gnnscale.readers.options import FileOptions
from gnnscale.readers.spec import Spec
from gnnscale.readers.tables.chronology import unless_drawn
from gnnscale.readers.tables.edges import Edges
from gnnscale.readers.tables.labels import read_labels
from gnnscale.readers.tables.splits import parts_of_column
from gnnscale.readers.tables.structure import Structure
from gnnscale.readers.tables.timing import Timing
from gnnscale.store.labels import Labels, Split, draw_split
from gnnscale.store.source import Encoded, ExampleRows

MOST_TRAINING = 2**22  # timed links that are examples, the latest; the rest only carry messages
MOST_HELD_OUT = 2**17


class Rows(NamedTuple):
    relation: Relation
    kept: np.ndarray  # those of the table that are examples
    pairs: np.ndarray  # numbered within each end's type
    time: np.ndarray | None
    labels: Labels | None = None
    split: Split | None = None

    @classmethod
    def of(cls, relation: Relation, edges: Edges, kept: np.ndarray) -> "Rows":
        ends = [node_of[end[kept]] for node_of, end in zip(edges.node_of, edges.ends, strict=True)]
        time = None if edges.time is None else edges.time[kept]
        return cls(relation, kept, np.stack(ends, 1, dtype=np.int32), time)

    def placed(self, types: Types | None, features: Encoded | None) -> ExampleRows:
        """`features` are for each row of the table."""
        relation = 0
        pairs = self.pairs
        if types:
            starts = [types.starts[types.names.index(kind)] for kind in self.relation[::2]]
            pairs = pairs + np.array(starts, np.int32)
            relation = list(map(types.title, types.relations)).index("__".join(self.relation))
        own = self._among_kept(features) if features else ()
        return ExampleRows(relation, pairs, self.labels, self.split, own, self.time)

    def _among_kept(self, features: Encoded) -> Iterator[np.ndarray]:
        done = 0
        for chunk in features.chunks(int(self.kept.max(initial=-1)) + 1):
            first, last = self.kept.searchsorted([done, done + len(chunk)])
            yield chunk[self.kept[first:last] - done]
            done += len(chunk)


def read_edge_rows(structure: Structure, timing: Timing, notes: list[str]) -> Rows | None:
    """None where they are only edges, whose split is to be drawn."""
    options = timing.options
    tables = {key: each for key, each in structure.edges.items() if isinstance(each, Edges)}
    key = _relation_with_rows(tables, options, timing.spec, timing.is_on)
    if key is None:
        return None
    edges = tables[key]
    timing.spec.rows_of = "__".join(key)
    if timing.is_on and edges.time is None:
        raise UserError(
            f"{edges.path} has no time, unlike the rest of the graph. Name its column with "
            "dataset.time, or say dataset.time=false."
        )
    if options.subject == "links" and timing.is_on:
        return _timed_links(key, edges, timing, notes)
    kept = np.flatnonzero(edges.are_kept())
    rows = Rows.of(key, edges, kept)
    if trained := options.trained_on:
        columns = [column[kept] for column in edges.labels]
        labels, split = as_trained(
            lambda: read_labels(columns, None, options, notes) if columns else None, trained, notes
        )
        return rows._replace(labels=labels, split=split)
    origin = str(edges.path)
    parts = _parts(edges, kept)
    if options.subject == "links":
        assert parts is not None
        whole = splits.complete(origin, parts)
        given = Split(parts["train"], parts.get("val", kept[:0]), whole.test)
        _hide_repeats(edges, rows, given, timing, notes)
        return rows._replace(split=given)
    split = None if parts is None else splits.complete(origin, parts, rows.time)
    timing.spec.label = [column.name for column in edges.labels]
    labels = read_labels([column[kept] for column in edges.labels], split, options, notes)
    split = split or unless_drawn(origin, rows.time, labels.known, timing, notes)
    split = splits.settled(origin, labels, split, options)
    _hide_early(edges, Split(*(kept[part] for part in split)), timing.spec, notes)
    _hide_repeats(edges, rows, split, timing, notes)
    return rows._replace(labels=labels, split=split)


def _timed_links(key: Relation, edges: Edges, timing: Timing, notes: list[str]) -> Rows:
    origin = str(edges.path)
    time = edges.time
    assert time is not None
    timing.spec.last_event = float(np.nanmax(time))
    is_kept = edges.are_kept(with_loops=key[0] != key[2])
    if edges.has_split:
        kept = np.flatnonzero(is_kept)
        split = splits.complete(origin, _parts(edges, kept) or {}, time[kept])
        split = Split(*(np.sort(kept[part]) for part in split))
    else:
        split = unless_drawn(origin, time, is_kept, timing, notes) or Split(
            *map(np.sort, draw_split(is_kept - 1, timing.options.split_seed))
        )
    _hide_early(edges, split, timing.spec, notes)
    train, *held_out = split
    if len(train) > MOST_TRAINING:
        sample = time[train[:: len(train) // 2**20 + 1]]
        train = train[time[train] >= np.quantile(sample, 1 - MOST_TRAINING / len(train))]
    # In a random order, so that the first ones are a sample.
    random = np.random.default_rng(0)
    held_out = [random.choice(each, min(len(each), MOST_HELD_OUT), False) for each in held_out]
    kept = np.sort(np.concatenate([train, *held_out]))
    split = Split(*(kept.searchsorted(part).astype(np.int32) for part in (train, *held_out)))
    return Rows.of(key, edges, kept)._replace(split=split)


def _hide_early(edges: Edges, split: Split, spec: Spec, notes: list[str]) -> None:
    """Where a split does not go by time, training would see held-out rows among the earlier."""
    if edges.time is None:
        return
    until = edges.time[split.train].max()
    early = np.concatenate([part[edges.time[part] < until] for part in split[1:]])
    if len(early):
        _hide(edges, early, spec)
        notes.append(f"{len(early):,} held-out rows precede a training one, and carry no messages")


def _hide_repeats(edges: Edges, rows: Rows, split: Split, timing: Timing, notes: list[str]) -> None:
    """A pair's rows are one edge, whose weight and features must not take in a held-out row's."""
    if timing.is_on:
        return
    pairs = rows.pairs
    if rows.relation[0] == rows.relation[2] and not timing.options.directed:
        pairs = np.sort(pairs, 1)
    keys = np.ascontiguousarray(pairs).view(np.int64)[:, 0]
    held_out = np.concatenate(split[1:])
    repeats = held_out[np.isin(keys[held_out], keys[split.train])]
    if len(repeats) and timing.options.subject == "links":
        notes.append(
            Caveat(f"{len(repeats):,} held-out rows repeat a training pair, and are left out")
        )
    if len(repeats) and (edges.columns or edges.weights is not None):
        _hide(edges, rows.kept[repeats], timing.spec)


def _hide(edges: Edges, rows: np.ndarray, spec: Spec) -> None:
    spec.hides_rows = True
    edges.is_hidden = np.zeros(len(edges), bool)
    edges.is_hidden[rows] = True


def _relation_with_rows(
    tables: dict[Relation, Edges], options: FileOptions, spec: Spec, is_timed: bool
) -> Relation | None:
    by_title = {"__".join(key): key for key in tables}
    if options.trained_on:
        return by_title.get(spec.rows_of or "") if options.subject == "edges" else None
    if options.subject == "edges":
        having = [key for key, edges in tables.items() if edges.labels]
    else:
        having = [key for key, edges in tables.items() if edges.has_split]
    if options.subject == "edges" and not having:
        table = next(iter(tables.values())).tables[0].table
        problem = "labels" if options.label is None else f"column '{options.label}'"
        raise UserError(
            f"{table.path} has no {problem} for task=edge. Name one with dataset.label. Its "
            f"columns are: {some(table.names, 30)}."
        )
    if not having and options.split not in (None, "random", "time"):
        raise UserError(f"No edge table has a column '{options.split}' (dataset.split). Name one.")
    if len(having) > 1:
        raise UserError(
            f"The tables of {some(['__'.join(key) for key in having])} each have a split or "
            "labels. Keep them only in the one to predict."
        )
    if is_timed and not having:
        having = [
            key for title, key in by_title.items() if options.relation in (None, title, key[1])
        ]
        if len(having) != 1:
            raise UserError(
                f"Which relation is predicted? Say task.relation= one of: {', '.join(by_title)}."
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
