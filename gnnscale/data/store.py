"""The prepared graph: written once from a source, then memory-mapped by every run."""

import hashlib
import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
from torch import Tensor

from gnnscale.cache import build_once, map_array, write_array
from gnnscale.data.adjacency import write_adjacency
from gnnscale.data.labels import checked_split, draw_split, number_classes
from gnnscale.data.source import RawGraph, Source
from gnnscale.errors import UserError
from gnnscale.folders import cache_folder
from gnnscale.graph import Dataset, Graph

FORMAT = 1
MOST_NODES = 2**31 - 2


def load(source: Source, split_seed: int = 0) -> Dataset:
    """The source's dataset, prepared first if it or its files have changed."""
    stamp = _stamp(source, split_seed)

    def build(folder: Path) -> None:
        write_store(source.read(), folder, split_seed)
        if _stamp(source, split_seed) != stamp:
            raise UserError("The dataset's files changed while they were being read. Run again.")

    folder = cache_folder() / "graphs" / f"{type(source).__name__.lower()}-{stamp}"
    return open_store(build_once(folder, "Preparing the graph (once)", build))


def _stamp(source: Source, split_seed: int) -> str:
    """Any write to a file moves its change time, even if its size and dates are put back."""
    files = [
        (str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        for path in source.files()
        for status in [path.stat()]
    ]
    return hashlib.sha256(repr((FORMAT, source, split_seed, files)).encode()).hexdigest()[:16]


def write_store(raw: RawGraph, folder: Path, split_seed: int = 0) -> None:
    if not 0 < raw.nodes <= MOST_NODES:
        raise UserError(f"{raw.origin} has {raw.nodes:,} nodes; a graph needs 1 to {MOST_NODES:,}.")
    if len(raw.labels) != raw.nodes:
        raise UserError(
            f"{raw.origin} has {len(raw.labels):,} labels for {raw.nodes:,} nodes. Give one for each "
            "node, and -1 where it is unknown."
        )
    labels, classes = number_classes(raw)
    split = checked_split(raw, raw.split or draw_split(labels, split_seed), labels >= 0)
    for name, array in {"labels": labels, **split._asdict()}.items():
        np.save(folder / f"{name}.npy", array)
    chunks = _checked_features(raw)
    first = next(chunks)
    write_array(folder / "features.npy", chain([first], chunks), np.float32, first.shape[1])
    notes = write_adjacency(raw, folder)
    about = {
        "format": FORMAT,
        "directed": raw.directed,
        "classes": classes,
        "notes": raw.notes + notes,
    }
    (folder / "about.json").write_text(json.dumps(about))


def _checked_features(raw: RawGraph) -> Iterator[np.ndarray]:
    rows = 0
    for given in raw.features:
        with np.errstate(over="ignore"):
            chunk = given.astype(np.float32, copy=False)
        if not np.isfinite(chunk).all():
            row, column = np.argwhere(~np.isfinite(chunk))[0]
            raise UserError(
                f"{raw.origin}: feature {column} of node {rows + row} is {given[row, column]}. "
                "Replace it with a finite number that fits 32 bits."
            )
        rows += len(chunk)
        yield chunk
    if rows != raw.nodes:
        raise UserError(
            f"{raw.origin} has features for {rows:,} nodes, not {raw.nodes:,}. Give a row for each."
        )


def open_store(folder: Path) -> Dataset:
    def array(name: str) -> Tensor:
        return map_array(folder / f"{name}.npy")

    about = json.loads((folder / "about.json").read_text())
    weight = array("weight") if (folder / "weight.npy").exists() else None
    graph = Graph(array("indptr"), array("indices"), not about["directed"], weight)
    split = map(array, ("train", "val", "test"))
    return Dataset(
        graph,
        array("features"),
        array("labels"),
        about["classes"],
        *split,
        folder=folder,
        notes=about["notes"],
    )
