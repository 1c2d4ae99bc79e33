"""A graph that Python code makes with PyG."""

import inspect
import zlib
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
from torch_geometric.data import Data, Dataset, HeteroData

from gnnscale.core.options import Options
from gnnscale.errors import UserError
from gnnscale.readers.options import ReadOptions
from gnnscale.readers.pyg import arrays_of, joined_arrays, read_object
from gnnscale.store.source import RawGraph


@dataclass
class PyG(ReadOptions):
    """A PyG dataset, a `Data` object, a list of them, or a function that returns one of those."""

    target: str
    arguments: dict[str, Any]
    made: Any = field(repr=False)

    @classmethod
    def options_for(cls, target: str, made: Any, name: str, options: Options) -> Options:
        """Keys that are not this class's own go to the dataset's, if it takes them."""
        own = {each.name for each in fields(ReadOptions)}
        if isinstance(made, type) and "split" in inspect.signature(made).parameters:
            own.remove("split")
        arguments = {
            key: value
            for key, value in options.items()
            if key not in own and value not in (None, [])
        }
        if isinstance(made, type) and issubclass(made, Dataset):
            if "name" in inspect.signature(made).parameters:
                arguments["name"] = name
        elif arguments:
            raise UserError(
                f"dataset._target_={target} is not a PyG dataset class, so it takes no keys. "
                f"Remove dataset.{next(iter(arguments))}."
            )
        kept = {key: value for key, value in options.items() if key in own}
        return {"target": target, "arguments": arguments, "made": made, **kept}

    @cached_property
    def content(self) -> tuple[Any, dict[str, Any]]:
        """The graph or graphs, and any split that its dataset keeps apart."""
        try:
            made = (
                self.made
                if isinstance(self.made, Data | HeteroData | Dataset | list)
                else self.made(**self.arguments)
            )
            graphs = [made] if isinstance(made, Data | HeteroData) else list(made)
            first = graphs[0]
            split = made.get_idx_split() if hasattr(made, "get_idx_split") else {}
        except Exception as error:
            raise UserError(
                f"dataset._target_={self.target} gave no graph: {error}. Give its arguments as "
                "+dataset.NAME=VALUE."
            ) from error
        return first if len(graphs) == 1 else graphs, split

    def stamp(self) -> object:
        """Code can return anything, so only the content tells whether it has changed."""
        graph, split = self.content
        parts = {part._key: part for part in getattr(graph, "stores", [])}
        if isinstance(graph, list) and all(isinstance(each, Data) for each in graph):
            parts = {"": joined_arrays(self.target, graph)}
        parts |= {
            name: each if isinstance(each, dict) else {"": each} for name, each in split.items()
        }
        return [
            (key, name, array.shape, zlib.crc32(np.ascontiguousarray(array).data))
            for key, part in parts.items()
            for name, array in arrays_of(part).items()
        ]

    def read(self) -> RawGraph:
        graph, split = self.content
        return read_object(self.target, graph, self, split)
