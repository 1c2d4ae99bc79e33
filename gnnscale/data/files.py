"""A user's own graph, in whichever form it comes."""

from dataclasses import replace
from pathlib import Path

from gnnscale.data import layouts
from gnnscale.data.arrays import first_of, read_arrays
from gnnscale.data.finding import GraphFiles, find_files
from gnnscale.data.options import FileOptions
from gnnscale.data.reading import Npz
from gnnscale.data.source import STRUCTURAL, RawGraph
from gnnscale.errors import UserError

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


class Files(FileOptions):
    def found(self) -> GraphFiles:
        return find_files(self.path, self.edges, self.nodes, self.features, self.split)

    def files(self) -> list[Path]:
        return self.found().paths()

    def read(self) -> RawGraph:
        found = self.found()
        if found.layout == "tables":
            from gnnscale.data.tables.graph import read_tables

            return read_tables(self, found)
        unused = [
            key
            for key in TABLE_KEYS
            if getattr(self, key) not in (None, [], False, "auto", *STRUCTURAL)
        ]
        unused += ["label"] * (self.label is not None and found.layout != "torch")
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
            from gnnscale.data import pyg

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
