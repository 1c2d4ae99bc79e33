"""Readers of the folders that OGB, GraphSAINT, DGL and MAGNN publish their graphs in."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gnnscale.readers.arrays import read_split
from gnnscale.readers.reading import Npz, dense_chunks, read_json, read_npy, reading, sparse_edges
from gnnscale.readers.typed import EdgePart, NodePart, typed_graph
from gnnscale.store.labels import Labels, Split
from gnnscale.store.source import EdgeChunk, RawGraph, row_chunks

SAINT_FILES = ["adj_full.npz", "feats.npy", "class_map.json", "role.json"]
IMDB_FILES = [
    "adjM.npz",
    "labels.npy",
    "train_val_test_idx.npz",
    *(f"features_{i}.npz" for i in range(3)),
]
REDDIT_FILES = ["reddit_data.npz", "reddit_graph.npz"]


def ogb_files(split: str) -> list[str]:
    raw = [f"raw/{name}.csv.gz" for name in ("edge", "node-feat", "node-label")]
    return raw + [f"split/{split}/{name}.csv.gz" for name in ("train", "valid", "test")]


def read_ogb(folder: Path, split: str, task: str = "auto") -> RawGraph:
    edges, features, labels, *parts = (folder / name for name in ogb_files(split))
    y = np.concatenate(list(_csv_chunks(labels, np.float64)))
    nodes = Split(*(np.concatenate(list(_csv_chunks(part, np.int64)))[:, 0] for part in parts))
    chunks = (EdgeChunk(chunk[:, 0], chunk[:, -1]) for chunk in _csv_chunks(edges, np.int64))
    return RawGraph(
        str(folder),
        len(y),
        chunks,
        _csv_chunks(features, np.float32),
        Labels.of_array(str(labels), y, task),
        nodes,
    )


def _csv_chunks(path: Path, dtype: type) -> Iterator[np.ndarray]:
    """A table of numbers with no header."""
    import pyarrow
    import pyarrow.csv

    options = pyarrow.csv.ReadOptions(
        autogenerate_column_names=True, block_size=2**22, use_threads=False
    )
    with reading(path, "a CSV of numbers"):
        names = pyarrow.csv.open_csv(path, options).schema.names
        types = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pyarrow.from_numpy_dtype(dtype)), null_values=[]
        )
        for batch in pyarrow.csv.open_csv(path, options, convert_options=types):
            yield batch.to_tensor().to_numpy()


def read_saint(folder: Path, task: str = "auto") -> RawGraph:
    adjacency, features, classes, roles = (folder / name for name in SAINT_FILES)
    x = read_npy(features)
    by_node = read_json(classes)
    role = read_json(roles)
    with reading(classes, "a map from each node to its class"):
        labels = np.array([by_node.get(str(node), -1) for node in range(len(x))])
    with reading(roles, "lists of nodes named tr, va and te"):
        split = Split(*(np.array(role[name], np.int64) for name in ("tr", "va", "te")))
    return RawGraph(
        str(folder),
        len(x),
        sparse_edges(str(adjacency), Npz(adjacency)),
        row_chunks(x),
        Labels.of_array(str(classes), labels, task),
        split,
    )


def read_reddit(folder: Path) -> RawGraph:
    arrays, adjacency = (Npz(folder / name) for name in REDDIT_FILES)
    x = arrays["feature"]
    roles = arrays["node_types"]
    split = Split(*(np.flatnonzero(roles == role) for role in (1, 2, 3)))
    return RawGraph(
        str(folder),
        len(x),
        sparse_edges(str(folder), adjacency),
        row_chunks(x),
        Labels.of_array(str(folder), arrays["label"]),
        split,
    )


def read_imdb(folder: Path) -> RawGraph:
    """One matrix holds the edges among movies, directors and actors, numbered in that order."""
    origin = str(folder)
    (adjacency, labels, split, *features) = (folder / name for name in IMDB_FILES)
    named = zip(("movie", "director", "actor"), features, strict=True)
    parts = {name: NodePart(*dense_chunks(str(path), Npz(path))) for name, path in named}
    chunks = list(sparse_edges(str(adjacency), Npz(adjacency)))
    people, movies = (np.concatenate([chunk[end] for chunk in chunks]) for end in (0, 1))
    links = []
    first = parts["movie"].nodes
    for name, verb in (("director", "directs"), ("actor", "acts_in")):
        theirs = (people >= first) & (people < first + parts[name].nodes)
        links.append(
            EdgePart(name, verb, "movie", [EdgeChunk(people[theirs] - first, movies[theirs])])
        )
        first += parts[name].nodes
    y = Labels.of_array(str(labels), read_npy(labels))
    return typed_graph(
        origin, parts, links, "movie", y, read_split(origin, Npz(split), len(y.values)), False
    )
