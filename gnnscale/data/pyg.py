"""PyG's `Data` and `HeteroData`, from a dataset class, a function or a saved file."""

import inspect
import pickle
import zlib
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data, Dataset, HeteroData, feature_store, graph_store, storage
from torch_geometric.data import data as plain

from gnnscale.data.arrays import read_arrays, read_edges, read_features, read_labels, read_split
from gnnscale.data.source import RawGraph, Source
from gnnscale.data.typed import EdgePart, NodePart, typed_graph
from gnnscale.errors import UserError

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


@dataclass
class PyG(Source):
    """A PyG dataset of one graph, a `Data` object, or a function of no arguments that returns
    either.
    """

    target: str
    arguments: dict[str, Any]
    made: Any = field(repr=False)
    directed: bool = False
    task: str = "auto"
    label: str | None = None  # the labelled node type, if several have `y`

    @classmethod
    def configured(cls, made: Any, options: dict[str, Any]) -> "PyG":
        """Keys that are not this class's own go to the dataset's, if it takes them."""
        own = {
            f.name: options.pop(f.name)
            for f in fields(cls)
            if f.name in options and f.name != "target"
        }
        target, is_dataset = (
            options.pop("_target_"),
            isinstance(made, type) and issubclass(made, Dataset),
        )
        if not is_dataset or "name" not in inspect.signature(made).parameters:
            options.pop("name")
        arguments = {key: value for key, value in options.items() if value not in (None, [])}
        if arguments and not is_dataset:
            raise UserError(
                f"dataset._target_={target} is not a PyG dataset class, so it takes no keys. "
                f"Remove dataset.{next(iter(arguments))}."
            )
        return cls(target, arguments, made, **own)

    @cached_property
    def graph(self) -> Any:
        try:
            made = (
                self.made
                if isinstance(self.made, Data | HeteroData | Dataset)
                else self.made(**self.arguments)
            )
            graphs = [made] if isinstance(made, Data | HeteroData) else made
            count, first = len(graphs), graphs[0]
        except Exception as error:
            raise UserError(
                f"dataset._target_={self.target} gave no graph: {error}. Give its arguments as "
                "+dataset.NAME=VALUE."
            ) from error
        if count != 1:
            raise UserError(
                f"dataset._target_={self.target} holds {count:,} graphs, but gnnscale trains on "
                "the nodes of one."
            )
        return first

    def stamp(self) -> object:
        """Code can return anything, so only the content tells whether it has changed."""
        stores = getattr(self.graph, "stores", [])
        return [
            (part._key, name, array.shape, zlib.crc32(np.ascontiguousarray(array).data))
            for part in stores
            for name, array in _arrays(part).items()
        ]

    def read(self) -> RawGraph:
        return read_object(
            self.target, self.graph, self.task, self.directed, self.label, self.trained_on
        )


def load_file(path: Path) -> Any:
    try:
        with torch.serialization.safe_globals(_CONTAINERS):
            return torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError) as error:
        raise UserError(
            f"{path} is not a saved Data or HeteroData of plain tensors, and is not run as code. "
            "Save one with torch.save."
        ) from error


def _arrays(part: Any) -> dict[str, np.ndarray]:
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
    trained_on: dict[str, Any] | None,
) -> RawGraph:
    if isinstance(graph, Data):
        arrays = _arrays(graph._store) | {"num_nodes": np.array(graph.num_nodes or 0)}
        return replace(read_arrays(origin, arrays, task, not trained_on), directed=directed)
    if not isinstance(graph, HeteroData):
        raise UserError(f"{origin} holds a {type(graph).__name__}, not a PyG Data or HeteroData.")
    labelled = [name for name in graph.node_types if "y" in graph[name] and label in (None, name)]
    if trained_on and (types := trained_on["types"]):
        labelled = [name for name in graph.node_types if name == types["names"][types["labelled"]]]
    if len(labelled) != 1:
        raise UserError(
            f"{origin}: exactly one node type must have labels 'y'. Name it with dataset.label, "
            f"from: {', '.join(graph.node_types)}."
        )
    parts = {
        name: NodePart(graph[name].num_nodes, *read_features(origin, _arrays(graph[name]))[1:])
        for name in graph.node_types
    }
    links = [
        EdgePart(
            kind[0],
            kind[1],
            kind[2],
            read_edges(origin, _arrays(graph[kind])),
            _has_reverse(graph, kind),
        )
        for kind in graph.edge_types
    ]
    arrays = _arrays(graph[labelled[0]])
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
