"""The prepared graph: written once from a source, then memory-mapped by every run."""

import io
import json
import math
import os
import shutil
import zlib
from contextlib import suppress
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path

import numpy as np
from torch import Tensor

from gnnscale.core.dataset import Dataset, Examples
from gnnscale.core.schema import Schema
from gnnscale.core.sparse import SparseRows
from gnnscale.errors import Caveat, UserError
from gnnscale.runtime.folders import graphs_folder
from gnnscale.store import edge_features, events, features, manifest, pruning, sets
from gnnscale.store.adjacency import MOST_ROWS, check_edges, read_adjacency, write_adjacency
from gnnscale.store.arrays import map_array, write_array, write_header
from gnnscale.store.cache import cached_folder, digest
from gnnscale.store.labels import Labels, Split
from gnnscale.store.source import ExampleRows, RawGraph, Source

FORMAT = 7
MOST_EXPANDED_CELLS = 2**28
_LABEL_FILES = [f"{name}.npy" for name in ("labels", *Split._fields, "examples")]
_LABEL_FILES += [*sets.FILES, "example_features.npy", edge_features.ROWS, edge_features.TABLE]
_LABEL_FILES += ["example_time.npy", events.EDGE_TIME, events.NODE_TIME]
_NOTHING = np.empty(0, np.int32)
_NO_LABELS = Labels("classes", _NOTHING, _NOTHING, [])
_NO_SPLIT = Split(_NOTHING, _NOTHING, _NOTHING)


def load(source: Source) -> Dataset:
    """The source's dataset, prepared first if it or its files have changed."""
    with suppress(FileNotFoundError):  # another run may prune a store just before it is leased
        return _load(source)
    return _load(source)


def _load(source: Source) -> Dataset:
    stamp = source.stamp()
    # Edges are read anew for prediction, since training may have left some out.
    lacks_rows = source.trained_on and source.trained_on.spec.get("hides_rows")
    if (saved := source.saved) and not lacks_rows:
        as_trained = _folder_of(replace(source, trained_on=None, resumed=None), stamp)
        if manifest.is_intact(as_trained):
            data = open_store(as_trained)
            if (data.schema.checksum, data.schema.spec) == (saved.checksum, saved.spec):
                return data

    def build(folder: Path) -> None:
        write_store(source.read(), folder, source)
        if source.stamp() != stamp:
            raise UserError("The dataset's files changed while they were being read. Run again.")

    folder = _folder_of(source, stamp)
    is_new = not folder.exists()
    data = open_store(cached_folder(folder, "Preparing the graph", build))
    if is_new:
        _supersede(folder, data.schema)
        pruning.prune(folder.parent)
    return data


def _folder_of(source: Source, stamp: object) -> Path:
    kind = type(source).__name__.lower()
    return graphs_folder() / f"{kind}-{digest((FORMAT, source))}-{digest(stamp)}"


def _supersede(store: Path, schema: Schema) -> None:
    """Remove the stores of the same source's earlier files, which nothing will ask for again.

    Where the files were only touched, what was derived from them still holds.
    """
    for earlier in store.parent.glob(f"{store.name.rpartition('-')[0]}-*"):
        if earlier == store:
            continue
        with suppress(OSError, ValueError, TypeError, KeyError):  # it may be damaged, or going
            if _read_schema(earlier) == schema:
                for part in earlier.glob("[!.]*/"):
                    shutil.copytree(part, store / part.name, copy_function=os.link)
        pruning.remove_if_unused(earlier)


def write_store(raw: RawGraph, folder: Path, source: Source) -> None:
    if not 0 < raw.nodes <= MOST_ROWS:
        raise UserError(f"{raw.origin} has {raw.nodes:,} nodes; a graph needs 1 to {MOST_ROWS:,}.")
    example_width = 0 if raw.rows is None else _write_rows(raw.rows, folder)
    if examples := raw.rows or raw.sets:
        labels = examples.labels or _NO_LABELS
        split = examples.split or _NO_SPLIT
        for name, array in {"labels": labels.values, **split._asdict()}.items():
            np.save(folder / f"{name}.npy", np.ascontiguousarray(array))
    else:
        labels, split = _write_labels(raw, folder, source)
    edge_writer = edge_features.EdgeFeatureWriter(raw.origin, folder)
    width = features.write_features(raw, folder, source.half)
    edges = check_edges(raw.origin, raw.edges, raw.nodes, raw.nodes)
    if raw.timeline:
        merged = events.write_events(folder, raw, edges, edge_writer)
    else:
        relations = len(raw.types.relations) if raw.types else 1
        both_ways = not raw.directed and not raw.types
        merged = write_adjacency(folder, edge_writer.noting(edges), raw.nodes, relations, both_ways)
    graph = read_adjacency(folder, not raw.directed, raw.types)
    is_collection = raw.sets is not None and sets.write_sets(folder, raw, raw.sets, graph)
    _write_ids(raw, folder)
    label_scale = None
    if source.trained_on:
        label_scale = source.trained_on.label_scale
    elif labels.kind == "regression":
        label_scale = _means_and_deviations(raw.origin, labels, split)
    structure = _checksum(folder, 0, "indptr.npy", "indices.npy", "weight.npy", "ids.arrow")
    schema = Schema(
        nodes=raw.nodes,
        features=width,
        classes=labels.classes,
        label_kind=labels.kind,
        label_scale=label_scale,
        symmetric=not raw.directed,
        weighted=(folder / "weight.npy").exists(),
        types=raw.types,
        spec=raw.spec,
        mean_degree=graph.edges / raw.nodes,
        notes=[*raw.notes, f"{merged}; {'directed' if raw.directed else 'undirected'}"],
        caveats=[note for note in raw.notes if isinstance(note, Caveat)],
        split_relation=None if raw.rows is None else raw.rows.relation,
        edge_features=edge_writer.width if raw.timeline else edge_writer.finish(graph),
        example_features=example_width,
        sets=0 if raw.sets is None else len(raw.sets.indptr) - 1,
        is_collection=is_collection,
        timeline=raw.timeline,
        inputs=[str(path.absolute()) for path in source.files()],
        structure_checksum=structure,
        checksum=_content_checksum(folder, structure, width, MOST_EXPANDED_CELLS),
    )
    (folder / "about.json").write_text(json.dumps(asdict(schema)))


def _means_and_deviations(origin: str, labels: Labels, split: Split) -> list[float]:
    columns = labels.values[split.train].reshape(len(split.train), -1).T
    known = [column[~np.isnan(column)] for column in columns]
    for name, column in zip(labels.classes, known, strict=True):
        if not len(column):
            raise UserError(f"{origin}: no training example has the label {name}. Leave it out.")
    return [*(column.mean() for column in known), *(column.std() for column in known)]


def _write_labels(raw: RawGraph, folder: Path, source: Source) -> tuple[Labels, Split]:
    nodes = raw.types.labelled_nodes if raw.types else range(raw.nodes)
    labels = raw.labels
    if labels is None:
        labels = _NO_LABELS
        split = _NO_SPLIT
    elif len(labels.values) != len(nodes):
        raise UserError(
            f"{raw.origin} has {len(labels.values):,} labels for {len(nodes):,} nodes. Give one "
            "for each node, and -1 where it is unknown."
        )
    elif source.trained_on and raw.split and not len(raw.split.train):
        split = raw.split
    else:
        split = labels.settle(raw.origin, raw.split, source.split_seed)
    padding = [(nodes.start, raw.nodes - nodes.stop), (0, 0)][: labels.values.ndim]
    values = np.pad(labels.values, padding) if raw.types else labels.values
    np.save(folder / "labels.npy", np.ascontiguousarray(values))
    for name, part in split._asdict().items():
        np.save(folder / f"{name}.npy", part + nodes.start)
    return labels, split


def _write_rows(rows: ExampleRows, folder: Path) -> int:
    """Return the width of their own features."""
    np.save(folder / "examples.npy", np.ascontiguousarray(rows.nodes))
    if rows.time is not None:
        np.save(folder / "example_time.npy", rows.time)
    chunks = iter(rows.features)
    first = next(chunks, None)
    if first is None:
        return 0
    write_array(folder / "example_features.npy", chain([first], chunks), np.float32, first.shape[1])
    return int(first.shape[1])


def _write_ids(raw: RawGraph, folder: Path) -> None:
    kinds: dict[int | str | None, object] = {None: raw.ids, "sets": raw.sets and raw.sets.ids}
    for kind, ids in [*kinds.items(), *raw.other_ids.items()]:
        if ids is not None:
            from gnnscale.store.ids import write_ids  # it loads Arrow

            write_ids(folder, ids, kind)


def _checksum(folder: Path, checksum: int, *names: str) -> int:
    for path in (folder / name for name in names if (folder / name).exists()):
        with path.open("rb") as file:
            while block := file.read(2**22):
                checksum = zlib.crc32(block, checksum)
    return checksum


def _content_checksum(folder: Path, structure: int, width: int, most_cells: float) -> int:
    """Sparse features count as the dense file would, unless that is larger than `most_cells`."""
    table = features.read_features(folder, width)
    if not isinstance(table, SparseRows) or len(table) * width > most_cells:
        return _checksum(folder, structure, features.DENSE, *features.SPARSE, *_LABEL_FILES)
    header = io.BytesIO()
    write_header(header, np.float32, table.shape)
    checksum = zlib.crc32(header.getvalue(), structure)
    for chunk in features.dense_chunks(table):
        checksum = zlib.crc32(chunk.numpy().data, checksum)
    return _checksum(folder, checksum, *_LABEL_FILES)


def dense_checksum(stored: Dataset) -> int:
    """What a run of format 1 saved, whose features were dense at any size."""
    schema = stored.schema
    if stored.store is None or not isinstance(stored.features, SparseRows):
        return schema.checksum
    return _content_checksum(stored.store, schema.structure_checksum, schema.features, math.inf)


def _read_schema(folder: Path) -> Schema:
    return Schema.from_json(json.loads((folder / "about.json").read_text()))


def open_store(folder: Path) -> Dataset:
    lease = pruning.lease(folder)
    schema = _read_schema(folder)
    labels = map_array(folder / "labels.npy")
    parts = (map_array(folder / f"{name}.npy") for name in Split._fields)
    listed = _listed(folder, schema)

    def examples(rows: Tensor) -> Examples:
        if listed is None:
            return Examples(rows, labels.index_select(0, rows))
        return replace(listed[rows], labels=labels[rows] if schema.classes else None)

    train, val, test = map(examples, parts)
    graph = read_adjacency(folder, schema.symmetric, schema.types)
    if schema.timeline:
        graph = replace(graph, symmetric=False, clock=events.read_clock(folder, schema.timeline))
    return Dataset(
        graph,
        features.read_features(folder, schema.features),
        train,
        val,
        test,
        schema,
        folder,
        folder,
        lease,
        listed,
        edge_features=edge_features.read_edge_features(folder),
    )


def _listed(folder: Path, schema: Schema) -> Examples | None:
    if schema.sets:
        return sets.read_sets(folder)
    if not (folder / "examples.npy").exists():
        return None
    own = map_array(folder / "example_features.npy") if schema.example_features else None
    time = map_array(folder / "example_time.npy") if schema.timeline else None
    return Examples(map_array(folder / "examples.npy"), features=own, time=time)
