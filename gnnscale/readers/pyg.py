"""PyG's `Data` and `HeteroData`."""

import pickle
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData, feature_store, graph_store, storage
from torch_geometric.data import data as plain

from gnnscale.errors import UserError, reworded
from gnnscale.readers.arrays import (
    Arrays,
    read_edge_features,
    read_edges,
    read_features,
    read_targets,
)
from gnnscale.readers.collections import read_one_or_many, several_graphs
from gnnscale.readers.options import ReadOptions
from gnnscale.readers.spec import Spec
from gnnscale.readers.typed import EdgePart, typed_graph
from gnnscale.store.source import RawGraph, with_features


def _dictionary(*_: object) -> dict[Any, Any]:
    """Stands in for the defaultdict in which PyG notes what it has found out about a graph."""
    return {}


_CONTAINERS: list[Any] = [
    (_dictionary, "collections.defaultdict"),
    storage.AttrType,
    Data,
    HeteroData,
    plain.DataEdgeAttr,
    plain.DataTensorAttr,
    graph_store.EdgeAttr,
    feature_store.TensorAttr,
    storage.BaseStorage,
    storage.GlobalStorage,
    storage.NodeStorage,
    storage.EdgeStorage,
]


@contextmanager
def _allowing_containers() -> Iterator[None]:
    """torch keeps one set of them, in which a real defaultdict would compete with its stand-in."""
    allowed = torch.serialization.get_safe_globals()
    others = [each for each in allowed if each is not defaultdict]
    torch.serialization.clear_safe_globals()
    try:
        torch.serialization.add_safe_globals([*others, *_CONTAINERS])
        yield
    finally:
        torch.serialization.clear_safe_globals()
        torch.serialization.add_safe_globals(allowed)


def load_file(path: Path) -> Any:
    try:
        with _allowing_containers(), warnings.catch_warnings(action="ignore"):  # sparse is "beta"
            return torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError) as error:
        raise UserError(
            f"{path} is not a saved Data or HeteroData of plain tensors, and is not run as code. "
            "Save one with torch.save."
        ) from error


def arrays_of(part: Any) -> dict[str, np.ndarray]:
    tensors = {name: value for name, value in part.items() if isinstance(value, torch.Tensor)}
    for name in ("adj_t", "adj"):
        if name in tensors and "edge_index" not in tensors:
            matrix = tensors[name].to_sparse_coo().coalesce()
            tensors["edge_index"] = (
                matrix.indices().flip(0) if name == "adj_t" else matrix.indices()
            )
            if (matrix.values() != 1).any():
                tensors["edge_weight"] = matrix.values()
        tensors.pop(name, None)
    arrays = {name: value for name, value in part.items() if isinstance(value, np.ndarray)}
    for name, value in tensors.items():
        widened = value.float() if value.dtype == torch.bfloat16 else value
        arrays[name] = widened.to_dense().numpy(force=True)
    return arrays


def read_object(
    origin: str, graph: Any, options: ReadOptions, split: dict[str, Any] | None = None
) -> RawGraph:
    """`split` is what OGB's datasets keep apart from the graph."""
    if isinstance(graph, list) and graph and all(isinstance(each, Data) for each in graph):
        if options.subject != "graphs":
            raise several_graphs(origin, len(graph))
        arrays = joined_arrays(origin, graph) | _split_arrays(split or {}, None)
        return read_one_or_many(origin, arrays, options)
    if isinstance(graph, HeteroData):
        return _read_typed(origin, graph, options, split or {})
    if not isinstance(graph, Data):
        raise UserError(f"{origin} holds a {type(graph).__name__}, not a PyG Data or HeteroData.")
    arrays = arrays_of(graph._store) | {"num_nodes": np.array(graph.num_nodes or 0)}
    return read_one_or_many(origin, arrays | _split_arrays(split or {}, None), options)


def joined_arrays(origin: str, graphs: list[Any]) -> dict[str, np.ndarray]:
    """As OGB keeps a collection."""
    parts = [arrays_of(graph._store) for graph in graphs]
    for part in parts:
        part.setdefault("edge_index", np.empty((2, 0), np.int64))
    edges = [part["edge_index"].shape[-1] for part in parts]
    arrays = {
        "num_nodes_list": np.array([graph.num_nodes or 0 for graph in graphs]),
        "num_edges_list": np.array(edges),
    }
    for name in ("x", "y", "edge_index", "edge_weight", "edge_attr"):
        # A graph with no edges often has no array for them, or one of another shape.
        having = [p for p, count in zip(parts, edges, strict=True) if count or name[:4] != "edge"]
        if not any(name in part for part in having):
            continue
        try:
            each = [part[name].reshape(1, -1) if name == "y" else part[name] for part in having]
            arrays[name] = np.concatenate(each, int(name == "edge_index"))
        except (KeyError, ValueError) as error:
            raise UserError(
                f"{origin}: the graphs do not all have '{name}', or not in one shape. Give each "
                "the same kind; y is the whole graph's label."
            ) from error
    return {"edge_index": np.empty((2, 0), np.int64)} | arrays


def _split_arrays(split: dict[str, Any], kind: str | None) -> dict[str, np.ndarray]:
    return {
        f"{part}_nodes": np.asarray(nodes[kind] if isinstance(nodes, dict) else nodes)
        for part, nodes in split.items()
    }


def _read_typed(origin: str, graph: Any, options: ReadOptions, given: dict[str, Any]) -> RawGraph:
    spec = Spec.of(options)
    labelled = _labelled_type(origin, graph, options)
    contents = {kind: arrays_of(graph[kind]) for kind in (*graph.node_types, *graph.edge_types)}
    contents[labelled] |= _split_arrays(given, labelled)
    arrays = {kind: Arrays(origin, content, options, spec) for kind, content in contents.items()}
    labels, split = read_targets(arrays[labelled], graph[labelled].num_nodes, None)
    parts = {}
    for kind in graph.node_types:
        targets = (labels, split) if kind == labelled else (None, None)
        parts[kind] = read_features(arrays[kind], kind, graph[kind].num_nodes or 0, *targets)
    links = []
    for kind in graph.edge_types:
        edges = read_edges(arrays[kind])
        features = read_edge_features(arrays[kind], "__".join(kind))
        chunks = with_features(edges, features)
        width = features.width if features else 0
        links.append(
            EdgePart(kind[0], kind[1], kind[2], chunks, _has_reverse(contents, kind), width)
        )
    raw = typed_graph(origin, parts, links, labelled, labels, split, options.directed)
    notes = [
        reworded(note, f"{kind}: {note}")
        for kind, each in arrays.items()
        for note in each.described()
    ]
    return replace(raw, notes=notes, spec=spec.to_json())


def _labelled_type(origin: str, graph: Any, options: ReadOptions) -> str:
    kinds = graph.node_types
    labelled = [kind for kind in kinds if "y" in graph[kind] and options.label in (None, kind)]
    if options.saved and (types := options.saved.types):
        labelled = [kind for kind in kinds if kind == types.names[types.labelled]]
    elif options.subject != "nodes":
        labelled = kinds[:1]
    if len(labelled) != 1:
        raise UserError(
            f"{origin}: exactly one node type must have labels 'y'. Name it with dataset.label, "
            f"from: {', '.join(kinds)}."
        )
    return labelled[0]


def _has_reverse(contents: dict[Any, dict[str, np.ndarray]], kind: tuple[str, str, str]) -> bool:
    def edges(kind: tuple[str, str, str], way: int) -> list[np.ndarray]:
        ends = contents[kind]["edge_index"].astype(np.int64)
        keys = ends[way] << 32 | ends[1 - way]
        order = keys.argsort()
        return [keys[order], contents[kind].get("edge_weight", np.ones(len(keys)))[order]]

    twins = [other for other in contents if isinstance(other, tuple) and other[::-2] == kind[::2]]
    return any(all(map(np.array_equal, edges(kind, 0), edges(other, 1))) for other in twins)
