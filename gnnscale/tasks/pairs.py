"""What tasks on pairs of nodes share: the relation, the head, and hiding a batch's own edges."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Literal, cast

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.batch import Batch, Block
from gnnscale.core.dataset import Dataset, Examples
from gnnscale.core.graph import Graph
from gnnscale.core.links import Links
from gnnscale.core.options import Auto, Name
from gnnscale.core.schema import Schema
from gnnscale.nn import Head
from gnnscale.nn.options import Width
from gnnscale.nn.pair_heads import DotHead, PairHead, ProductHead
from gnnscale.tasks.evidence import Evidence, hops_for
from gnnscale.tasks.noise import Draw
from gnnscale.tasks.objectives import check_finite
from gnnscale.tasks.scorers import ModelScorer
from gnnscale.tasks.task import Allocate, Encode, Task

MOST_HIDDEN = 0.2  # of the edges at hand, in one step
APART_SHARE = 0.3  # of the training edges, where a batch's own cannot be hidden

HeadName = Annotated[Literal["dot", "mlp", "common"], Auto(lambda *_: "common")]


@dataclass(frozen=True, eq=False)
class Pairs(Examples):
    """A step's targets."""

    edges: Tensor | None = None  # those that are the graph's, by their nodes' ids
    evidence: Tensor | None = None  # for each pair, or each with each candidate before that
    noise_odds: Tensor | None = None  # see `Noise.log_odds`
    candidates: Tensor | None = None  # for a softmax
    is_known: Tensor | None = None  # whether a pair's source has an edge to a candidate


class PairTask(Task):
    """Its bookkeeping is on the host, whichever device trains."""

    links: Links
    by_cosine = False
    kept_scorer: ModelScorer | None = None

    def set_up(
        self, schema: Schema, relation: Name | None, head: HeadName, head_width: Width, hide: bool
    ) -> None:
        self.relation = None if relation is None else str(relation)
        if relation is None and schema.types and schema.split_relation is not None:
            # A graph to predict on need not have the column that told.
            self.relation = schema.types.title(schema.types.relations[schema.split_relation])
        self.head_name = head
        self.own_features = schema.example_features
        self.head_width = head_width
        self.hides = hide
        self.head = self._new_head

    def attach(self, data: Dataset, allocate: Allocate) -> None:
        assert data.links is not None
        self.links = data.links
        self.nodes = data.graph.nodes  # with any virtual one
        self.training = data.train
        self.allocate = allocate
        self.evidence = None
        if self.head_name == "common":
            self.evidence = Evidence(data.links, hops_for(data.links.neighbours))
        self.evidence_width = Evidence.WIDTH if self.evidence else 0

    def _new_head(self, width: int | None, outputs: int) -> Head:
        assert width is not None
        links = self.links
        outputs = len(self.objective.classes)
        is_ordered = self.subject == "edges" or not links.is_undirected  # a row has a first end
        if self.head_name == "dot":
            return DotHead(width, outputs, is_ordered and not links.is_bipartite, self.own_features)
        head = ProductHead(
            width,
            outputs,
            is_ordered,
            self.head_width,
            self.evidence_width,
            self.by_cosine,
            self.subject == "links",
            self.own_features,
        )
        if self.evidence:
            head.register_buffer("hops", torch.tensor(self.evidence.hops))
        return head

    def select(self, examples: Examples, items: Tensor, key: ops.Key) -> tuple[Tensor, Examples]:
        draw = Draw(key)
        chosen = self._few(items.cpu(), len(examples), draw)
        seeds, targets = self._as_rows(self.targets(self.training[chosen], draw), None)
        return seeds.to(items.device), targets

    def among(self, examples: Examples, seeds: Tensor, key: ops.Key) -> Examples:
        seeds = seeds.cpu()
        draw = Draw(key, seeds)
        edges = ops.in_edges(self._by_source, seeds)
        _, rows = ops.relabel(seeds, edges.sources, self.nodes)
        within = cast(Tensor, edges.edge_ids)[rows < len(seeds)]
        if not len(within):
            return examples[:0]
        chosen = self._few(within, len(within), draw)
        return self._as_rows(self.targets(self.training[chosen], draw), seeds)[1]

    def targets(self, chosen: Examples, draw: Draw) -> Pairs:
        """By their nodes' ids."""
        raise NotImplementedError

    def as_targets(self, examples: Examples) -> tuple[Tensor, Examples]:
        evidence = self.evidence_of(examples.nodes)
        return self._as_rows(
            Pairs(examples.nodes, features=examples.features, evidence=evidence), None
        )

    def apply(self, head: Head, h: Tensor, targets: Examples) -> Tensor:
        assert isinstance(targets, Pairs)
        return head(h, targets.nodes, targets.evidence, targets.features)

    def without_targets(self, batch: Batch, targets: Examples) -> Batch:
        if not self._must_hide or not isinstance(targets, Pairs):
            return batch
        links = self.links
        relations = sorted({links.relation, links.reverse})
        hidden = ops.Hidden.among(links.messages, cast(Tensor, targets.edges), relations)
        hidden = hidden._replace(nodes=self.nodes)
        shown: dict[Block, Block] = {
            block: ops.hide_edges(block, hidden) for block in dict.fromkeys(batch.blocks)
        }
        first, *rest = (shown[block] for block in batch.blocks)
        return replace(batch, blocks=[first, *rest])

    def scorer(self, head: Head, encode: Encode, nodes: Tensor) -> ModelScorer:
        """For pairs of those nodes."""
        if self.kept_scorer:
            return self.kept_scorer
        if self.evidence:  # a trained head looks as far as it did, in any graph
            self.evidence.hops = int(head.get_buffer("hops"))
        scorer = ModelScorer(
            cast(PairHead, head), encode, nodes, self.allocate, self.links, self.evidence
        )
        if self.predicts:
            check_finite(scorer.embeddings.table)
        return scorer

    def keep_scorer(self, head: Head, encode: Encode, home: torch.device) -> None:
        """For weights that will not change."""
        nodes = torch.arange(self.links.messages.nodes, dtype=torch.int32, device=home)
        self.kept_scorer = self.scorer(head, encode, nodes)

    def pair_outputs(self, head: Head, encode: Encode, examples: Examples) -> Iterator[Tensor]:
        """The head's, for each pair."""
        yield from self.scorer(head, encode, examples.nodes).outputs(ops.moved(examples, ops.HOST))

    def outputs(self, head: Head, encode: Encode, examples: Examples) -> Iterator[Tensor]:
        return self.pair_outputs(head, encode, examples)

    def evidence_of(self, pairs: Tensor, overlaps: Tensor | None = None) -> Tensor | None:
        return self.evidence.of_pairs(pairs, overlaps=overlaps) if self.evidence else None

    @property
    def _must_hide(self) -> bool:
        return self.hides and not self.learns_apart

    def _few(self, items: Tensor, at_hand: int, draw: Draw) -> Tensor:
        """Hiding all the edges at hand would leave no message."""
        most = int(MOST_HIDDEN * at_hand) + 1
        if not self._must_hide or len(items) <= most:
            return items
        return items[torch.randperm(len(items), generator=draw.generator)[:most]]

    def _as_rows(self, pairs: Pairs, seeds: Tensor | None) -> tuple[Tensor, Pairs]:
        ids = pairs.nodes.flatten()
        if pairs.candidates is not None:
            ids = torch.cat([ids, pairs.candidates])
        seeds, rows = ops.relabel(ids[:0] if seeds is None else seeds, ids, self.nodes)
        ends, candidates = rows.tensor_split([pairs.nodes.numel()])
        pairs = replace(pairs, nodes=ends.view(-1, 2))
        return seeds, pairs if pairs.candidates is None else replace(pairs, candidates=candidates)

    @cached_property
    def _by_source(self) -> Graph:
        """The training examples as edges, whose ids are their numbers."""
        sources, order = self.training.nodes[:, 0].sort(stable=True)
        indptr = torch.searchsorted(sources, ops.arange(self.links.messages.nodes + 1, sources))
        targets = self.training.nodes[order, 1]
        return Graph(indptr, targets, False, edge_ids=order, gives_edge_ids=True)
