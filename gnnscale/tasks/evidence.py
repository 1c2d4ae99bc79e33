"""What a pair's surroundings say of it, in the graph without the pair's own edge."""

from functools import cached_property

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.graph import Graph
from gnnscale.core.links import Links

MOST_HOPS = 6
USUAL_BALL = 300  # edges, that a search from a node looks at on average


def hops_for(graph: Graph) -> int:
    """As far as a search is cheap. One hop from each end says no more than common neighbours do."""
    nodes = ops.arange(graph.nodes, graph.indices)[:: graph.nodes // 200 + 1]
    pairs = nodes.unsqueeze(1).repeat(1, 2)
    balls = ops.Balls(graph)
    for hops in range(2, MOST_HOPS + 1):
        if balls.around(pairs, hops)[:, 1].mean() > USUAL_BALL:
            return hops - 1 if hops > 2 else 0
    return MOST_HOPS


class Evidence:
    """The columns that `ProductHead` reads: the two overlaps, the distance, and of each end its
    degree and the edges within `hops` of it.
    """

    WIDTH = 7

    def __init__(self, links: Links, hops: int) -> None:
        self.links = links
        self.graph = links.neighbours
        self.balls = ops.Balls(self.graph)
        self.hops = hops

    def of_pairs(
        self, pairs: Tensor, like: Tensor | None = None, overlaps: Tensor | None = None
    ) -> Tensor:
        """Each source is measured as in the pair that `like` numbers. Or else an edge's, which goes
        without that edge, would stand out among its candidates'.
        """
        is_edge = ops.find_edges(self.graph, *pairs.T) >= 0
        degrees = self.graph.degree[pairs] - is_edge.unsqueeze(1).float()
        closeness, *sizes = self.balls.around(pairs, self.hops).T
        if like is not None:
            degrees[:, 0] = degrees[like, 0]
            sizes[0] = sizes[0][like]
        if overlaps is None:
            overlaps = ops.overlaps(self.graph, pairs)
        return self._columns(overlaps, closeness, [*degrees.T], sizes)

    def of_rows(self, sources: Tensor) -> Tensor:
        """For each source with each target that it has no edge to."""
        targets = self.links.targets
        span = slice(targets.start, targets.stop)
        degrees, sizes = (
            [each[sources, None], each[span]] for each in (self.graph.degree, self._sizes)
        )
        closeness = self.balls.closeness(sources, targets, self.hops)
        overlaps = ops.overlap_rows(self.graph, sources, targets)
        columns = self._columns(overlaps, closeness, degrees, sizes)
        if not (self.links.is_undirected or self.links.is_bipartite):
            # A neighbour by an edge the other way is a candidate, and is read without that edge.
            near = ops.in_edges(self.graph, sources)
            rows = ops.per_edge(near, torch.arange(len(sources)))
            pairs = torch.stack([sources[rows], near.sources], 1)
            columns[rows, near.sources - targets.start] = self.of_pairs(pairs)
        return columns

    @cached_property
    def _sizes(self) -> Tensor:
        nodes = ops.arange(self.graph.nodes, self.graph.indices)
        return self.balls.around(nodes.unsqueeze(1).repeat(1, 2), self.hops)[:, 1]

    def _columns(self, overlaps: Tensor, closeness: Tensor, *of_ends: list[Tensor]) -> Tensor:
        columns = [overlaps[0].log1p(), (20 * overlaps[1]).log1p(), 3 * closeness]
        for ends in of_ends:
            source, target = torch.broadcast_tensors(*(end.log1p() / 2 for end in ends))
            is_either_way = self.links.is_undirected
            columns += (
                [source.minimum(target), source.maximum(target)]
                if is_either_way
                else [source, target]
            )
        return torch.stack(columns).movedim(0, -1)
