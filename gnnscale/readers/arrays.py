"""A graph given as named arrays, under the names that graph libraries commonly use."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from gnnscale.errors import Caveat, UserError
from gnnscale.readers import splits
from gnnscale.readers.codes import Coded
from gnnscale.readers.labels import as_trained, labels_of_array, usable
from gnnscale.readers.matrix import Matrix
from gnnscale.readers.names import position, some
from gnnscale.readers.options import ReadOptions
from gnnscale.readers.reading import sparse_edges, sparse_features, whole_numbers
from gnnscale.readers.spec import Spec
from gnnscale.readers.typed import NodePart
from gnnscale.store.labels import Labels, Split
from gnnscale.store.source import (
    EdgeChunk,
    Encoded,
    RawGraph,
    edge_chunks,
    row_chunks,
    with_features,
)

FEATURES = ["x", "features", "feature", "feat", "node_features", "node_feat", "attr_matrix"]
FEATURES += ["attributes", "feats", "fea"]
LABELS = ("y", "labels", "label", "node_labels", "node_label", "target", "group", "gnd")
GRAPH_LABELS = ("graph_labels", "graph_label")
EDGES = ("edge_index", "edges")
ADJACENCY = ("adj", "adj_matrix", "adjacency", "network", "net", "a")
WEIGHTS = ("edge_weight", "edge_weights", "edge_attr")
EDGE_FEATURES = ("edge_attr", "edge_feat", "edge_features")
MOST_LEARNED = 2**20  # edges, that an encoding is learned from
MOST_CHECKED_CELLS = 2**24  # of sparse features, which are checked and scaled in full
_CSR = ("indptr", "indices", "data", "shape")


class Arrays:
    """Those of one graph, node type or relation. It remembers which were asked for."""

    def __init__(
        self, origin: str, arrays: Mapping[str, np.ndarray], options: ReadOptions, spec: Spec
    ) -> None:
        self.origin = origin
        self.arrays = arrays
        self.options = options
        self.spec = spec
        ignored = {*spec.unused, *map(str, options.ignore)}
        self.names = [name for name in arrays if name not in ignored]
        self.used: set[str] = set()
        self.notes: list[str] = []

    def name_of(self, *wanted: object) -> str | None:
        at = position(self.names, *wanted)
        return None if at is None else self.names[at]

    def get(self, *wanted: object) -> np.ndarray | None:
        name = self.name_of(*wanted)
        if name is None:
            return None
        self.used.add(name)
        return self.arrays[name]

    def require(self, name: object, key: str) -> np.ndarray:
        array = self.get(name)
        if array is None:
            raise UserError(
                f"{self.origin} has no array '{name}' ({key}). It has: {some(self.names, 30)}."
            )
        return array

    def sparse(self, *stems: str) -> dict[str, np.ndarray] | None:
        """A CSR matrix, whose parts are spelled `adj_data` or `adj_matrix.data`."""
        for prefix in (stem + mark for stem in stems for mark in "_."):
            if self.name_of(f"{prefix}indptr"):
                parts = {part: self.get(prefix + part) for part in _CSR}
                self.require(f"{prefix}indices", "a part of a CSR matrix")
                return {part: array for part, array in parts.items() if array is not None}
        return None

    def described(self) -> list[str]:
        unused = [name for name in self.arrays if name not in self.used and name != "num_nodes"]
        if not unused or self.options.trained_on:
            return self.notes
        return [*self.notes, Caveat(f"arrays that have no role, and are not read: {some(unused)}")]


def read_arrays(
    origin: str,
    content: Mapping[str, np.ndarray],
    options: ReadOptions,
    edges: Iterable[EdgeChunk] | None = None,
) -> RawGraph:
    """`edges` are given where they are not among the arrays."""
    spec = Spec.of(options)
    arrays = Arrays(origin, content, options, spec)
    nodes = count_nodes(arrays)
    chunks = read_edges(arrays) if edges is None else edges
    chunks = with_features(chunks, read_edge_features(arrays, "edge"))
    labels, split = read_targets(arrays, nodes, options.label)
    features = read_features(arrays, "node", nodes, labels, split).features
    ids = arrays.get("node_names", "node_ids")
    ids = ids.astype(str) if ids is not None and ids.shape == (nodes,) else None
    raw = RawGraph(origin, nodes, chunks, features, labels, split, options.directed, ids=ids)
    return replace(raw, notes=arrays.described(), spec=spec.to_json())


def count_nodes(arrays: Arrays) -> int:
    if sparse := arrays.sparse("attr", *FEATURES) or arrays.sparse(*ADJACENCY):
        return len(sparse["indptr"]) - 1
    if name := arrays.name_of(*FEATURES):
        return len(np.atleast_1d(arrays.arrays[name]))
    if (count := arrays.get("num_nodes")) is not None and count.size == 1:
        return int(count.item())
    if name := arrays.name_of(*LABELS, *ADJACENCY):
        return len(np.atleast_1d(arrays.arrays[name]))
    raise UserError(
        f"{arrays.origin} has neither features ('x'), labels ('y') nor 'num_nodes' to count its "
        "nodes by. Add one."
    )


def read_edges(arrays: Arrays) -> Iterator[EdgeChunk]:
    origin = arrays.origin
    is_weighted = arrays.options.weight is not False
    if not arrays.name_of(*EDGES) or arrays.name_of("adj_indptr"):
        if sparse := arrays.sparse(*ADJACENCY):
            return sparse_edges(origin, sparse, is_weighted)
        matrix = arrays.get(*ADJACENCY)
        if matrix is None or matrix.shape != (len(np.atleast_1d(matrix)),) * 2:
            raise UserError(f"{origin} has no edges. Add 'edge_index', of shape (2, edges).")
        sources, destinations = matrix.nonzero()
        weights = matrix[sources, destinations]
        is_weighted = is_weighted and (weights != 1).any()
        return edge_chunks(sources, destinations, weights if is_weighted else None)
    edges = arrays.require(arrays.name_of(*EDGES), "the edges")
    if edges.ndim != 2 or 2 not in edges.shape:
        raise UserError(
            f"{origin}: the edges have shape {edges.shape}, but need 2 rows or 2 columns."
        )
    ends = whole_numbers(origin, "the edges", edges if len(edges) == 2 else edges.T)
    return edge_chunks(ends[0], ends[1], _weights(arrays, ends.shape[1]) if is_weighted else None)


def _weights(arrays: Arrays, edges: int) -> np.ndarray | None:
    wish = arrays.options.weight
    is_named = wish is not None and wish is not True
    name = wish if is_named else arrays.name_of(*WEIGHTS)
    if name is None:
        return None
    weights = arrays.require(name, "dataset.weight")
    fits = weights.shape in ((edges,), (edges, 1)) and weights.dtype.kind in "biuf"
    is_feature = arrays.options.edge_features or arrays.options.subject == "graphs"
    if name == "edge_attr" and not is_named and (is_feature or not (fits and (weights >= 0).all())):
        arrays.used.remove(name)
        return None
    if not fits:
        raise UserError(
            f"{arrays.origin}: {name} has shape {weights.shape}, but there are {edges:,} edges. "
            "Give one for each."
        )
    if name == "edge_attr":
        arrays.notes.append(
            "edge_attr is the edges' weight; dataset.edge_features=true makes it a feature"
        )
    return weights.reshape(-1)


def read_edge_features(arrays: Arrays, relation: str) -> Encoded | None:
    """After the edges, whose weights may have taken the array."""
    options = arrays.options
    wish = options.edge_features
    if wish is False or (options.saved and relation not in arrays.spec.codes):
        return None
    if isinstance(wish, list) and wish:
        named = [arrays.require(name, "dataset.edge_features") for name in wish]
    else:
        name = arrays.name_of(*EDGE_FEATURES)
        named = [arrays.require(name, "")] if name and name not in arrays.used else []
    codes = arrays.get("edge_codes")
    if not named and codes is None:
        return None
    ends = arrays.get(*EDGES)
    counts = arrays.get("num_edges_list")
    count = ends.size // 2 if ends is not None else -1 if counts is None else int(counts.sum())
    for each in named if codes is None else [*named, codes]:
        if each.shape[:1] != (count,) or each.dtype.kind not in "biuf":
            raise UserError(
                f"{arrays.origin}: the edge features are {each.dtype} of shape {each.shape}, but "
                "need a row of numbers for each edge of edge_index. Correct them, or say "
                "dataset.edge_features=false."
            )
    if not count or not all(each.size for each in named):
        return None
    values = np.column_stack(named) if len(named) > 1 else next(iter(named), None)
    coded = Coded(f"{arrays.origin}'s edge features", values, codes)
    if not options.saved:
        arrays.spec.codes[relation] = coded.learn(np.arange(0, count, count // MOST_LEARNED + 1))
    coded.use(arrays.spec.codes[relation])
    return Encoded(coded.width, lambda rows: coded.rows(rows).toarray())


def read_targets(arrays: Arrays, nodes: int, name: object) -> tuple[Labels | None, Split | None]:
    options = arrays.options
    name = arrays.name_of(*LABELS, *GRAPH_LABELS) if name is None else name
    if name is None or (options.trained_on and not arrays.name_of(name)):
        return None, None
    if trained := options.trained_on:
        return as_trained(
            lambda: _read_labels(arrays, _one_each(arrays, nodes, name)), trained, arrays.notes
        )
    y = _one_each(arrays, nodes, name)
    split = read_split(arrays, nodes)
    labels = _read_labels(arrays, y, split)
    return labels, splits.settled(arrays.origin, labels, split, options)


def _one_each(arrays: Arrays, nodes: int, name: object) -> np.ndarray:
    y = arrays.require(name, "dataset.label")
    noun = "graph" if arrays.options.subject == "graphs" else "node"
    if y.shape[:1] != (nodes,):
        raise UserError(
            f"{arrays.origin} has labels of shape {y.shape} for {nodes:,} {noun}s. Give one for "
            f"each {noun}, and -1 where it is unknown."
        )
    return y


def _read_labels(arrays: Arrays, y: np.ndarray, split: Split | None = None) -> Labels:
    classes = arrays.get("class_names")
    names = None if classes is None else classes.astype(str).tolist()
    return usable(labels_of_array(arrays.origin, y, split, arrays.options, names), arrays.spec)


def read_split(arrays: Arrays, nodes: int) -> Split | None:
    wish = arrays.options.split
    names = arrays.names
    if arrays.spec.split is not None:
        names = [name for name in names if name in arrays.spec.split]
    # A list of nodes comes last, so that it is the one read where there is a mask too.
    several = splits.numbered_parts(sorted(names, key=lambda name: "mask" not in name))
    by_word = arrays.require("split", "the split") if "split" in names and not several else None
    if wish == "random" or (wish is None and not several and by_word is None):
        arrays.notes.append(splits.drawn(arrays.options))
        return None
    if by_word is not None:
        words = np.char.lower(by_word.astype(str)).tolist()
        found = np.array([splits.PART_OF.get(str(word)) for word in words])
        given = {part: found == part for part in Split._fields if part in found}
    elif not several:
        raise UserError(f"{arrays.origin} holds no split for dataset.split={wish}. Remove the key.")
    else:
        number = 0
        if len(several) > 1:
            number = splits.choose(arrays.origin, list(several), wish, arrays.notes)
            wish = None
        chosen = list(several.values())[number]
        given = {part: arrays.require(name, "the split") for part, name in chosen.items()}
    parts = splits.parts_of_arrays(arrays.origin, given, nodes, wish, arrays.notes)
    return splits.complete(arrays.origin, parts)


def read_features(
    arrays: Arrays, kind: str, nodes: int, labels: Labels | None, split: Split | None
) -> NodePart:
    if sparse := arrays.sparse("attr", *FEATURES):
        part = NodePart(*sparse_features(arrays.origin, sparse))
        if not 0 < part.nodes * part.width <= MOST_CHECKED_CELLS:
            return part
        name, x = "x", np.vstack(list(part.features))
    elif name := arrays.name_of(*FEATURES) or "":
        x = arrays.require(name, "the features")
    else:
        return NodePart(nodes)
    if x.ndim not in (1, 2) or len(x) != nodes or x.dtype.kind not in "biuf":
        raise UserError(
            f"{arrays.origin}: the features are {x.dtype} of shape {x.shape}, but need a row of "
            f"numbers for each of the {nodes:,} nodes."
        )
    matrix = Matrix(arrays.origin, name, x[:, None] if x.ndim == 1 else x)
    scaling = matrix.settle(kind, labels, split, arrays.options, arrays.spec, arrays.notes)
    chunks = row_chunks(matrix.values)
    if scaling is None:
        return NodePart(nodes, matrix.values.shape[1], chunks)
    return NodePart(nodes, scaling.width, map(scaling.apply, chunks))
