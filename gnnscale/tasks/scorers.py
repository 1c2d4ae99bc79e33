"""Ways to score pairs of nodes: a model, and the heuristics that it has to beat."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.dataset import Examples
from gnnscale.core.links import Links
from gnnscale.nn.pair_heads import PairHead
from gnnscale.tasks.embeddings import Embeddings
from gnnscale.tasks.evidence import Evidence
from gnnscale.tasks.task import Allocate, Encode

CHUNK_PAIRS = 2**15


class Scorer(Protocol):
    """It takes and gives tensors on the host."""

    def pairs(self, pairs: Tensor) -> Tensor: ...

    def rows(self, sources: Tensor) -> Tensor:
        """Each source's score with each of the relation's targets."""


@dataclass
class Popularity:
    links: Links

    def pairs(self, pairs: Tensor) -> Tensor:
        degrees = self.links.neighbours.degree[pairs]
        return degrees.prod(1) if self.links.is_undirected else degrees[:, 1]

    def rows(self, sources: Tensor) -> Tensor:
        targets = self.links.targets
        return self.links.neighbours.degree[targets.start : targets.stop].repeat(len(sources), 1)


@dataclass
class Overlap:
    links: Links
    kind: int  # 0 for common neighbours, and 1 for resource allocation

    def pairs(self, pairs: Tensor) -> Tensor:
        return ops.overlaps(self.links.neighbours, pairs)[self.kind]

    def rows(self, sources: Tensor) -> Tensor:
        return ops.overlap_rows(self.links.neighbours, sources, self.links.targets)[self.kind]


def heuristics(links: Links) -> dict[str, Scorer]:
    """Nodes of two kinds have no neighbour in common."""
    overlaps = {"common_neighbors": Overlap(links, 0), "resource_allocation": Overlap(links, 1)}
    return {"popularity": Popularity(links), **({} if links.is_bipartite else overlaps)}


class ModelScorer:
    """Holds the embeddings of some nodes, which for `rows` must include all the targets."""

    def __init__(
        self,
        head: PairHead,
        encode: Encode,
        nodes: Tensor,
        allocate: Allocate,
        links: Links,
        evidence: Evidence | None,
    ) -> None:
        self.head = head
        self.links = links
        self.evidence = evidence
        self.device = next(head.parameters()).device
        self.embeddings = Embeddings(encode, nodes, allocate, links.messages.nodes)

    def outputs(self, examples: Examples) -> Iterator[Tensor]:
        for first in range(0, len(examples), CHUNK_PAIRS):
            part = examples[first : first + CHUNK_PAIRS]
            pairs = part.nodes
            evidence = self.evidence.of_pairs(pairs).to(self.device) if self.evidence else None
            h = self.embeddings.of(pairs.flatten(), self.device)
            rows = torch.arange(pairs.numel(), device=self.device).view(-1, 2)
            yield self.head(h, rows, evidence, ops.moved(part.features, self.device))

    def pairs(self, pairs: Tensor) -> Tensor:
        return torch.cat([outputs[:, 0].cpu() for outputs in self.outputs(Examples(pairs))])

    def rows(self, sources: Tensor) -> Tensor:
        evidence = self.evidence.of_rows(sources).to(self.device) if self.evidence else None
        h = self.embeddings.of(sources, self.device)
        return self.head.against(h, self.candidates, evidence).cpu()

    @cached_property
    def candidates(self) -> Tensor:
        targets = self.links.targets
        first = int(self.embeddings.row_of[targets.start])
        return self.embeddings.table[first : first + len(targets)].to(self.device)
