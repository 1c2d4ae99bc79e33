"""The prepared graph: written once from a source, then memory-mapped by every run.

`about.json` holds what is not an array: `format`, `symmetric`, `weighted`, `types`, `task`,
`classes`, `label_scale`, `subjects` (the range of nodes that can be predicted), `encoding`,
`notes`, and checksums of the `structure` and of the whole `content`.
"""

import hashlib
import json
import zlib
from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from gnnscale.cache import cached_folder, map_array, write_array
from gnnscale.data.adjacency import MOST_ROWS, check_edges, read_adjacency, write_adjacency
from gnnscale.data.labels import Labels, Split
from gnnscale.data.source import MOST_FEATURES, RawGraph, Source
from gnnscale.errors import UserError
from gnnscale.folders import cache_folder
from gnnscale.graph import Dataset, Relation, Types

FORMAT = 1


def load(source: Source) -> Dataset:
    """The source's dataset, prepared first if it or its files have changed."""
    stamp = source.stamp()

    def folder_name(source: Source) -> str:
        digest = hashlib.sha256(repr((FORMAT, source, stamp)).encode()).hexdigest()
        return f"{type(source).__name__.lower()}-{digest[:16]}"

    def build(folder: Path) -> None:
        write_store(source.read(), folder, source)
        if source.stamp() != stamp:
            raise UserError("The dataset's files changed while they were being read. Run again.")

    graphs = cache_folder() / "graphs"
    as_trained = graphs / folder_name(replace(source, trained_on=None))
    if (
        source.trained_on
        and as_trained.exists()
        and (data := open_store(as_trained)).about == source.trained_on
    ):
        return data
    return open_store(
        cached_folder(graphs, folder_name(source), "Preparing the graph (once)", build)
    )


def write_store(raw: RawGraph, folder: Path, source: Source) -> None:
    if not 0 < raw.nodes <= MOST_ROWS:
        raise UserError(f"{raw.origin} has {raw.nodes:,} nodes; a graph needs 1 to {MOST_ROWS:,}.")
    types = raw.types
    subjects = types.starts[types.labelled : types.labelled + 2] if types else [0, raw.nodes]
    about: dict[str, Any] = {
        "format": FORMAT,
        "symmetric": not raw.directed,
        "types": types and asdict(types),
        "subjects": subjects,
    }
    about |= _write_labels(raw, folder, source, *subjects)
    chunks = _checked_features(raw, np.float16 if source.half else np.float32)
    first = next(chunks, np.empty((raw.nodes, 0), np.float32))
    write_array(folder / "features.npy", chain([first], chunks), first.dtype, first.shape[1])
    edges = check_edges(raw.origin, raw.edges, raw.nodes, raw.nodes)
    note = write_adjacency(
        folder,
        edges,
        raw.nodes,
        len(types.relations) if types else 1,
        not raw.directed and not types,
    )
    if raw.ids is not None:
        from gnnscale.data.ids import write_ids

        write_ids(folder, raw.ids)
    about["weighted"] = (folder / "weight.npy").exists()
    about["structure"] = _checksum(
        folder, 0, "indptr.npy", "indices.npy", "weight.npy", "ids.arrow"
    )
    about["content"] = _checksum(
        folder,
        about["structure"],
        "features.npy",
        "labels.npy",
        *(f"{part}.npy" for part in Split._fields),
    )
    notes = [*raw.notes, f"{note}; {'directed' if raw.directed else 'undirected'}"]
    (folder / "about.json").write_text(
        json.dumps(about | {"encoding": raw.encoding, "notes": notes})
    )


def _write_labels(
    raw: RawGraph, folder: Path, source: Source, first: int, last: int
) -> dict[str, Any]:
    """The labels are those of the nodes from `first` up to `last`."""
    labels, nothing = raw.labels, np.empty(0, np.int32)
    if labels is None:
        labels, split = Labels("classes", nothing, nothing, []), Split(nothing, nothing, nothing)
    elif len(labels.values) != last - first:
        raise UserError(
            f"{raw.origin} has {len(labels.values):,} labels for {last - first:,} nodes. Give one "
            "for each node, and -1 where it is unknown."
        )
    else:
        split = labels.settle(raw.origin, raw.split, source.split_seed)
    padding = [(first, raw.nodes - last), (0, 0)][: labels.values.ndim]
    np.save(folder / "labels.npy", np.pad(labels.values, padding) if raw.types else labels.values)
    for name, nodes in split._asdict().items():
        np.save(folder / f"{name}.npy", nodes + first)
    about: dict[str, Any] = {"task": labels.task, "classes": labels.classes}
    if labels.task == "regression":
        about["label_scale"] = [labels.values[split.train].mean(), labels.values[split.train].std()]
    return about


def _checked_features(raw: RawGraph, dtype: type) -> Iterator[np.ndarray]:
    rows = 0
    for given in raw.features:
        if given.dtype.kind not in "biuf" or given.shape[1] > MOST_FEATURES:
            raise UserError(
                f"{raw.origin}: features must be numbers in at most {MOST_FEATURES:,} columns, "
                f"not {given.shape[1]:,} of {given.dtype}."
            )
        with np.errstate(over="ignore"):
            chunk: np.ndarray = given.astype(dtype, copy=False)
        if not np.isfinite(chunk).all():
            row, column = np.argwhere(~np.isfinite(chunk))[0]
            raise UserError(
                f"{raw.origin}: feature {column} of node {rows + row} is {given[row, column]}. "
                f"Replace it with a finite number that fits {8 * chunk.itemsize} bits."
            )
        rows += len(chunk)
        yield chunk
    if rows not in (0, raw.nodes):
        raise UserError(
            f"{raw.origin} has features for {rows:,} nodes, not {raw.nodes:,}. Give a row for each."
        )


def _checksum(folder: Path, checksum: int, *names: str) -> int:
    for path in (folder / name for name in names if (folder / name).exists()):
        with path.open("rb") as file:
            while block := file.read(2**22):
                checksum = zlib.crc32(block, checksum)
    return checksum


def types_of(about: dict[str, Any]) -> Types | None:
    types = about["types"]
    return types and Types(
        **types | {"relations": [Relation(*relation) for relation in types["relations"]]}
    )


def open_store(folder: Path) -> Dataset:
    about = json.loads((folder / "about.json").read_text())
    graph = read_adjacency(folder, about["symmetric"], types_of(about))
    features, labels, train, val, test = (
        map_array(folder / f"{name}.npy") for name in ("features", "labels", *Split._fields)
    )
    return Dataset(
        graph,
        features,
        labels,
        about["classes"],
        train,
        val,
        test,
        about["task"],
        folder,
        about,
        folder,
    )
