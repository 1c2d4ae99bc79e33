"""HGT's budget sampler (Hu, Dong, Wang and Sun, 2020)."""

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.sampling.importance import LayerSampler, capped_chances


class HGTBudget(LayerSampler):
    """About `layer_size` nodes of each type a layer, so that no rare type starves.

    A node's chance follows the square of its budget: the sum of 1 / d over the frontier nodes that
    it points at. There is no correction; each row is only rescaled to its whole sum.
    """

    keeps_frontier = True

    def reach(self, degree: Tensor) -> Tensor:
        return 1 / degree.clamp(min=1)

    def chances(self, candidates: Tensor, reach: Tensor) -> Tensor:
        types = self.graph.types
        chances = torch.empty_like(reach)
        kinds = types.of(candidates) if types else torch.zeros_like(candidates)
        for kind in range(len(types.names) if types else 1):
            places = ops.select(ops.arange(len(kinds), kinds), kinds == kind)
            chances[places] = capped_chances(reach[places].square(), self.layer_size)
        return chances

    def corrected(self, edges: ops.Edges, frontier: Tensor) -> ops.Edges:
        return self.rescaled(edges, frontier)
