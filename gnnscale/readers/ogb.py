"""The Open Graph Benchmark's folders of one graph or many, as text or as arrays."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from gnnscale.readers import splits
from gnnscale.readers.collections import read_one_or_many
from gnnscale.readers.numbers import chunks_of, read_numbers, whole_if_all
from gnnscale.readers.options import ReadOptions
from gnnscale.readers.reading import Npz
from gnnscale.store.source import EdgeChunk, RawGraph

PARTS = ("train", "valid", "test")
FILES = {
    "node-feat": ("node_feat", np.float32),
    "edge-feat": ("edge_feat", np.float32),
    "node-label": ("node_label", np.float64),
    "graph-label": ("graph_label", np.float64),
    "num-node-list": ("num_nodes_list", np.int64),
    "num-edge-list": ("num_edges_list", np.int64),
}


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
        paths = (raw / f"{name}.npz" for name in ("data", "node-label", "graph-label"))
        packs = [Npz(path) for path in paths if path.exists()]
        arrays = {name: pack[name] for pack in packs for name in pack}
    else:
        edges = (EdgeChunk(c[:, 0], c[:, -1]) for c in chunks_of(raw / "edge.csv.gz", np.int64))
        arrays = {
            name: read_numbers(path, dtype)
            for file, (name, dtype) in FILES.items()
            if (path := raw / f"{file}.csv.gz").exists()
        }
        for name in arrays.keys() & {"node_feat", "edge_feat"}:
            arrays[name] = (
                whole_if_all(arrays[name]) if options.subject == "graphs" else arrays[name]
            )
    names = sorted(place.name for place in folder.glob("split/*/"))
    if names and options.split != "random" and not options.trained_on:
        chosen = folder / "split" / names[splits.choose(str(folder), names, options.split, notes)]
        arrays |= {
            f"{part}_idx": read_numbers(chosen / f"{part}.csv.gz", np.int64) for part in PARTS
        }
        options = replace(options, split=None)
    graph = read_one_or_many(str(folder), arrays, options, edges)
    return replace(graph, notes=[*notes, *graph.notes])
