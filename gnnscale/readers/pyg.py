"""PyG's `Data` and `HeteroData`."""

import pickle
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData, feature_store, graph_store, storage
from torch_geometric.data import data as plain

from gnnscale.core.schema import Schema
from gnnscale.errors import UserError
from gnnscale.readers.arrays import read_arrays, read_edges, read_features, read_labels, read_split
from gnnscale.readers.typed import EdgePart, NodePart, typed_graph
from gnnscale.store.source import RawGraph

_CONTAINERS = [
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


def load_file(path: Path) -> Any:
    try:
        with torch.serialization.safe_globals(_CONTAINERS):
            return torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError) as error:
        raise UserError(
            f"{path} is not a saved Data or HeteroData of plain tensors, and is not run as code. "
            "Save one with torch.save."
        ) from error


def arrays_of(part: Any) -> dict[str, np.ndarray]:
    tensors = {name: value for name, value in part.items() if isinstance(value, torch.Tensor)}
    return {
        name: (value.float() if value.dtype == torch.bfloat16 else value)
        .to_dense()
        .numpy(force=True)
        for name, value in tensors.items()
        if not name.startswith("adj")
    }


def read_object(
    origin: str,
    graph: Any,
    task: str,
    directed: bool,
    label: Any,
    trained_on: Schema | None,
) -> RawGraph:
    if isinstance(graph, Data):
        arrays = arrays_of(graph._store) | {"num_nodes": np.array(graph.num_nodes or 0)}
        return replace(read_arrays(origin, arrays, task, not trained_on), directed=directed)
    if not isinstance(graph, HeteroData):
        raise UserError(f"{origin} holds a {type(graph).__name__}, not a PyG Data or HeteroData.")
    labelled = [name for name in graph.node_types if "y" in graph[name] and label in (None, name)]
    if trained_on and (types := trained_on.types):
        labelled = [name for name in graph.node_types if name == types.names[types.labelled]]
    if len(labelled) != 1:
        raise UserError(
            f"{origin}: exactly one node type must have labels 'y'. Name it with dataset.label, "
            f"from: {', '.join(graph.node_types)}."
        )
    parts = {
        name: NodePart(graph[name].num_nodes, *read_features(origin, arrays_of(graph[name]))[1:])
        for name in graph.node_types
    }
    links = [
        EdgePart(
            kind[0],
            kind[1],
            kind[2],
            read_edges(origin, arrays_of(graph[kind])),
            _has_reverse(graph, kind),
        )
        for kind in graph.edge_types
    ]
    arrays = arrays_of(graph[labelled[0]])
    split = read_split(origin, arrays, parts[labelled[0]].nodes)
    return typed_graph(
        origin,
        parts,
        links,
        labelled[0],
        None if trained_on else read_labels(origin, arrays, task),
        split,
        directed,
    )


def _has_reverse(graph: Any, kind: tuple[str, str, str]) -> bool:
    def edges(kind: tuple[str, str, str], way: int) -> list[torch.Tensor]:
        ends = graph[kind].edge_index.long()
        keys, order = (ends[way] << 32 | ends[1 - way]).sort()
        return [keys, graph[kind].get("edge_weight", torch.ones(len(keys)))[order]]

    twins = [other for other in graph.edge_types if other[::-2] == kind[::2]]
    return any(all(map(torch.equal, edges(kind, 0), edges(other, 1))) for other in twins)
