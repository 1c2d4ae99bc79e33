"""Cut a graph into parts."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gnnscale.cache import derive
from gnnscale.console import bar
from gnnscale.graph import Dataset, Graph


def partition(data: Dataset, parts: int, method: str) -> tuple[Graph, float]:
    """Each part's nodes, as the edges of a graph of parts; and the share of edges that are cut.

    Parts that come out empty are dropped.
    """

    def build(folder: Path) -> None:
        owner = _metis(data.graph, parts) if method == "metis" else _random(data.graph, parts)
        sizes = np.bincount(owner)
        np.save(folder / "indptr.npy", np.r_[0, sizes[sizes > 0].cumsum()])
        np.save(folder / "nodes.npy", owner.argsort(kind="stable").astype(np.int32))
        np.save(folder / "cut.npy", [_share_cut(data.graph, owner)])

    doing = f"Partitioning into {parts:,} parts ({method})"
    arrays: dict[str, Tensor] = derive(data.folder, f"parts-{method}-{parts}", doing, build)
    return Graph(arrays["indptr"], arrays["nodes"], symmetric=False), float(arrays["cut"])


def _random(graph: Graph, parts: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(graph.nodes) % parts


def _metis(graph: Graph, parts: int) -> np.ndarray:
    import pymetis

    indptr, indices = graph.indptr.numpy(), graph.indices.numpy().astype(np.int64)
    if not graph.symmetric:  # METIS crashes on an edge without its reverse
        rows = np.repeat(np.arange(graph.nodes), np.diff(indptr))
        keys = np.unique(np.r_[rows << 32 | indices, indices << 32 | rows])
        indptr, indices = keys.searchsorted(np.arange(graph.nodes + 1) << 32), keys & 0xFFFFFFFF
    with bar("Partitioning"):
        # Bisection leaves far fewer parts empty when they are small.
        result = pymetis.part_graph(
            parts,
            pymetis.CSRAdjacency(indptr, indices),
            recursive=graph.nodes < 32 * parts,
            options=pymetis.Options(seed=0),
        )
    return np.asarray(result.vertex_part)


def _share_cut(graph: Graph, owner: np.ndarray) -> float:
    """Measured on at most a million evenly spaced edges."""
    edges = torch.arange(0, graph.edges, graph.edges // 2**20 + 1)
    destinations = torch.searchsorted(graph.indptr, edges, right=True) - 1
    cut = owner[graph.indices[edges].numpy()] != owner[destinations.numpy()]
    return float(cut.sum() / max(len(cut), 1))
