"""Cora, CiteSeer and PubMed with their public splits (Yang, Cohen and Salakhutdinov, 2016)."""

import collections
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gnnscale.data.download import fetch
from gnnscale.data.labels import Labels, Split
from gnnscale.data.reading import dense_chunks, reading
from gnnscale.data.source import RawGraph, Source, edge_chunks, row_chunks

PARTS = ("y", "allx", "ally", "tx", "ty", "graph", "test.index")
VALIDATION_NODES = 500


class _SparseMatrix:
    """Takes the state of a pickled SciPy CSR matrix, and has none of its code."""


class _ArrayUnpickler(pickle.Unpickler):
    """The files are pickles. This builds only arrays and containers from them, so runs no code."""

    def find_class(self, module: str, name: str) -> Any:
        allowed = {
            ("numpy", "_reconstruct"): np.empty(0).__reduce__()[0],
            ("numpy", "ndarray"): np.ndarray,
            ("numpy", "dtype"): np.dtype,
            ("scipy", "csr_matrix"): _SparseMatrix,
            ("collections", "defaultdict"): collections.defaultdict,
            ("__builtin__", "list"): list,
            ("builtins", "list"): list,
        }
        if (module.partition(".")[0], name) not in allowed:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}")
        return allowed[module.partition(".")[0], name]


@dataclass
class Planetoid(Source):
    graph: str
    root: str
    url: str
    normalize: bool = True  # each node's features add up to 1, as in the published set-ups

    def files(self) -> list[Path]:
        folder = Path(self.root) / "planetoid" / self.graph / "raw"
        names = [f"ind.{self.graph.lower()}.{part}" for part in PARTS]
        return [fetch(f"{self.url}/{name}", folder, [name])[0] for name in names]

    def read(self) -> RawGraph:
        files = self.files()
        y, allx, ally, tx, ty, neighbours, test = map(_read_part, files)
        with reading(files[0].parent, "the Planetoid files of one graph"):
            nodes = max(len(allx), int(test.max()) + 1)
            features, labels = np.zeros((nodes, allx.shape[1]), np.float32), np.full(nodes, -1)
            features[: len(allx)], labels[: len(ally)] = allx, ally.argmax(1)
            features[test], labels[test] = tx, ty.argmax(1)
            pairs = np.array([(u, v) for u, targets in neighbours.items() for v in targets]).T
        if self.normalize:
            sums = features.sum(1, keepdims=True)
            features /= np.where(sums, sums, 1)
        split = Split(np.arange(len(y)), np.arange(len(y), len(y) + VALIDATION_NODES), test)
        origin = str(files[0].parent)
        return RawGraph(
            origin,
            nodes,
            edge_chunks(*pairs),
            row_chunks(features),
            Labels.of_array(origin, labels),
            split,
        )


def _read_part(path: Path) -> Any:
    with reading(path, "a Planetoid file"), path.open("rb") as file:
        if path.suffix == ".index":
            return np.loadtxt(file, np.int64, ndmin=1)
        part = _ArrayUnpickler(file, encoding="latin1").load()
        if isinstance(part, _SparseMatrix):
            return np.vstack(
                list(dense_chunks(str(path), vars(part) | {"shape": vars(part)["_shape"]})[2])
            )
        return part
