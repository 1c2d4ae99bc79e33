"""Neighbour sampling with a control variate (VR-GCN)."""

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.batch import Batch, Block
from gnnscale.sampling.hops import Neighbor


class ControlVariate(Neighbor):
    """Aggregates the history over all neighbours, plus `h - history` over the sampled ones.

    The input layer is exact, since features need no history.
    """

    uses_history = True

    def batch(self, items: Tensor, key: ops.Key) -> Batch:
        graph, frontier = self.graph, items
        blocks: list[Block] = []
        for hop in range(self.depth - 1):
            sampled, every = (
                self.choose(frontier, hop, key.fold(hop)),
                ops.in_edges(graph, frontier),
            )
            fresh, fresh_rows = ops.relabel(frontier, sampled.sources, graph.nodes)
            stored, every_rows = ops.relabel(frontier[:0], every.sources, graph.nodes)
            _, sampled_rows = ops.relabel(stored, sampled.sources, graph.nodes)
            minus = torch.full_like(sampled_rows, -1, dtype=torch.float32)
            edges = ops.join(
                every._replace(sources=every_rows + len(fresh)),
                sampled._replace(sources=sampled_rows + len(fresh)).times(minus),
                sampled._replace(sources=fresh_rows),
            )
            ids, own = torch.cat([fresh, stored]), ops.arange(len(frontier), frontier)
            blocks.insert(0, ops.block_of(edges, own, graph.strength.index_select(0, ids), ids))
            frontier = fresh
        return Batch(
            [ops.block_of(ops.in_edges(graph, frontier), frontier, graph.strength), *blocks], items
        )
