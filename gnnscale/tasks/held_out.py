"""Held-out links: what each is compared with, and which of them are ranked."""

from dataclasses import replace
from pathlib import Path
from typing import cast

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.dataset import Dataset, Examples
from gnnscale.core.links import TEST, VAL, Links
from gnnscale.tasks.negatives import drawn_negatives, given_negatives
from gnnscale.tasks.ranking import BEATEN, against_negatives, ranks_among_all
from gnnscale.tasks.scorers import Scorer

# The most scores of a source with a candidate: at the end, and in an epoch.
DOT_SCORES = 2**31, 2**27
MLP_SCORES = 2**27, 2**22
FEWEST_RANKED = 100  # edges
FEWEST_TESTED = 400  # a low MRR hangs on the few that rank near the top
NEVER_RANKED = 2**31 - 1  # as a place in a split


def numbered(examples: Examples, split: int) -> Examples:
    """A held-out edge's label is its split, and its place there."""
    places = ops.arange(len(examples), examples.nodes)
    return replace(examples, labels=torch.stack([torch.full_like(places, split), places], 1))


class HeldOut:
    """A split is in a random order, so its first edges are a fixed sample."""

    def __init__(self, data: Dataset, negatives: Path | None, most_scores: tuple[int, int]) -> None:
        self.links = cast(Links, data.links)
        self.edges = {VAL: data.val.nodes, TEST: data.test.nodes}
        self.has_own_negatives = negatives is not None
        if negatives:
            self.negatives = given_negatives(negatives, data)
        else:
            self.negatives = {
                split: drawn_negatives(self.links, len(edges), split)
                for split, edges in self.edges.items()
            }
        self.ranked = {split: self._affordable(split, most_scores[0]) for split in self.edges}
        self.ranked_in_epochs = self._affordable(VAL, most_scores[1])

    def nodes_for(self, examples: Examples) -> Tensor:
        """Those that a scorer must know."""
        splits = cast(Tensor, examples.labels)[:, 0].unique().tolist()
        pairs = torch.cat([examples.nodes, *(self.negatives[split] for split in splits)])
        targets = range(0) if self.has_own_negatives else self.links.targets
        return torch.cat([pairs.flatten(), torch.arange(targets.start, targets.stop).int()])

    def ranking_only(self, count: int, examples: Examples) -> Examples:
        labels = cast(Tensor, examples.labels).clone()
        labels[count:, 1] = NEVER_RANKED
        return replace(examples, labels=labels)

    def columns(self, scorer: Scorer, examples: Examples) -> Tensor:
        """As `Ranking` reads them."""
        splits, places = cast(Tensor, examples.labels).T
        return torch.cat(
            [
                self._columns(
                    scorer, split, examples.nodes[splits == split], places[splits == split]
                )
                for split in splits.unique_consecutive().tolist()
            ]
        )

    def _columns(self, scorer: Scorer, split: int, edges: Tensor, places: Tensor) -> Tensor:
        negatives = scorer.pairs(self.negatives[split])
        first = against_negatives(scorer.pairs(edges), negatives, len(self.edges[split]))
        if self.has_own_negatives:
            twice_ahead = (2 * len(negatives) * (1 - first[:, BEATEN, None])).round()
            return torch.cat([first, (1 + twice_ahead / 2).expand(-1, 3)], 1)
        is_ranked = places < self.ranked[split]
        ranked = ranks_among_all(scorer, self.links, self._queries(edges[is_ranked]), split)
        queries = torch.full((len(edges), 3 * self._ways), torch.nan)
        queries[is_ranked] = torch.cat(ranked.tensor_split(self._ways), 1)
        return torch.cat([first, queries], 1)

    def _affordable(self, split: int, most_scores: int) -> int:
        edges = self.edges[split]
        sources = ops.ascending(self._queries(edges)[:, 0].contiguous())
        most_sources = most_scores // len(self.links.targets)
        if self.has_own_negatives or len(sources) <= most_sources:
            return len(edges)
        fewest = FEWEST_TESTED if split == TEST else FEWEST_RANKED
        return min(len(edges), max(most_sources // self._ways, fewest))

    @property
    def _ways(self) -> int:
        return 1 + self.links.is_undirected

    def _queries(self, edges: Tensor) -> Tensor:
        return torch.cat([edges, edges.flip(1)]) if self.links.is_undirected else edges
