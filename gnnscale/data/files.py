"""A user's own graph, in whichever form it comes."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from gnnscale.data import layouts
from gnnscale.data.arrays import first_of, read_arrays
from gnnscale.data.finding import GraphFiles, find_files
from gnnscale.data.reading import Npz
from gnnscale.data.source import RawGraph, Source


@dataclass
class Files(Source):
    """docs/your-graph.md says what each field means."""

    path: str | None = None
    edges: str | dict[str, str] | None = None
    nodes: str | dict[str, str] | None = None
    directed: bool = False
    label: str | list[str] | None = None
    task: str = "auto"
    split: str | None = None
    features: str | list[str] = "auto"
    id: str | None = None
    source: str | None = None
    target: str | None = None
    weight: str | bool | None = None
    numeric: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    ignore: list[str] = field(default_factory=list)
    decimal: str | None = None

    def found(self) -> GraphFiles:
        return find_files(self.path, self.edges, self.nodes, self.features, self.split)

    def files(self) -> list[Path]:
        return self.found().paths()

    def read(self) -> RawGraph:
        found = self.found()
        if found.layout == "tables":
            from gnnscale.data.tables.graph import read_tables

            return read_tables(self, found)
        return replace(self._read_layout(found.layout, found.whole), directed=self.directed)

    def _read_layout(self, layout: str, paths: list[Path]) -> RawGraph:
        if layout == "ogb":
            return layouts.read_ogb(paths[0].parent.parent, paths[-1].parent.name, self.task)
        if layout == "saint":
            return layouts.read_saint(paths[0].parent, self.task)
        if layout == "torch":
            from gnnscale.data import pyg

            return pyg.read_object(
                str(paths[0]), pyg.load_file(paths[0]), self.task, self.directed, self.label
            )
        npz = Npz(paths[0])
        raw = read_arrays(str(paths[0]), npz, self.task, with_labels=not self.trained_on)
        ids = first_of(npz, ["node_names", "node_ids"])
        return replace(
            raw, ids=ids.astype(str) if ids is not None and ids.shape == (raw.nodes,) else None
        )
