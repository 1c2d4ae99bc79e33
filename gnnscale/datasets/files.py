"""A user's own graph, in whichever form it comes."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from gnnscale.core.options import Options
from gnnscale.errors import UserError
from gnnscale.readers import layouts
from gnnscale.readers.arrays import first_of, read_arrays
from gnnscale.readers.finding import GraphFiles, find_files
from gnnscale.readers.options import FileOptions
from gnnscale.readers.reading import Npz
from gnnscale.store.source import STRUCTURAL, RawGraph

TABLE_KEYS = (
    "nodes",
    "split",
    "features",
    "id",
    "source",
    "target",
    "weight",
    "numeric",
    "categorical",
    "ignore",
    "decimal",
)


FEATURE_WORDS = ("auto", "columns", *STRUCTURAL)
# The keys that may name a file, and the endings by which they then do.
FILE_KEYS: dict[str, str | tuple[str, ...]] = {
    "path": "",
    "edges": "",
    "nodes": "",
    "features": (".npy", ".json"),
    "split": ".npz",
}


class Files(FileOptions):
    @classmethod
    def locate(cls, options: Options) -> Options:
        located = dict(options)
        if located.get("path") is None and not located.get("edges"):
            raise UserError(
                "dataset=files needs a graph. Add dataset.path=FOLDER_OR_FILE, or "
                "dataset.edges=FILE and dataset.nodes=FILE."
            )
        for key, endings in FILE_KEYS.items():
            value = located.get(key)
            if value is not None and str(value).endswith(endings):
                located[key] = _located(key, value, None if key == "path" else located.get("path"))
            elif key == "features" and isinstance(value, str) and value not in FEATURE_WORDS:
                raise UserError(
                    f"dataset.features is '{value}', but must be {', '.join(FEATURE_WORDS)}, an "
                    ".npy or .json file, or a list of columns such as [a,b]."
                )
            elif key == "split" and value is not None:
                located[key] = str(value)
        return located

    def found(self) -> GraphFiles:
        return find_files(self.path, self.edges, self.nodes, self.features, self.split)

    def files(self) -> list[Path]:
        return self.found().paths()

    def read(self) -> RawGraph:
        found = self.found()
        if found.layout == "tables":
            from gnnscale.readers.tables.graph import read_tables

            return read_tables(self, found)
        unused = [
            key
            for key in TABLE_KEYS
            if getattr(self, key) not in (None, [], False, "auto", *STRUCTURAL)
        ]
        if self.label is not None and found.layout != "torch":
            unused.append("label")
        if unused and not self.trained_on:
            raise UserError(
                f"dataset.{unused[0]} is for tables, and {self.path} holds arrays. Remove it."
            )
        raw = self._read_layout(found.layout, found.whole)
        edges = (
            (chunk._replace(weights=None) for chunk in raw.edges)
            if self.weight is False
            else raw.edges
        )
        return replace(raw, edges=edges, directed=self.directed)

    def _read_layout(self, layout: str, paths: list[Path]) -> RawGraph:
        if layout == "ogb":
            return layouts.read_ogb(paths[0].parent.parent, paths[-1].parent.name, self.task)
        if layout == "saint":
            return layouts.read_saint(paths[0].parent, self.task)
        if layout == "torch":
            from gnnscale.readers import pyg

            return pyg.read_object(
                str(paths[0]),
                pyg.load_file(paths[0]),
                self.task,
                self.directed,
                self.label,
                self.trained_on,
            )
        npz = Npz(paths[0])
        raw = read_arrays(str(paths[0]), npz, self.task, with_labels=not self.trained_on)
        ids = first_of(npz, ["node_names", "node_ids"])
        return replace(
            raw, ids=ids.astype(str) if ids is not None and ids.shape == (raw.nodes,) else None
        )


def _located(key: str, name: Any, folder: str | None) -> Any:
    """A file may be named from the graph's folder, or from the current one."""
    if isinstance(name, dict):
        return {str(part): _located(key, file, folder) for part, file in name.items()}
    for place in (Path(folder or "", str(name)), Path(str(name)).expanduser()):
        if os.path.exists(place):  # noqa: PTH110 (it never raises)
            return str(place.absolute())
    raise UserError(f"dataset.{key}={name} does not exist. Check the path.")
