"""Cora, CiteSeer and PubMed with their public splits (Yang, Cohen and Salakhutdinov, 2016)."""

import collections
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gnnscale.datasets.download import Downloaded, fetch
from gnnscale.readers.reading import reading, sparse_features
from gnnscale.store.labels import Labels, Split
from gnnscale.store.source import RawGraph, edge_chunks, row_chunks

PARTS = ("y", "allx", "ally", "tx", "ty", "graph", "test.index")
VALIDATION_NODES = 500
ORIGIN = "https://github.com/kimiyoung/planetoid/raw/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data"
# The first half of the SHA-256 of each file there, but for PubMed's allx.
CHECKSUMS = {
    "ind.citeseer.allx": "2ac30345d95c9ec933a817ee0bdd6a5f",
    "ind.citeseer.ally": "f704b2d986dde6c2669934de1f3ae569",
    "ind.citeseer.graph": "d79a4ef9d3e7169aee8946145f6b7306",
    "ind.citeseer.test.index": "2af990671580b6b2df5d158d1038f829",
    "ind.citeseer.tx": "539a8906a2da97628d212f2fdd668c10",
    "ind.citeseer.ty": "55e5bd1ba1e733a04598753ad1a8d579",
    "ind.citeseer.y": "8ba87e515d8e3ee3cf52f6d2c5b86aa7",
    "ind.cora.allx": "9419ba2f26f5c35243db64aba110e0f3",
    "ind.cora.ally": "2b998f5cc7fedc86e7f97ca2498f47a1",
    "ind.cora.graph": "58f13302f39dde8852dad6fe6d15b89b",
    "ind.cora.test.index": "297ce89af2b51a6a194181c7dbe1796c",
    "ind.cora.tx": "b9afbaa4a400df991f6f02ef677e1e44",
    "ind.cora.ty": "41f5ac76596a1699cc33f53084a2419e",
    "ind.cora.y": "94465c14eb53e04ca262198dcbb2521e",
    "ind.pubmed.ally": "0c37bbe3b5014ec365e9d393cf479192",
    "ind.pubmed.graph": "5b89f0036ca22909471f1e6558eb42fa",
    "ind.pubmed.test.index": "b101d421688bbaecbd82e8a18f1e2823",
    "ind.pubmed.tx": "4eb5f5d0f30f26497eb0ac6ac9719d09",
    "ind.pubmed.ty": "ee2e0d4819d9fbcc403689c3bf2e49fa",
    "ind.pubmed.y": "e6c807633307a07ed659249006536a14",
}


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
class Planetoid(Downloaded):
    graph: str
    url: str
    normalize: bool = True  # each node's features add up to 1, as in the published set-ups

    def files(self) -> list[Path]:
        folder = Path(self.root) / "planetoid" / self.graph / "raw"
        names = [f"ind.{self.graph.lower()}.{part}" for part in PARTS]
        known = CHECKSUMS if self.url == ORIGIN else {}
        return [
            fetch(f"{self.url}/{name}", folder, [name], sha256=known.get(name))[0] for name in names
        ]

    def read(self) -> RawGraph:
        files = self.files()
        y, allx, ally, tx, ty, neighbours, test = map(_read_part, files)
        with reading(files[0].parent, "the Planetoid files of one graph"):
            nodes = max(len(allx), int(test.max()) + 1)
            features = np.zeros((nodes, allx.shape[1]), np.float32)
            labels = np.full(nodes, -1)
            features[: len(allx)] = allx
            labels[: len(ally)] = ally.argmax(1)
            features[test] = tx
            labels[test] = ty.argmax(1)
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
                list(sparse_features(str(path), vars(part) | {"shape": vars(part)["_shape"]})[2])
            )
        return part
