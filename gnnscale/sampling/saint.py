"""GraphSAINT: random subgraphs, corrected by how often trials met each node and edge."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.batch import Batch
from gnnscale.cache import derive
from gnnscale.console import track
from gnnscale.graph import Dataset
from gnnscale.sampling.blocks import exact_blocks
from gnnscale.sampling.importance import column_norms
from gnnscale.sampling.sampler import Auto, pick
from gnnscale.sampling.subgraph import SubgraphSampler, usual_size


class Saint(SubgraphSampler):
    """Subgraphs of random walks from `batch_size` roots. An epoch draws as many nodes as there are.

    Over `coverage` epochs of trials, C counts how often each node and edge is met. An edge u -> v
    is then weighted C_v / C_uv, and a node's loss by the number of trials over C_v.
    """

    def __init__(
        self,
        data: Dataset,
        depth: int,
        batch_size: int | Auto = "auto",
        walk_length: int = 2,
        coverage: int = 50,
    ) -> None:
        self.roots = pick(batch_size, -(-usual_size(data) // (walk_length + 1)))
        self.walk_length, self.coverage = walk_length, coverage
        steps = -(-data.graph.nodes // (self.roots * (walk_length + 1)))
        super().__init__(data, depth, ops.arange(steps, data.train), 1)

    def choose(self, items: Tensor, key: ops.Key) -> Tensor:
        roots = (ops.integers(key.fold(0), self.roots) % self.graph.nodes).int()
        visited = ops.walk(self.graph, roots, self.walk_length, key.fold(1))
        return ops.distinct(visited.flatten(), self.graph.nodes)

    def prepare(self) -> None:
        self.trials = self.coverage * self.steps

        def build(folder: Path) -> None:
            nodes_met, edges_met = (
                torch.from_numpy(np.lib.format.open_memmap(folder / name, "w+", np.int32, (size,)))
                for name, size in (("nodes.npy", self.graph.nodes), ("edges.npy", self.graph.edges))
            )
            for trial in track(range(self.trials), "Trials"):
                nodes = self.choose(self.items, ops.Key.of(trial, device=self.items.device))
                edges = ops.edges_between(self.graph, nodes, nodes, positions=True)
                assert edges.positions is not None
                for counts, met in ((nodes_met, nodes), (edges_met, edges.positions)):
                    counts.index_add_(0, met.cpu(), counts.new_ones(len(met)))
            # What no trial met is rarer than one in `trials`; that is the best guess at its chance.
            nodes_met.clamp_(min=1)
            edges_met.clamp_(min=1)

        name = f"{type(self).__name__.lower()}-{self.roots}-{self.walk_length}-{self.coverage}"
        met = derive(
            self.data.folder, name, f"Counting over {self.trials:,} trial subgraphs", build
        )
        self.met = {name: counts.to(self.items.device) for name, counts in met.items()}

    def batch(self, items: Tensor, key: ops.Key) -> Batch:
        nodes = self.choose(items, key.fold(int(items[0])))  # ranks share a key, but not an item
        edges = ops.edges_between(self.graph, nodes, nodes, positions=True)
        met = self.met["nodes"].index_select(0, nodes)
        edges = edges.times(ops.per_edge(edges, met) / self.met["edges"][edges.positions])
        rows, degree = self.training_rows(nodes), self.graph.strength.index_select(0, nodes)
        blocks = exact_blocks(self.subgraph(nodes, edges, False), rows, self.depth, degree, nodes)
        return Batch(blocks, nodes[rows], self.trials / len(self.data.train) / met[rows])

    def settings(self) -> dict[str, Any]:
        return {"batch_size": self.roots}


class SaintEdge(Saint):
    """Edges in proportion to 1 / d_u + 1 / d_v, which is what a walk of one step takes."""

    def __init__(
        self, data: Dataset, depth: int, batch_size: int | Auto = "auto", coverage: int = 50
    ) -> None:
        super().__init__(data, depth, batch_size, 1, coverage)


class SaintNode(Saint):
    """Nodes in proportion to the squared norm of their column of Â."""

    def __init__(
        self, data: Dataset, depth: int, batch_size: int | Auto = "auto", coverage: int = 50
    ) -> None:
        # Twice the usual, since nodes that are drawn apart have few edges between them.
        super().__init__(data, depth, pick(batch_size, 2 * usual_size(data)), 0, coverage)

    def prepare(self) -> None:
        self.cumulative = column_norms(self.data).cumsum(0, dtype=torch.float64)
        super().prepare()

    def choose(self, items: Tensor, key: ops.Key) -> Tensor:
        points = ops.integers(key, self.roots).double() * (self.cumulative[-1] / 2**63)
        drawn = torch.searchsorted(self.cumulative[:-1], points, out_int32=True)
        return ops.distinct(drawn, self.graph.nodes)
