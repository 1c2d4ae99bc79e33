"""Which pairs of nodes will be joined."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, cast

import torch
import torch.nn.functional as F
from torch import Tensor

from gnnscale import ops
from gnnscale.core.dataset import Dataset, Examples
from gnnscale.core.links import TEST, TRAIN, VAL
from gnnscale.core.options import Auto, Count, Name, Options, Positive, Seed, Share
from gnnscale.core.schema import Schema
from gnnscale.errors import UserError
from gnnscale.nn import Head
from gnnscale.nn.options import Width
from gnnscale.nn.pair_heads import PairHead
from gnnscale.tasks.metrics import RANKINGS
from gnnscale.tasks.negatives import drawn_negatives, given_negatives
from gnnscale.tasks.objectives import Judged
from gnnscale.tasks.options import Chance
from gnnscale.tasks.pairs import APART_SHARE, Draw, HeadName, Pairs, PairTask
from gnnscale.tasks.ranking import LinkMetric, Ranking, against_negatives, ranks_among_all
from gnnscale.tasks.scorers import Scorer, heuristics
from gnnscale.tasks.task import Allocate, Encode
from gnnscale.transforms.holdout import HoldOut, check_splittable
from gnnscale.transforms.relations import relation_named

# The most scores of a source with a candidate, for a dot product and for an MLP.
MOST_FINAL_SCORES = 2**31, 2**27
MOST_EPOCH_SCORES = 2**27, 2**22
FEWEST_RANKED = 100  # edges
NEVER_RANKED = 2**31 - 1  # as a place in a split


def _metric(stored: Dataset, options: Options) -> str:
    types = stored.schema.types
    relation = types and types.relations[relation_named(stored, options["relation"])]
    is_bipartite = relation and relation.source != relation.destination
    return "recall@20" if is_bipartite and not options["negatives"] else "mrr"


def _negatives_per_edge(stored: Dataset, options: Options) -> int:
    if options["loss"] == "binary":
        return 2
    return 1024 if options["head"] == "dot" else 32


class LinkTask(PairTask):
    """A held-out edge's label is its split, and its place there."""

    subject = "links"
    needs_labels = False

    def __init__(
        self,
        schema: Schema,
        relation: Name | None = None,
        negatives: Name | None = None,
        metric: Annotated[LinkMetric, Auto(_metric)] = "mrr",
        val_share: Chance = 0.05,
        test_share: Chance = 0.1,
        split_seed: Seed = 0,
        head: HeadName = "common",
        head_width: Width = 32,
        cosine: Annotated[bool, Auto(lambda *_: False)] = False,
        loss: Annotated[Literal["binary", "softmax"], Auto(lambda *_: "binary")] = "binary",
        negatives_per_edge: Annotated[Count, Auto(_negatives_per_edge)] = 2,
        own_share: Share = 0.5,
        temperature: Positive = 0.1,
        hide: bool = True,
        baselines: bool = True,
    ) -> None:
        if val_share + test_share >= 1:
            raise UserError(
                "task.val_share and task.test_share leave no edge to train on. Lower them."
            )
        if negatives and metric.startswith(("recall", "ndcg")):
            raise UserError(
                f"task.metric={metric} ranks every candidate, and not those of task.negatives. "
                "Use mrr or hits@K, or remove the negatives."
            )
        self.set_up(schema, relation, head, head_width, hide)
        self.objective = Ranking(metric, has_lists=not negatives)
        self.by_cosine = cosine
        self.has_baselines = baselines
        self.negatives_file = Path(str(negatives)) if negatives else None
        self.shares = val_share, test_share
        self.split_seed = split_seed
        self.is_binary = loss == "binary"
        self.negatives_per_edge = negatives_per_edge
        self.own_share = own_share
        self.temperature = temperature

    @classmethod
    def locate(cls, options: Options) -> Options:
        if options.get("negatives") is None:
            return options
        return {
            **options,
            "negatives": str(Path(str(options["negatives"])).expanduser().absolute()),
        }

    def dataset(self, stored: Dataset) -> Dataset:
        relation = relation_named(stored, self.relation)
        stored = replace(stored, schema=replace(stored.schema, classes=[], label_scale=None))
        if self.predicts:
            return HoldOut(relation, keeps_all=True)(stored)
        data = HoldOut(relation, *self.shares, self.split_seed, APART_SHARE * self.learns_apart)(
            stored
        )
        check_splittable(data)
        return replace(data, val=_numbered(data.val, VAL), test=_numbered(data.test, TEST))

    def attach(self, data: Dataset, allocate: Allocate) -> None:
        super().attach(data, allocate)
        self.data = data
        if not self.predicts:
            self.negatives  # noqa: B018 (so that a wrong file stops the run before it trains)

    @cached_property
    def negatives(self) -> dict[int, Tensor]:
        """The non-edges that each split's edges are compared with."""
        if self.negatives_file:
            return given_negatives(self.negatives_file, self.data)
        sizes = {VAL: len(self.data.val), TEST: len(self.data.test)}
        return {part: drawn_negatives(self.links, size, part) for part, size in sizes.items()}

    def targets(self, chosen: Examples, draw: Draw, generator: torch.Generator) -> Pairs:
        links = self.links
        edges = chosen.nodes
        if links.is_undirected:
            edges = edges.where(torch.rand(len(edges), 1, generator=generator) < 0.5, edges.flip(1))
        if not self.is_binary:
            return self._with_candidates(edges, draw)
        # Each drawn node is in several negatives, so that a batch has few more seeds.
        others = draw(links.targets, len(edges))
        strangers = draw(links.sources, len(edges)) if links.is_bipartite else others
        negatives = torch.cat(
            [
                torch.stack([strangers if turn % 2 else edges[:, 0], others.roll(turn)], 1)
                for turn in range(self.negatives_per_edge)
            ]
        )
        pairs = torch.cat([edges, negatives[~self._are_trained_on(negatives)]])
        labels = torch.arange(len(pairs)) < len(edges)
        return Pairs(pairs, labels, edges, self.evidence_of(pairs))

    def _with_candidates(self, edges: Tensor, draw: Draw) -> Pairs:
        """The batch's own targets are as popular as the right answers, and so are harder."""
        links = self.links
        nodes = links.messages.nodes
        count = self.negatives_per_edge
        own = ops.distinct(edges[:, 1].contiguous(), nodes)[: round(self.own_share * count)]
        candidates = ops.distinct(torch.cat([own, draw(links.targets, count)]), nodes)[:count]
        sources, rows = ops.relabel(own[:0], edges[:, 0].contiguous(), nodes)
        known = ops.in_edges(*links.sources_of(candidates))
        columns = ops.arange(len(candidates), candidates)
        places = ops.relabel(sources, torch.cat([known.sources, candidates]), nodes)[1]
        is_known = torch.zeros(len(sources) + 1, len(candidates), dtype=torch.bool)
        is_known[
            places.clamp_(max=len(sources)), torch.cat([ops.per_edge(known, columns), columns])
        ] = True
        is_known = is_known.index_select(0, rows) | (edges[:, 1:] == candidates)
        evidence = None
        if self.evidence:
            pairs = torch.cat([edges, torch.cartesian_prod(edges[:, 0], candidates)])
            evidence = self.evidence.of_pairs(pairs)
        return Pairs(edges, None, edges, evidence, candidates, is_known)

    def _are_trained_on(self, pairs: Tensor) -> Tensor:
        """Only those are avoided: which pairs are held out must change nothing."""
        links = self.links
        sources, targets = pairs.T
        are_known = (ops.find_edges(*links.targets_of(sources), targets) >= 0) | (
            sources == targets
        )
        if self.learns_apart:
            places = ops.find_edges(links.apart, sources, targets)
            are_known |= (places >= 0) & (cast(Tensor, links.apart.relation)[places] == TRAIN)
        return are_known

    def loss(self, head: Head, h: Tensor, targets: Examples, seed_weight: Tensor | None) -> Tensor:
        assert isinstance(targets, Pairs) and isinstance(head, PairHead)
        if targets.candidates is None:
            scores = head(h, targets.nodes, targets.evidence)[:, 0]
            return F.binary_cross_entropy_with_logits(scores, cast(Tensor, targets.labels).float())
        if self.head_name == "dot":  # it learns cosines, and ranks by lengths too
            h = F.normalize(h) * self.temperature**-0.5
        own = others = None
        if targets.evidence is not None:
            own, others = targets.evidence.tensor_split([len(targets)])
            others = others.unflatten(0, (len(targets), -1))
        rows = h.index_select(0, targets.nodes[:, 0]), h.index_select(0, targets.candidates)
        wrong = head.against(*rows, others).masked_fill_(cast(Tensor, targets.is_known), -1e4)
        return F.softplus(wrong.logsumexp(1) - head(h, targets.nodes, own)[:, 0]).mean()

    def outputs(self, head: Head, encode: Encode, examples: Examples) -> Iterator[Tensor]:
        assert examples.labels is not None
        splits = examples.labels[:, 0].unique().tolist()
        nodes = [examples.nodes.cpu().flatten(), *(self.negatives[n].flatten() for n in splits)]
        if self.negatives_file is None:
            nodes.append(torch.arange(self.links.targets.start, self.links.targets.stop).int())
        scorer = self.scorer(head, encode, torch.cat(nodes).to(examples.nodes.device))
        yield self._judged(scorer, ops.moved(examples, ops.HOST)).to(examples.nodes.device)

    def _judged(self, scorer: Scorer, examples: Examples) -> Tensor:
        splits, places = cast(Tensor, examples.labels).T
        parts = []
        for split in splits.unique_consecutive().tolist():
            edges = examples.nodes[splits == split]
            negatives = scorer.pairs(self.negatives[split])
            columns = [against_negatives(scorer.pairs(edges), negatives, len(self._split(split)))]
            if self.negatives_file:
                rank = 1 + (1 - columns[0][:, 1:2]) * len(negatives)
                columns.append(rank.mul(2).round().div(2).expand(-1, 3))
            else:
                is_ranked = places[splits == split] < self.ranked_edges(split, MOST_FINAL_SCORES)
                queries = self._queries(edges[is_ranked])
                ranked = ranks_among_all(scorer, self.links, queries, split)
                for ranks in ranked.tensor_split(self._ways):
                    columns.append(
                        torch.full((len(edges), 3), torch.nan).index_put_((is_ranked,), ranks)
                    )
            parts.append(torch.cat(columns, 1))
        return torch.cat(parts)

    def ranked_edges(self, split: int, most_scores: tuple[int, int]) -> int:
        """How many of a split's first edges, which are a random sample, are ranked."""
        edges = self._split(split).nodes
        most_sources = most_scores[self.head_name != "dot"] // len(self.links.targets)
        if (
            self.negatives_file
            or len(ops.ascending(self._queries(edges)[:, 0].contiguous())) <= most_sources
        ):
            return len(edges)
        return min(len(edges), max(most_sources // self._ways, FEWEST_RANKED))

    def for_epochs(self, val: Examples) -> tuple[Examples, bool]:
        """Ranking is what costs, so fewer edges are ranked, or none if the metric needs none."""
        needs_ranks = self.objective.metric not in RANKINGS
        count = self.ranked_edges(VAL, MOST_EPOCH_SCORES) if needs_ranks else 0
        labels = cast(Tensor, val.labels).clone()
        labels[count:, 1] = NEVER_RANKED
        return replace(val, labels=labels), not needs_ranks or count >= self.ranked_edges(
            VAL, MOST_FINAL_SCORES
        )

    def baselines(self, data: Dataset) -> dict[str, float | None]:
        objective = self.objective
        labels = cast(Tensor, data.test.labels)
        return {
            name: objective.score(
                objective.metric, Judged(self._judged(scorer, data.test), labels, 0), None
            )
            for name, scorer in heuristics(self.links).items()
        }

    def settings(self) -> dict[str, object]:
        return {"ranked_test_edges": self.ranked_edges(TEST, MOST_FINAL_SCORES)}

    @property
    def _ways(self) -> int:
        return 1 + self.links.is_undirected

    def _queries(self, edges: Tensor) -> Tensor:
        return torch.cat([edges, edges.flip(1)]) if self.links.is_undirected else edges

    def _split(self, split: int) -> Examples:
        return self.data.val if split == VAL else self.data.test


def _numbered(examples: Examples, split: int) -> Examples:
    places = ops.arange(len(examples), examples.nodes)
    return replace(examples, labels=torch.stack([torch.full_like(places, split), places], 1))
