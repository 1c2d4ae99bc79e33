"""Neighbour sampling with a control variate (VR-GCN; Chen, Zhu and Song, 2018)."""

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.batch import Batch, Block
from gnnscale.core.options import Options
from gnnscale.core.traits import ModelTraits
from gnnscale.errors import UserError
from gnnscale.sampling.hops import FanoutSampler


class ControlVariate(FanoutSampler):
    """Aggregates the history over all neighbours, plus `h - history` over the sampled ones.

    The input layer is exact, since features need no history.
    """

    uses_history = True
    forgets_edges = False

    @classmethod
    def check(cls, options: Options, model: ModelTraits) -> None:
        super().check(options, model)
        if not model.is_linear:
            raise UserError(
                "sampler=control_variate needs one linear aggregate: use model=gcn, or model=sage "
                "with aggregator mean or sum. sampler=gas keeps a history too, and works with "
                "every model."
            )

    def batch(self, items: Tensor, key: ops.Key) -> Batch:
        graph = self.graph
        frontier = items
        blocks: list[Block] = []
        for hop in range(self.depth - 1):
            sampled = self.choose(frontier, hop, key.fold(hop))
            every = ops.in_edges(graph, frontier)
            fresh, fresh_rows = ops.relabel(frontier, sampled.sources, graph.nodes)
            stored, every_rows = ops.relabel(frontier[:0], every.sources, graph.nodes)
            _, sampled_rows = ops.relabel(stored, sampled.sources, graph.nodes)
            minus = torch.full_like(sampled_rows, -1, dtype=torch.float32)
            edges = ops.join(
                every._replace(sources=every_rows + len(fresh)),
                sampled._replace(sources=sampled_rows + len(fresh)).times(minus),
                sampled._replace(sources=fresh_rows),
            )
            ids = torch.cat([fresh, stored])
            own = ops.arange(len(frontier), frontier)
            blocks.insert(
                0, ops.block_of(edges, own, graph.weighted_degree.index_select(0, ids), ids)
            )
            frontier = fresh
        first = ops.block_of(ops.in_edges(graph, frontier), frontier, graph.weighted_degree)
        return Batch([first, *blocks], items)
