"""ShaDow: a subgraph of its own around each seed, whatever the model's depth."""

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.batch import Batch
from gnnscale.errors import UserError
from gnnscale.graph import Dataset
from gnnscale.sampling.blocks import exact_blocks
from gnnscale.sampling.hops import Neighbor


class Shadow(Neighbor):
    """A seed's scope is the nodes that neighbour sampling reaches in `len(fanouts)` hops."""

    evaluates_itself = True

    def __init__(
        self, data: Dataset, depth: int, batch_size: int = 256, fanouts: int | list[int] = 10
    ) -> None:
        if data.graph.types:
            raise UserError(
                "sampler=shadow does not take typed graphs. Use neighbor, hgt_budget or cluster."
            )
        super().__init__(data, 2, batch_size, fanouts)
        self.depth = depth

    def batch(self, items: Tensor, key: ops.Key) -> Batch:
        # A pair of a scope and a node is one number, so that sorting groups the scopes.
        scopes = torch.arange(len(items) + 1, device=items.device) << 32
        seeds = scopes[:-1] | items
        found = [seeds]
        for hop in range(len(self.fanouts)):
            edges = self.choose(found[-1].int(), hop, key.fold(hop))
            found.append(ops.ascending(ops.per_edge(edges, found[-1] >> 32 << 32) | edges.sources))
        pairs = ops.ascending(torch.cat(found))
        members = pairs.int()
        edges = ops.induce_scopes(self.graph, torch.searchsorted(pairs, scopes), members)
        union = ops.graph_of(edges, self.graph.symmetric)
        rows = torch.searchsorted(pairs, seeds, out_int32=True)
        return Batch(exact_blocks(union, rows, self.depth, union.strength, members), items)
