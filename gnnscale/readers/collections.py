"""Many graphs in one set of arrays."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from gnnscale.errors import UserError
from gnnscale.readers.arrays import (
    FEATURES,
    MOST_LEARNED,
    Arrays,
    read_arrays,
    read_edge_features,
    read_edges,
    read_features,
    read_targets,
)
from gnnscale.readers.codes import Coded
from gnnscale.readers.options import ReadOptions
from gnnscale.readers.reading import whole_numbers
from gnnscale.readers.spec import Spec
from gnnscale.store.source import EdgeChunk, RawGraph, Sets, SparseChunks, row_ranges, with_features

OWNERS = ("batch", "graph_indicator", "graph_id")
SIZES = "num_nodes_list"


def read_one_or_many(
    origin: str,
    content: Mapping[str, np.ndarray],
    options: ReadOptions,
    edges: Iterable[EdgeChunk] | None = None,
) -> RawGraph:
    """With `num_edges_list`, each graph numbers its own nodes from 0."""
    if options.subject == "graphs":
        return _read_collection(Arrays(origin, content, options, Spec.of(options)), edges)
    if SIZES in content:
        if content[SIZES].size != 1:
            raise several_graphs(origin, content[SIZES].size)
        content = {"num_nodes" if name == SIZES else name: content[name] for name in content}
    return read_arrays(origin, content, options, edges)


def several_graphs(origin: str, count: int) -> UserError:
    return UserError(f"{origin} holds {count:,} graphs. To label those, add task=graph.")


def _read_collection(arrays: Arrays, edges: Iterable[EdgeChunk] | None) -> RawGraph:
    options = arrays.options
    indptr, members, ids = _members(arrays)
    chunks = read_edges(arrays) if edges is None else edges
    if (counts := arrays.get("num_edges_list")) is not None:
        chunks = _renumbered(arrays.origin, chunks, indptr, counts.ravel())
    chunks = with_features(chunks, read_edge_features(arrays, "edge"))
    labels, split = read_targets(arrays, len(indptr) - 1, options.label)
    is_training = np.ones(len(indptr) - 1, bool)
    if split and not options.trained_on:
        is_training[:] = False
        is_training[split.train] = True
    training = members[is_training.repeat(np.diff(indptr))]
    training = np.sort(training[:: len(training) // (4 * MOST_LEARNED) + 1])
    features = _features(arrays, len(members), training)
    raw = RawGraph(arrays.origin, len(members), chunks, features, None, None, options.directed)
    sets = Sets(indptr, members, labels, split, ids, must_be_apart=True)
    return replace(raw, sets=sets, notes=arrays.described(), spec=arrays.spec.to_json())


def _members(arrays: Arrays) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Where each graph's nodes begin, those nodes, and the graphs' ids if they have any."""
    origin = arrays.origin
    offsets = arrays.get("ptr")
    sizes = arrays.get(SIZES) if offsets is None else np.diff(offsets.ravel())
    owners = arrays.get(*OWNERS)
    if sizes is None and owners is None:
        raise UserError(
            f"{origin} holds one graph. For task=graph, add the array 'batch', with each node's "
            "graph; or give tables, with dataset.members."
        )
    members = ids = None
    if sizes is None and owners is not None:
        owners = whole_numbers(origin, "the graphs' numbers", owners.ravel())
        first = int(owners.min(initial=1) > 0)
        if not len(owners) or owners.min() < 0 or owners.max() > len(owners):
            raise UserError(f"{origin}: the graphs must be numbered from 0 or 1, without gaps.")
        sizes = np.bincount(owners)[first:]
        members = owners.argsort(kind="stable").astype(np.int32)
        ids = np.arange(1, len(sizes) + 1).astype(str) if first else None
    sizes = whole_numbers(origin, "the graphs' sizes", np.ravel(sizes))  # type: ignore[arg-type]
    if not len(sizes) or sizes.min() < 1:
        number = 0 if not len(sizes) else sizes.argmin() + (ids is not None)
        raise UserError(f"{origin}: graph {number} has no nodes. Remove it, and its label.")
    indptr = np.r_[0, sizes.cumsum(dtype=np.int64)]
    return indptr, np.arange(indptr[-1], dtype=np.int32) if members is None else members, ids


def _renumbered(
    origin: str, chunks: Iterable[EdgeChunk], indptr: np.ndarray, counts: np.ndarray
) -> Iterator[EdgeChunk]:
    ends = counts.cumsum()
    mismatch = UserError(f"{origin}: the counts of edges do not fit the graphs. Export it again.")
    done = 0
    for chunk in chunks:
        if len(counts) != len(indptr) - 1 or done + len(chunk.sources) > ends[-1]:
            raise mismatch
        graphs = ends.searchsorted(np.arange(done, done + len(chunk.sources)), "right")
        done += len(graphs)
        starts = indptr[graphs]
        sizes = indptr[graphs + 1] - starts
        for end in chunk.sources, chunk.destinations:
            if (is_outside := (end < 0) | (end >= sizes)).any():
                at = is_outside.argmax()
                raise UserError(
                    f"{origin}: an edge of graph {graphs[at]} names node {end[at]}, but that "
                    f"graph's are numbered 0 to {sizes[at] - 1}. Correct the edge."
                )
        yield chunk._replace(
            sources=chunk.sources + starts, destinations=chunk.destinations + starts
        )
    if done != ends[-1]:
        raise mismatch


def _features(arrays: Arrays, nodes: int, training: np.ndarray) -> Iterable[np.ndarray]:
    spec = arrays.spec
    values = arrays.get(*FEATURES)
    codes = arrays.get("node_codes")
    if codes is None and (values is None or not values.size):
        return read_features(arrays, "node", nodes, None, None).features
    for each in values, codes:
        if each is not None and (each.shape[:1] != (nodes,) or each.dtype.kind not in "biuf"):
            raise UserError(
                f"{arrays.origin}: the features are {each.dtype} of shape {each.shape}, but need "
                f"a row of numbers for each of the {nodes:,} nodes."
            )
    coded = Coded(f"{arrays.origin}'s features", values, codes)
    if not arrays.options.saved:
        spec.codes["node"] = coded.learn(training)
    elif "node" not in spec.codes:
        raise UserError(
            f"The model was trained on no array of node features, but {arrays.origin} has one. "
            "Give the graphs in the form of the training."
        )
    encoding = spec.codes["node"]
    coded.use(encoding)
    if not any(encoding["codes"]):
        return (coded.rows(rows).toarray() for rows in row_ranges(nodes, coded.width))
    arrays.notes.append(f"{sum(map(bool, encoding['codes']))} columns of features are codes")
    width = len(coded.columns)
    return SparseChunks(
        coded.width, width / coded.width, lambda: map(coded.rows, row_ranges(nodes, width)), True
    )
