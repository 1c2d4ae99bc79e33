"""The non-edges that a step's edges are told apart from."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.links import Links, degrees_of


class Draw:
    """A step's chances. Where a sampler has chosen the `seeds`, no other node may be drawn."""

    def __init__(self, key: ops.Key, seeds: Tensor | None = None) -> None:
        self.key = key
        self.seeds = seeds
        self.generator = torch.Generator().manual_seed(int(key) % 2**63)

    def nodes(self, span: range, count: int) -> Tensor:
        """Evenly."""
        if self.seeds is None:
            return torch.randint(span.start, span.stop, (count,), generator=self.generator).int()
        fitting = self.seeds[(self.seeds >= span.start) & (self.seeds < span.stop)]
        return fitting[torch.randint(len(fitting), (count,), generator=self.generator)]


@dataclass(frozen=True)
class Noise:
    """For each edge, `even` pairs with any target, and `hard` each with a popular and a near one.

    In a large graph an even one is hardly ever a serious rival, so those alone would not teach
    a model the order of the best candidates.
    """

    links: Links
    even: int
    hard: int

    def pairs(self, edges: Tensor, draw: Draw) -> Tensor:
        links = self.links
        sources, targets = edges.T.contiguous()
        # Each drawn node is in several pairs, so that a batch has few more seeds.
        others = draw.nodes(links.targets, len(edges))
        strangers = draw.nodes(links.sources, len(edges)) if links.is_bipartite else others
        ends = [
            (strangers if turn % 2 else sources, others.roll(turn)) for turn in range(self.even)
        ]
        for turn in range(self.hard):
            near = ops.walk(links.neighbours, sources, 2, draw.key.to(ops.HOST).fold(turn))[-1]
            popular = targets[torch.randperm(len(targets), generator=draw.generator)]
            ends += [(sources, popular), (sources, near)]
        return torch.cat([torch.stack(each, 1) for each in ends])

    def log_odds(self, pairs: Tensor, is_message: Tensor, overlaps: Tensor) -> Tensor:
        """How much likelier each pair is to be drawn than if both its ends were drawn evenly.

        Taken off its score, that lets a model learn the chance of an edge, and not that of the
        drawing (Gutmann and Hyvarinen, 2010). Every pair's ends count it among their edges, so
        that the odds do not give an edge away, and are never 0.
        """
        _, nearness = overlaps
        ways = (pairs, pairs.flip(1)) if self.links.is_undirected else (pairs,)
        odds = torch.stack([self._odds(each, 1 - is_message.float(), nearness) for each in ways])
        return torch.log(odds.mean(0) / self.even)

    def _odds(self, pairs: Tensor, lacking: Tensor, nearness: Tensor) -> Tensor:
        """A walk of two steps gets there by the resource allocation index over the degree."""
        links = self.links
        sources, targets = pairs.T
        activity = (degrees_of(*links.targets_of(sources)) + lacking) / links.mean_degree
        popularity = (degrees_of(*links.sources_of(targets)) + lacking) / links.mean_degree
        by_walk = len(links.targets) * nearness / (links.neighbours.degree[sources] + lacking)
        with_strangers = self.even // 2
        with_sources = self.even - with_strangers + self.hard * (popularity + by_walk)
        return with_strangers + activity * with_sources
