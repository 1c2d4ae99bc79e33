"""Heads that score a pair of nodes."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gnnscale import ops
from gnnscale.nn.heads import Head

LENGTH = 4.0  # of a row, as an MLP reads it
CHUNK_FLOATS = 2**19  # of the hidden units of many pairs, which then stay in cache


class PairHead(Head):
    """`evidence` has a last axis of its own. `features` are each pair's own."""

    def forward(
        self,
        h: Tensor,
        rows: Tensor,
        evidence: Tensor | None = None,
        features: Tensor | None = None,
    ) -> Tensor:
        raise NotImplementedError

    def against(self, sources: Tensor, candidates: Tensor, evidence: Tensor | None) -> Tensor:
        """The score of each source's row with each candidate's."""
        raise NotImplementedError


class DotHead(PairHead):
    """h_u . h_v + b. Where the order of like nodes counts, h_u first goes through a linear map."""

    def __init__(self, width: int, outputs: int, is_ordered: bool, features: int = 0) -> None:
        super().__init__(width, outputs)
        self.features = nn.Linear(features, outputs, bias=False) if features else None
        self.turn = nn.Parameter(torch.eye(width)) if is_ordered else None
        self.outputs = nn.Linear(width, outputs) if outputs > 1 else None
        self.bias = nn.Parameter(torch.zeros(1))

    def forward(
        self,
        h: Tensor,
        rows: Tensor,
        evidence: Tensor | None = None,
        features: Tensor | None = None,
    ) -> Tensor:
        sources, targets = _ends(h, rows)
        product = self.turned(sources) * targets
        scores = (self.outputs(product) if self.outputs else product.sum(1, True)) + self.bias
        return scores + self.features(features) if self.features else scores

    def against(self, sources: Tensor, candidates: Tensor, evidence: Tensor | None) -> Tensor:
        sources = self.turned(sources)
        if not sources.requires_grad:  # ranking has too many candidates to repack for a few rows
            return F.linear(sources, candidates).add_(self.bias)
        return ops.linear(sources, candidates.T[None], self.bias.repeat(len(candidates)))

    def turned(self, sources: Tensor) -> Tensor:
        return sources if self.turn is None else sources @ self.turn


class ProductHead(PairHead):
    """An MLP on h_u * h_v and the two rows (Ma, Wang and Zhang, 2024).

    `by_cosine` brings the rows to one length, whatever the features' units, and adds their cosine.
    It reads so many columns of `evidence` too; `for_links`, it starts from the second.
    """

    def __init__(
        self,
        width: int,
        outputs: int,
        is_ordered: bool,
        hidden: int,
        evidence: int,
        by_cosine: bool,
        for_links: bool,
        features: int = 0,
    ) -> None:
        super().__init__(width, outputs)
        self.product = nn.Linear(width, hidden)
        self.source = nn.Linear(width, hidden, bias=False)
        self.target = nn.Linear(width, hidden, bias=False) if is_ordered else None
        self.out = nn.Linear(hidden, outputs)
        self.features = nn.Linear(features, hidden, bias=False) if features else None
        self.cosine = nn.Parameter(torch.ones(1)) if by_cosine else None
        if evidence:
            self.evidence = nn.Linear(evidence, hidden, bias=False)
            self.skip = nn.Parameter(torch.zeros(evidence, outputs))
            self.skip.data[1] = for_links

    def forward(
        self,
        h: Tensor,
        rows: Tensor,
        evidence: Tensor | None = None,
        features: Tensor | None = None,
    ) -> Tensor:
        sources, targets = _ends(self._scaled(h), rows)
        product = sources * targets
        units = self.product(product) + self.source(sources) + (self.target or self.source)(targets)
        if self.features:
            units = units + self.features(features)
        scores = self._finish(units, evidence)
        return scores if self.cosine is None else scores + self.cosine * product.sum(1, True)

    def against(self, sources: Tensor, candidates: Tensor, evidence: Tensor | None) -> Tensor:
        """A source's row is folded into the first weight, so that no product of a pair is made."""
        hidden = self.out.in_features
        height = min(len(candidates), 1024)
        step = max(1, CHUNK_FLOATS // (height * hidden))
        sources = self._scaled(sources)
        scores = sources.new_zeros(len(sources), len(candidates))
        for start in range(0, len(candidates), height):
            part = slice(start, start + height)
            rows = self._scaled(candidates[part])
            if self.cosine is not None:
                scores[:, part] = F.linear(self.cosine * sources, rows)
            for first in range(0, len(sources), step):
                some = slice(first, first + step)
                weight = (
                    sources[some, None] * self.product.weight + (self.target or self.source).weight
                )
                bias = self.source(sources[some]) + self.product.bias
                units = ops.linear(rows, weight.flatten(0, 1).T[None], bias.flatten())
                units = units.view(-1, hidden)
                known = (
                    None if evidence is None else evidence[some, part].transpose(0, 1).flatten(0, 1)
                )
                scores[some, part] += self._finish(units, known).view(len(rows), -1).T
        return scores

    def _scaled(self, rows: Tensor) -> Tensor:
        return rows if self.cosine is None else F.normalize(rows) * LENGTH

    def _finish(self, units: Tensor, evidence: Tensor | None) -> Tensor:
        if evidence is None:
            return self.out(units.relu_())
        units = units.addmm_(evidence, self.evidence.weight.T)
        return self.out(units.relu_()) + evidence @ self.skip


def _ends(h: Tensor, rows: Tensor) -> tuple[Tensor, ...]:
    """One gather, so that the gradient is one array."""
    return h.index_select(0, rows.T.flatten()).chunk(2)
