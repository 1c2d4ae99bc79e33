"""A graph given as named arrays, under the names that graph libraries commonly use."""

from collections.abc import Iterable, Iterator
from typing import Protocol

import numpy as np

from gnnscale.errors import UserError
from gnnscale.readers.reading import dense_chunks, sparse_edges
from gnnscale.store.labels import Labels, Split
from gnnscale.store.source import EdgeChunk, RawGraph, edge_chunks, row_chunks

FEATURES = ("x", "features", "feature", "feat", "node_features", "node_feat", "attr_matrix")
LABELS = ("y", "labels", "label", "node_labels", "target")
EDGES = ("edge_index", "edges")
PARTS = {"train": ["train"], "val": ["val", "valid"], "test": ["test"]}


class Arrays(Protocol):
    def __contains__(self, name: str, /) -> bool: ...
    def __getitem__(self, name: str, /) -> np.ndarray: ...


def first_of(arrays: Arrays, names: Iterable[str]) -> np.ndarray | None:
    return next((arrays[name] for name in names if name in arrays), None)


def read_arrays(origin: str, arrays: Arrays, task: str, with_labels: bool = True) -> RawGraph:
    edges = read_edges(origin, arrays)
    nodes, _, features = read_features(origin, arrays)
    labels = read_labels(origin, arrays, task) if with_labels else None
    if not nodes:
        counted = first_of(arrays, LABELS)
        if counted is None and "num_nodes" not in arrays:
            raise UserError(
                f"{origin} has neither features ('x'), labels ('y') nor 'num_nodes' to count its "
                "nodes by. Add one."
            )
        nodes = int(arrays["num_nodes"]) if counted is None else len(counted)
    return RawGraph(
        origin,
        nodes,
        edges,
        features,
        labels,
        read_split(origin, arrays, nodes) if labels else None,
    )


def read_edges(origin: str, arrays: Arrays) -> Iterator[EdgeChunk]:
    if "adj_indptr" in arrays:
        return sparse_edges(origin, arrays, "adj_")
    edges = first_of(arrays, EDGES)
    weights = first_of(arrays, ["edge_weight"])
    if edges is None:
        raise UserError(f"{origin} has no edges. Add 'edge_index', of shape (2, edges).")
    if edges.ndim != 2 or 2 not in edges.shape:
        raise UserError(
            f"{origin}: the edges have shape {edges.shape}, but need 2 rows or 2 columns."
        )
    sources, destinations = _whole(origin, "the edges", edges if len(edges) == 2 else edges.T)
    if weights is not None and weights.shape != sources.shape:
        raise UserError(
            f"{origin}: edge_weight has shape {weights.shape}, but there are {len(sources):,} "
            "edges. Give one for each."
        )
    return edge_chunks(sources, destinations, weights)


def read_features(origin: str, arrays: Arrays) -> tuple[int, int, Iterable[np.ndarray]]:
    """Rows, columns and chunks."""
    if "attr_indptr" in arrays:
        return dense_chunks(origin, arrays, "attr_")
    x = first_of(arrays, FEATURES)
    if x is None:
        return 0, 0, ()
    if x.ndim not in (1, 2) or not len(x):
        raise UserError(
            f"{origin}: the features have shape {x.shape}, but need a row for each node."
        )
    x = x.reshape(len(x), -1) if x.ndim == 1 else x
    return len(x), x.shape[1], row_chunks(x)


def read_labels(origin: str, arrays: Arrays, task: str) -> Labels | None:
    y = first_of(arrays, LABELS)
    names = arrays["class_names"].astype(str).tolist() if "class_names" in arrays else None
    return None if y is None else Labels.of_array(origin, y, task, names)


def read_split(origin: str, arrays: Arrays, nodes: int) -> Split | None:
    """From lists of nodes or from masks. Of several masks for a part, the first."""
    found = {}
    for part, words in PARTS.items():
        mask = first_of(arrays, [f"{word}_{end}" for word in words for end in ("mask", "masks")])
        listed = first_of(
            arrays,
            [name for word in words for name in (f"{word}_idx", f"idx_{word}", f"{word}_index")],
        )
        if listed is not None and listed.dtype != bool:
            found[part] = _whole(origin, f"the {part} nodes", listed).ravel()
        elif (mask := listed if mask is None else mask) is not None:
            if nodes not in mask.shape:
                raise UserError(
                    f"{origin}: the {part} mask has shape {mask.shape}, but there are {nodes:,} "
                    "nodes."
                )
            found[part] = np.flatnonzero(
                (mask if len(mask) == nodes else mask.T).reshape(nodes, -1)[:, 0]
            )
    return complete_split(origin, found) if found else None


def complete_split(origin: str, found: dict[str, np.ndarray]) -> Split:
    """Where there is no validation part, a fifth of the training nodes become it."""
    for part in ("train", "test"):
        if part not in found:
            raise UserError(
                f"{origin}: the split has no {part} part. Add one, or remove the split to have "
                "one drawn."
            )
    if "val" in found:
        return Split(**found)
    shuffled = np.random.default_rng(0).permutation(found["train"])
    val, train = np.split(shuffled, [-(-len(shuffled) // 5)])
    return Split(train, val, found["test"])


def _whole(origin: str, what: str, array: np.ndarray) -> np.ndarray:
    if array.dtype.kind in "iu":
        return array
    if array.dtype.kind != "f" or not (np.isfinite(array).all() and (array == array.round()).all()):
        raise UserError(
            f"{origin}: {what} must be whole numbers, the nodes' rows. Save them as integers."
        )
    return array.astype(np.int64)
