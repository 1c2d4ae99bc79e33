"""Cut a graph into parts."""

from pathlib import Path

import numpy as np
import torch

from gnnscale import memory, ops
from gnnscale.cache import derive
from gnnscale.console import bar
from gnnscale.graph import Dataset, Graph

METIS_BYTES = 200  # that METIS takes for each node and edge, with room to spare
MOST_METIS_EDGES = 2**22  # past this, coarsening first is many times as fast


def partition(data: Dataset, parts: int, method: str) -> tuple[Graph, float]:
    """Each part's nodes, as the edges of a graph of parts; and the share of edges that are cut.

    Parts that come out empty are dropped.
    """
    most = min(MOST_METIS_EDGES, memory.share(METIS_BYTES))
    coarsens = method == "metis" and data.graph.nodes + data.graph.edges > most

    def build(folder: Path) -> None:
        graph = ops.moved(data.graph, torch.device("cpu"))
        if method == "random":
            owner = np.random.default_rng(0).permutation(graph.nodes) % parts
        elif coarsens:
            owner = _coarsened_metis(graph, parts, most)
        else:
            owner = _metis(*_some_edges(graph, graph.edges), np.ones(graph.nodes, np.int64), parts)
        sizes = np.bincount(owner)
        np.save(folder / "indptr.npy", np.r_[0, sizes[sizes > 0].cumsum()])
        np.save(folder / "nodes.npy", owner.argsort(kind="stable").astype(np.int32))
        sources, destinations = _some_edges(graph, 2**20)
        np.save(
            folder / "cut.npy",
            [(owner[sources] != owner[destinations]).sum() / max(len(sources), 1)],
        )

    name = f"parts-{method}-{parts}" + f"-coarsened-{most}" * coarsens
    arrays = derive(data.folder, name, f"Partitioning into {parts:,} parts", build)
    members = Graph(arrays["indptr"], arrays["nodes"], symmetric=False)
    return ops.moved(members, data.train.device), float(arrays["cut"])


def _some_edges(graph: Graph, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The ends of at most so many evenly spaced edges."""
    edges = np.arange(0, graph.edges, max(1, -(-graph.edges // max(most, 1))))
    return graph.indices.numpy()[edges].astype(np.int64), graph.indptr.numpy().searchsorted(
        edges, "right"
    ) - 1


def _metis(
    sources: np.ndarray, destinations: np.ndarray, sizes: np.ndarray, parts: int
) -> np.ndarray:
    import pymetis

    # METIS crashes on an edge without its reverse, and cuts worse with self-loops.
    keys = np.r_[destinations << 32 | sources, sources << 32 | destinations]
    keys, weights = np.unique(keys[np.tile(sources != destinations, 2)], return_counts=True)
    adjacency = pymetis.CSRAdjacency(
        keys.searchsorted(np.arange(len(sizes) + 1) << 32), keys & 0xFFFFFFFF
    )
    with bar("Partitioning"):
        result = pymetis.part_graph(
            parts,
            adjacency,
            vweights=sizes,
            eweights=weights if len(weights) else None,
            recursive=len(sizes) < 32 * parts,  # which leaves far fewer small parts empty
            options=pymetis.Options(seed=0),
        )
    return np.asarray(result.vertex_part, np.int32)


def _coarsened_metis(graph: Graph, parts: int, most: int) -> np.ndarray:
    """Gather nodes into small groups, have METIS share those out, then let single nodes move."""
    from gnnscale.ops.cpu.grouping import group_nodes, move_nodes

    size = -(-graph.nodes // parts)
    group = group_nodes(graph, max(size // 3, -(-8 * graph.nodes // most), 1))
    ends = (group[nodes].astype(np.int64) for nodes in _some_edges(graph, most // 4))
    by_group = _metis(next(ends), next(ends), np.bincount(group), parts)
    return move_nodes(graph, by_group[group], size + size // 10)
