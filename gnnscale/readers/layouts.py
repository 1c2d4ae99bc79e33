"""Readers of the folders that GraphSAINT, DGL and MAGNN publish their graphs in."""

from pathlib import Path

import numpy as np

from gnnscale.readers.arrays import read_arrays
from gnnscale.readers.options import ReadOptions
from gnnscale.readers.reading import (
    Npz,
    read_json,
    read_npy,
    reading,
    sparse_edges,
    sparse_features,
)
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


def read_saint(folder: Path, options: ReadOptions) -> RawGraph:
    adjacency, features, classes, roles = (folder / name for name in SAINT_FILES)
    arrays = {"x": read_npy(features)}
    by_node = read_json(classes)
    role = read_json(roles)
    with reading(classes, "a map from each node to its class"):
        arrays["y"] = np.array([by_node.get(str(node), -1) for node in range(len(arrays["x"]))])
    with reading(roles, "lists of nodes named tr, va and te"):
        for part, name in zip(Split._fields, ("tr", "va", "te"), strict=True):
            arrays[f"{part}_idx"] = np.array(role[name], np.int64)
    return read_arrays(str(folder), arrays, options, sparse_edges(str(adjacency), Npz(adjacency)))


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
    parts = {name: NodePart(*sparse_features(str(path), Npz(path))) for name, path in named}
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
    nodes = Split(*(Npz(split)[f"{part}_idx"] for part in Split._fields))
    return typed_graph(origin, parts, links, "movie", y, nodes, False)
