"""Samplers that choose the edges of each hop: neighbour sampling and LABOR."""

from typing import Any

from torch import Tensor

from gnnscale import ops
from gnnscale.batch import Batch
from gnnscale.graph import Dataset
from gnnscale.sampling.blocks import sampled_blocks
from gnnscale.sampling.sampler import Sampler


class HopSampler(Sampler):
    """Starts from `batch_size` training nodes. A subclass says which edges each hop takes."""

    def __init__(self, data: Dataset, depth: int, batch_size: int = 1024) -> None:
        super().__init__(data, depth, data.train, batch_size)

    def choose(self, frontier: Tensor, hop: int, key: ops.Key) -> ops.Edges:
        """Incoming edges of the frontier, each weighted by 1 over its chance. Hop 0 is the seeds'."""
        raise NotImplementedError

    def batch(self, items: Tensor, key: ops.Key) -> Batch:
        def choose(frontier: Tensor, hop: int) -> ops.Edges:
            return self.choose(frontier, hop, key.fold(hop))

        return Batch(sampled_blocks(self.graph, items, self.depth, choose), items)

    @property
    def seeds_per_step(self) -> int:
        return self.batch_size


class Neighbor(HopSampler):
    """GraphSAGE's sampler: `fanouts[hop]` distinct neighbours of each node, or all for -1."""

    def __init__(
        self, data: Dataset, depth: int, batch_size: int = 1024, fanouts: int | list[int] = 10
    ) -> None:
        super().__init__(data, depth, batch_size)
        self.fanouts = [fanouts] * depth if isinstance(fanouts, int) else fanouts

    def choose(self, frontier: Tensor, hop: int, key: ops.Key) -> ops.Edges:
        if self.fanouts[hop] < 0:
            return ops.in_edges(self.graph, frontier)
        return self.draw(frontier, self.fanouts[hop], key)

    def draw(self, frontier: Tensor, fanout: int, key: ops.Key) -> ops.Edges:
        return ops.sample_edges(self.graph, frontier, fanout, key)

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "fanouts": self.fanouts}


class Labor(Neighbor):
    """LABOR-0: one draw for each source, shared by every destination, so neighbourhoods overlap."""

    def draw(self, frontier: Tensor, fanout: int, key: ops.Key) -> ops.Edges:
        edges = ops.thin_edges(self.graph, frontier, fanout, key)
        weight = (self.graph.degree.index_select(0, frontier) / fanout).clamp(min=1)
        return edges.times(ops.per_edge(edges, weight))
