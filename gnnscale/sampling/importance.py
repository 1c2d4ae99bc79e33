"""Samplers that choose about a fixed number of nodes for each layer: FastGCN and LADIES."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.cache import derive
from gnnscale.graph import Dataset
from gnnscale.sampling.hops import HopSampler
from gnnscale.sampling.sampler import Auto, pick

NODES_PER_SEED = 8


def column_norms(data: Dataset) -> Tensor:
    """The squared norm of each node's column of Â, self-loop included."""

    def build(folder: Path) -> None:
        share = 1 / (data.graph.degree + 1)
        sources, sums = ops.tally(data.graph, ops.arange(len(share), share), share)
        np.save(folder / "norms.npy", (share * share.index_add(0, sources, sums)).cpu())

    return derive(data.folder, "column-norms", "Weighing the nodes", build)["norms"].to(
        data.train.device
    )


def capped_chances(importance: Tensor, wanted: int) -> Tensor:
    """min(1, c * importance), with c such that they add up to about `wanted`."""
    if wanted >= len(importance):
        return torch.ones_like(importance)
    chances = (importance * (wanted / importance.sum())).clamp_(max=1)
    for _ in range(3):  # each round hands what the capped ones could not take to the others
        capped = chances.floor().sum()
        spare = (chances.sum() - capped).clamp(min=1e-6)
        chances.mul_(((wanted - capped) / spare).clamp(min=1)).clamp_(max=1)
    return chances


class FastGCN(HopSampler):
    """Keeps each neighbour of the frontier with a chance that follows its column's norm."""

    def __init__(
        self, data: Dataset, depth: int, batch_size: int = 1024, layer_size: int | Auto = "auto"
    ) -> None:
        super().__init__(data, depth, batch_size)
        self.layer_size = pick(layer_size, NODES_PER_SEED * min(self.batch_size, len(data.train)))
        self.chance = torch.ones_like(self.graph.degree)  # of the nodes that this hop kept

    def prepare(self) -> None:
        self.norms = column_norms(self.data)

    def reach(self, degree: Tensor) -> Tensor:
        """What a frontier node of this degree adds to each of its neighbours' reach."""
        return 1 / (degree + 1)

    def chances(self, candidates: Tensor, reach: Tensor) -> Tensor:
        return capped_chances(self.norms.index_select(0, candidates), self.layer_size)

    def corrected(self, edges: ops.Edges) -> ops.Edges:
        return edges.times(1 / self.chance.index_select(0, edges.sources))

    def always(self, frontier: Tensor) -> Tensor:
        """The nodes that are kept without a draw."""
        return frontier[:0]

    def choose(self, frontier: Tensor, hop: int, key: ops.Key) -> ops.Edges:
        candidates, reach = ops.tally(self.graph, frontier, self.reach(self.graph.degree[frontier]))
        chance = self.chances(candidates, reach)
        kept = ops.select(ops.arange(len(chance), chance), ops.uniform(key, candidates) < chance)
        drawn, always = candidates[kept], self.always(frontier)
        self.chance[drawn], self.chance[always] = chance[kept], 1
        return self.corrected(ops.edges_between(self.graph, frontier, torch.cat([drawn, always])))

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "layer_size": self.layer_size}


class Ladies(FastGCN):
    """The norms are over the frontier's rows alone, and each row is rescaled to its whole sum."""

    def prepare(self) -> None:
        pass

    def chances(self, candidates: Tensor, reach: Tensor) -> Tensor:
        return capped_chances(
            reach / (self.graph.degree.index_select(0, candidates) + 1), self.layer_size
        )

    def always(self, frontier: Tensor) -> Tensor:
        return frontier

    def choose(self, frontier: Tensor, hop: int, key: ops.Key) -> ops.Edges:
        edges = super().choose(frontier, hop, key)
        return edges.times(ops.per_edge(edges, self.graph.strength[frontier] / ops.row_sums(edges)))
