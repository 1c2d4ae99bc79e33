"""The Open Graph Benchmark's folders of one graph, as text or as arrays."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from gnnscale.errors import UserError
from gnnscale.readers import splits
from gnnscale.readers.arrays import read_arrays
from gnnscale.readers.options import ReadOptions
from gnnscale.readers.reading import Npz, reading
from gnnscale.store.source import EdgeChunk, RawGraph
from gnnscale.store.spool import Spool

PARTS = ("train", "valid", "test")


def is_ogb(folder: Path) -> bool:
    return any((folder / "raw" / name).exists() for name in ("edge.csv.gz", "data.npz"))


def ogb_files(split: str) -> list[str]:
    raw = [f"raw/{name}.csv.gz" for name in ("edge", "node-feat", "node-label")]
    return raw + [f"split/{split}/{name}.csv.gz" for name in PARTS]


def read_ogb(folder: Path, options: ReadOptions) -> RawGraph:
    raw = folder / "raw"
    notes: list[str] = []
    edges = None
    if (raw / "data.npz").exists():
        packs = [Npz(path) for path in (raw / "data.npz", raw / "node-label.npz") if path.exists()]
        arrays = {name: pack[name] for pack in packs for name in pack if name != "num_edges_list"}
    else:
        edges = (EdgeChunk(c[:, 0], c[:, -1]) for c in _chunks(raw / "edge.csv.gz", np.int64))
        files = {"node-feat": np.float32, "node-label": np.float64, "num-node-list": np.int64}
        arrays = {
            name.replace("-", "_").replace("num_node", "num_nodes"): _matrix(path, dtype)
            for name, dtype in files.items()
            if (path := raw / f"{name}.csv.gz").exists()
        }
        if (raw / "edge-feat.csv.gz").exists():
            notes.append("edge-feat.csv.gz is not read: an edge carries at most a weight")
    counts = arrays.pop("num_nodes_list", None)
    if counts is not None:
        if counts.size != 1:
            raise UserError(f"{folder} holds {counts.size:,} graphs. Give the nodes of one.")
        arrays["num_nodes"] = counts
    names = sorted(place.name for place in folder.glob("split/*/"))
    if names and options.split != "random" and not options.trained_on:
        chosen = folder / "split" / names[splits.choose(str(folder), names, options.split, notes)]
        arrays |= {f"{part}_idx": _matrix(chosen / f"{part}.csv.gz", np.int64) for part in PARTS}
        options = replace(options, split=None)
    graph = read_arrays(str(folder), arrays, options, edges)
    return replace(graph, notes=[*notes, *graph.notes])


def _matrix(path: Path, dtype: type) -> np.ndarray:
    spool = Spool(dtype)
    width = 1
    for chunk in _chunks(path, dtype):
        spool.append(chunk)
        width = chunk.shape[1]
    return spool.array().reshape(-1, width)


def _chunks(path: Path, dtype: type) -> Iterator[np.ndarray]:
    """A table of numbers with no header. Among floats, an empty cell or line is NaN."""
    import pyarrow
    import pyarrow.csv

    has_gaps = np.issubdtype(dtype, np.floating)
    options = pyarrow.csv.ReadOptions(
        autogenerate_column_names=True, block_size=2**22, use_threads=False
    )
    parsing = pyarrow.csv.ParseOptions(ignore_empty_lines=not has_gaps)
    with reading(path, "a CSV of numbers"):
        names = pyarrow.csv.open_csv(path, options, parsing).schema.names
        types = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pyarrow.from_numpy_dtype(dtype)),
            null_values=[""] if has_gaps else [],
        )
        for batch in pyarrow.csv.open_csv(path, options, parsing, types):
            yield batch.to_tensor(null_to_nan=has_gaps).to_numpy()
