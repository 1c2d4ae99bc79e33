"""Samplers that choose about a fixed number of nodes for each layer: FastGCN and LADIES."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.options import Auto, Count, Options
from gnnscale.sampling.hops import HopSampler, SeedCount
from gnnscale.sampling.sampler import Unlabelled
from gnnscale.store.arrays import map_array
from gnnscale.store.cache import derived

NODES_PER_SEED = 8


@dataclass(frozen=True)
class ColumnNorms:
    """The squared norm of each node's column of Â, self-loop included."""

    def __call__(self, data: Unlabelled) -> Tensor:
        def build(folder: Path) -> None:
            # On the host, whose kernel needs no array with an entry for each edge.
            graph = ops.moved(data.graph, torch.device("cpu"))
            share = 1 / (graph.degree + 1)
            sources, sums = ops.tally(graph, ops.arange(len(share), share), share)
            np.save(folder / "norms.npy", share * share.index_add(0, sources, sums))

        folder = derived(data.folder, self, "Weighing the nodes", build)
        return map_array(folder / "norms.npy").to(data.train.device)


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


def _usual_layer_size(data: Unlabelled, options: Options) -> int:
    return NODES_PER_SEED * min(options["batch_size"], data.examples)


class LayerSampler(HopSampler):
    """Keeps about `layer_size` of the frontier's neighbours. A subclass gives each its chance."""

    keeps_frontier = False  # whether the frontier's own nodes are kept without a draw

    def __init__(
        self,
        data: Unlabelled,
        depth: int,
        batch_size: SeedCount,
        layer_size: Annotated[Count, Auto(_usual_layer_size)],
    ) -> None:
        super().__init__(data, depth, batch_size)
        self.layer_size = layer_size
        self.chance = torch.ones_like(self.graph.degree)  # of the nodes that this hop kept

    def reach(self, degree: Tensor) -> Tensor:
        """What a frontier node of this degree adds to each of its neighbours' reach."""
        return 1 / (degree + 1)

    def chances(self, candidates: Tensor, reach: Tensor) -> Tensor:
        raise NotImplementedError

    def corrected(self, edges: ops.Edges, frontier: Tensor) -> ops.Edges:
        return edges.times(1 / self.chance.index_select(0, edges.sources))

    def rescaled(self, edges: ops.Edges, frontier: Tensor) -> ops.Edges:
        """With each row's sum as it is in the whole graph."""
        factors = self.graph.weighted_degree[frontier] / ops.row_sums(edges)
        return edges.times(ops.per_edge(edges, factors))

    def choose(self, frontier: Tensor, hop: int, key: ops.Key) -> ops.Edges:
        candidates, reach = ops.tally(self.graph, frontier, self.reach(self.graph.degree[frontier]))
        chance = self.chances(candidates, reach)
        places = ops.select(ops.arange(len(chance), chance), ops.uniform(key, candidates) < chance)
        kept = candidates[places]
        self.chance[kept] = chance[places]
        if self.keeps_frontier:
            self.chance[frontier] = 1
            kept = torch.cat([kept, frontier])
        return self.corrected(ops.edges_between(self.graph, frontier, kept), frontier)

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "layer_size": self.layer_size}


class FastGCN(LayerSampler):
    """A neighbour's chance follows its column's norm (Chen, Ma and Xiao, 2018)."""

    def prepare(self) -> None:
        self.norms = ColumnNorms()(self.data)

    def chances(self, candidates: Tensor, reach: Tensor) -> Tensor:
        return capped_chances(self.norms.index_select(0, candidates), self.layer_size)


class Ladies(LayerSampler):
    """The norms are over the frontier's rows alone, and rows are rescaled (Zou et al., 2019)."""

    keeps_frontier = True

    def chances(self, candidates: Tensor, reach: Tensor) -> Tensor:
        norms = reach / (self.graph.degree.index_select(0, candidates) + 1)
        return capped_chances(norms, self.layer_size)

    def corrected(self, edges: ops.Edges, frontier: Tensor) -> ops.Edges:
        return self.rescaled(super().corrected(edges, frontier), frontier)
