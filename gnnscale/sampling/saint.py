"""GraphSAINT (Zeng et al., 2020): random subgraphs, corrected by counts over trials."""

import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.batch import Batch
from gnnscale.core.options import Auto, Count, Options, whole
from gnnscale.runtime.console import track
from gnnscale.sampling.blocks import exact_blocks
from gnnscale.sampling.importance import ColumnNorms
from gnnscale.sampling.sampler import Unlabelled
from gnnscale.sampling.subgraph import SubgraphSampler, usual_size
from gnnscale.store.arrays import map_array
from gnnscale.store.cache import derived

Coverage = Annotated[int, whole(1, 10_000)]


@dataclass(frozen=True)
class TrialCounts:
    """What the counts depend on, whatever options and code a subclass adds."""

    sampler: str
    attributes: dict[str, Any]
    first_draws: list[int]


def _usual_walks(data: Unlabelled, options: Options) -> int:
    return -(-usual_size(data) // (options.get("walk_length", 2) + 1))


class Saint(SubgraphSampler):
    """Subgraphs of random walks from `batch_size` roots. An epoch draws as many nodes as there are.

    Over `coverage` epochs of trials, C counts how often each node and edge is met. An edge u -> v
    is then weighted C_v / C_uv, and a node's loss by the number of trials over C_v.
    """

    def __init__(
        self,
        data: Unlabelled,
        depth: int,
        batch_size: Annotated[Count, Auto(_usual_walks)],
        walk_length: Annotated[int, whole(1, 1024)] = 2,
        coverage: Coverage = 50,
    ) -> None:
        steps = -(-data.graph.nodes // (batch_size * (walk_length + 1)))
        super().__init__(data, depth, ops.arange(steps, data.train), 1)
        self.roots = batch_size
        self.walk_length = walk_length
        self.trials = coverage * steps

    def choose(self, items: Tensor, key: ops.Key) -> Tensor:
        roots = (ops.integers(key.fold(0), self.roots) % self.graph.nodes).int()
        visited = ops.walk(self.graph, roots, self.walk_length, key.fold(1))
        return ops.distinct(visited.flatten(), self.graph.nodes)

    def prepare(self) -> None:
        attributes = {
            name: value
            for name, value in vars(self).items()
            if name != "depth" and isinstance(value, int | float | str | list | tuple | dict | None)
        }
        draws = [zlib.crc32(self._trial(number).numpy(force=True).tobytes()) for number in range(3)]
        key = TrialCounts(f"{type(self).__module__}.{type(self).__qualname__}", attributes, draws)
        doing = f"Counting over {self.trials:,} trial subgraphs"
        folder = derived(self.data.folder, key, doing, self._count)
        self.node_counts = map_array(folder / "nodes.npy").to(self.items.device)
        self.edge_counts = map_array(folder / "edges.npy").to(self.items.device)

    def _trial(self, number: int) -> Tensor:
        return self.choose(self.items, ops.Key.of(number, device=self.items.device))

    def _count(self, folder: Path) -> None:
        node_counts, edge_counts = (
            torch.from_numpy(np.lib.format.open_memmap(folder / name, "w+", np.int32, (size,)))
            for name, size in (("nodes.npy", self.graph.nodes), ("edges.npy", self.graph.edges))
        )
        for number in track(range(self.trials), "Trials"):
            nodes = self._trial(number)
            edges = ops.edges_between(self.graph, nodes, nodes, positions=True)
            assert edges.positions is not None
            for counts, met in ((node_counts, nodes), (edge_counts, edges.positions)):
                counts.index_add_(0, met.cpu(), counts.new_ones(len(met)))
        # What no trial met is rarer than one in `trials`; that is the best guess at its chance.
        node_counts.clamp_(min=1)
        edge_counts.clamp_(min=1)

    def batch(self, items: Tensor, key: ops.Key) -> Batch:
        nodes = self.choose(items, key.fold(int(items[0])))  # ranks share a key, but not an item
        edges = ops.edges_between(self.graph, nodes, nodes, positions=True)
        counts = self.node_counts.index_select(0, nodes)
        edges = edges.times(ops.per_edge(edges, counts) / self.edge_counts[edges.positions])
        rows = self.training_rows(nodes)
        degree = self.graph.weighted_degree.index_select(0, nodes)
        blocks = exact_blocks(self.subgraph(nodes, edges, False), rows, self.depth, degree, nodes)
        return Batch(blocks, nodes[rows], self.trials / len(self.data.train) / counts[rows])

    def settings(self) -> dict[str, Any]:
        return {"batch_size": self.roots}


class SaintEdge(Saint):
    """Edges in proportion to 1 / d_u + 1 / d_v, which is what a walk of one step takes."""

    def __init__(
        self,
        data: Unlabelled,
        depth: int,
        batch_size: Annotated[Count, Auto(lambda data, _: -(-usual_size(data) // 2))],
        coverage: Coverage = 50,
    ) -> None:
        super().__init__(data, depth, batch_size, 1, coverage)


class SaintNode(Saint):
    """Nodes in proportion to the squared norm of their column of Â."""

    def __init__(
        self,
        data: Unlabelled,
        depth: int,
        # Twice the usual, since nodes that are drawn apart have few edges between them.
        batch_size: Annotated[Count, Auto(lambda data, _: 2 * usual_size(data))],
        coverage: Coverage = 50,
    ) -> None:
        super().__init__(data, depth, batch_size, 0, coverage)

    def prepare(self) -> None:
        self.cumulative = ColumnNorms()(self.data).cumsum(0, dtype=torch.float64)
        super().prepare()

    def choose(self, items: Tensor, key: ops.Key) -> Tensor:
        points = ops.integers(key, self.roots).double() * (self.cumulative[-1] / 2**63)
        drawn = torch.searchsorted(self.cumulative[:-1], points, out_int32=True)
        return ops.distinct(drawn, self.graph.nodes)
