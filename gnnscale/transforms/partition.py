"""Cut a graph into parts."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import torch

from gnnscale import ops
from gnnscale.core.graph import Graph
from gnnscale.runtime.console import bar
from gnnscale.runtime.memory import Memory
from gnnscale.store.adjacency import read_adjacency
from gnnscale.store.cache import derived

METIS_BYTES = 200  # that METIS takes for each node and edge, with room to spare
MOST_METIS_EDGES = 2**22  # past this, coarsening first is many times as fast


class Clusters(NamedTuple):
    members: Graph  # each part's nodes, as the edges of a graph of parts; none is empty
    cut: float  # the share of edges between parts


@dataclass(frozen=True)
class Partition:
    parts: int
    method: Literal["metis", "random"]
    coarsened_to: int | None = None  # nodes and edges, where METIS cannot take the graph whole

    @classmethod
    def within(
        cls, memory: Memory, graph: Graph, parts: int, method: Literal["metis", "random"]
    ) -> "Partition":
        most = min(MOST_METIS_EDGES, memory.share(METIS_BYTES))
        coarsens = method == "metis" and graph.nodes + graph.edges > most
        return cls(parts, method, most if coarsens else None)

    def __call__(self, graph: Graph, store: Path | None) -> Clusters:
        def build(folder: Path) -> None:
            at_host = ops.moved(graph, torch.device("cpu"))
            owner = self._owners(at_host)
            sizes = np.bincount(owner)
            np.save(folder / "indptr.npy", np.r_[0, sizes[sizes > 0].cumsum()])
            np.save(folder / "indices.npy", owner.argsort(kind="stable").astype(np.int32))
            sources, destinations = _some_edges(at_host, 2**20)
            cut = (owner[sources] != owner[destinations]).sum() / max(len(sources), 1)
            np.save(folder / "cut.npy", cut)

        folder = derived(store, self, f"Partitioning into {self.parts:,} parts", build)
        members = ops.moved(read_adjacency(folder, symmetric=False), graph.indptr.device)
        return Clusters(members, float(np.load(folder / "cut.npy")))

    def _owners(self, graph: Graph) -> np.ndarray:
        if self.method == "random":
            return np.random.default_rng(0).permutation(graph.nodes) % self.parts
        if self.coarsened_to:
            return _coarsened_metis(graph, self.parts, self.coarsened_to)
        return _metis(*_some_edges(graph, graph.edges), np.ones(graph.nodes, np.int64), self.parts)


def _some_edges(graph: Graph, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The ends of at most so many evenly spaced edges."""
    edges = np.arange(0, graph.edges, max(1, -(-graph.edges // max(most, 1))))
    destinations = graph.indptr.numpy().searchsorted(edges, "right") - 1
    return graph.indices.numpy()[edges].astype(np.int64), destinations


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
