"""ShaDow (Zeng et al., 2021): a subgraph of its own around each seed, whatever the depth."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.batch import Batch, Scope
from gnnscale.errors import UserError
from gnnscale.runtime.console import track
from gnnscale.sampling.blocks import exact_blocks
from gnnscale.sampling.hops import Fanouts, Neighbor, SeedCount
from gnnscale.sampling.sampler import Sampler, Unlabelled


class Shadow(Sampler):
    """A seed's scope is the nodes that neighbour sampling reaches in `len(fanouts)` hops."""

    takes_seeds = True
    has_scopes = True

    def __init__(
        self, data: Unlabelled, depth: int, batch_size: SeedCount = 256, fanouts: Fanouts = 10
    ) -> None:
        if data.graph.types:
            raise UserError(
                "sampler=shadow does not take typed graphs. Use neighbor, hgt_budget or cluster."
            )
        self.neighbor = Neighbor(data, 2, batch_size, fanouts)
        super().__init__(data, depth, self.neighbor.items, batch_size)

    def batch(self, items: Tensor, key: ops.Key) -> Batch:
        union, rows, ids = self._scope(items, key)
        return Batch(exact_blocks(union, rows, self.depth, union.weighted_degree, ids), items)

    def scopes(self, nodes: Tensor) -> Iterator[Scope]:
        """With one key, so that a node's subgraph never changes."""
        key = ops.Key.of(0, device=nodes.device)
        for seeds in track(nodes.split(self.batch_size), "Evaluating"):
            yield self._scope(seeds, key)

    def _scope(self, seeds: Tensor, key: ops.Key) -> Scope:
        # A pair of a scope and a node is one number, so that sorting groups the scopes.
        scopes = torch.arange(len(seeds) + 1, device=seeds.device) << 32
        reached = [scopes[:-1] | seeds]
        for hop in range(len(self.neighbor.fanouts)):
            edges = self.neighbor.choose(reached[-1].int(), hop, key.fold(hop))
            scope_of_edge = ops.per_edge(edges, reached[-1] >> 32 << 32)
            reached.append(ops.ascending(scope_of_edge | edges.sources))
        pairs = ops.ascending(torch.cat(reached))
        members = pairs.int()
        edges = ops.induce_scopes(self.graph, torch.searchsorted(pairs, scopes), members)
        rows = torch.searchsorted(pairs, reached[0], out_int32=True)
        return Scope(ops.graph_of(edges, self.graph.symmetric), rows, members)

    def settings(self) -> dict[str, Any]:
        return self.neighbor.settings()
