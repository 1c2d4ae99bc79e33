"""A user's own graph."""

from dataclasses import dataclass
from pathlib import Path

from gnnscale.data.reading import Npz
from gnnscale.data.source import RawGraph, Source, Split, edge_chunks, row_chunks


@dataclass
class Files(Source):
    path: str
    directed: bool = False

    def files(self) -> list[Path]:
        return [Path(self.path)]

    def read(self) -> RawGraph:
        npz = Npz(Path(self.path))
        x, edges = npz["x"], npz["edge_index"]
        split = Split(*(npz[f"{part}_idx"] for part in Split._fields))
        return RawGraph(
            self.path, len(x), edge_chunks(*edges), row_chunks(x), npz["y"], split, self.directed
        )
