"""Which pairs of nodes will be joined."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gnnscale import ops
from gnnscale.core.dataset import Dataset, Examples
from gnnscale.core.links import TEST, TRAIN, VAL, Links
from gnnscale.core.options import Auto, Count, Name, Options, Positive, Seed, Share, whole
from gnnscale.core.schema import Schema
from gnnscale.errors import UserError
from gnnscale.nn import Head
from gnnscale.nn.options import Width
from gnnscale.nn.pair_heads import PairHead
from gnnscale.runtime.console import warn
from gnnscale.tasks.held_out import DOT_SCORES, MLP_SCORES, HeldOut, numbered
from gnnscale.tasks.metrics import RANKINGS
from gnnscale.tasks.noise import Draw, Noise
from gnnscale.tasks.objectives import Judged
from gnnscale.tasks.options import Chance
from gnnscale.tasks.pairs import APART_SHARE, HeadName, Pairs, PairTask
from gnnscale.tasks.ranking import LinkMetric, Listed, Ranking, top_lists
from gnnscale.tasks.scorers import heuristics
from gnnscale.tasks.task import Allocate, Encode
from gnnscale.transforms.holdout import HoldOut, by_source, check_splittable
from gnnscale.transforms.relations import ends_of, keys_of, relation_named


def _is_bipartite(schema: Schema, name: str | None) -> bool:
    relation = schema.types and schema.types.relations[relation_named(schema, name)]
    return bool(relation and relation.source != relation.destination)


def _metric(stored: Dataset, options: Options) -> str:
    has_lists = _is_bipartite(stored.schema, options["relation"]) and not options["negatives"]
    return "recall@20" if has_lists else "mrr"


def _can_be_hard(schema: Schema, relation: str | None, loss: str) -> bool:
    return loss == "binary" and not schema.timeline and not _is_bipartite(schema, relation)


def _hard_negatives(stored: Dataset, options: Options) -> int:
    can_be_hard = _can_be_hard(stored.schema, options["relation"], options["loss"])
    return int(can_be_hard and options["head"] == "common")


def _negatives_per_edge(stored: Dataset, options: Options) -> int:
    if stored.schema.timeline:  # a batch shares them, whatever the loss
        return 128
    if options["loss"] == "binary":
        return 2
    return 1024 if options["head"] == "dot" else 32


class LinkTask(PairTask):
    subject = "links"
    needs_labels = False
    USUAL_SHARES = 0.05, 0.1

    def __init__(
        self,
        schema: Schema,
        relation: Name | None = None,
        negatives: Name | None = None,
        metric: Annotated[LinkMetric, Auto(_metric)] = "mrr",
        val_share: Chance = USUAL_SHARES[0],
        test_share: Chance = USUAL_SHARES[1],
        split_seed: Seed = 0,
        head: HeadName = "common",
        head_width: Width = 32,
        cosine: Annotated[bool, Auto(lambda *_: False)] = False,
        loss: Annotated[Literal["binary", "softmax"], Auto(lambda *_: "binary")] = "binary",
        negatives_per_edge: Annotated[Count, Auto(_negatives_per_edge)] = 2,
        hard_negatives: Annotated[int, whole(0, 64), Auto(_hard_negatives)] = 0,
        own_share: Annotated[
            Share, Auto(lambda data, _: 0.0 if data.schema.timeline else 0.5)
        ] = 0.5,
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
        if hard_negatives and not _can_be_hard(schema, self.relation, loss):
            raise UserError(
                "task.hard_negatives is for task.loss=binary, between nodes of one kind and with "
                "no times. Remove it."
            )
        self.objective = Ranking(metric, has_lists=not negatives)
        self.by_cosine = cosine
        self.has_baselines = baselines
        self.negatives_file = Path(str(negatives)) if negatives else None
        self.shares = val_share, test_share
        self.split_seed = split_seed
        self.is_binary = loss == "binary"
        self.negatives_per_edge = negatives_per_edge
        self.hard_negatives = hard_negatives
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
        relation = relation_named(stored.schema, self.relation)
        stored = replace(stored, schema=replace(stored.schema, classes=[], label_scale=None))
        if self.predicts:
            return HoldOut(relation, keeps_all=True)(stored)
        hold_out = HoldOut(relation, *self.shares, self.split_seed)
        self.with_all_training_edges = partial(hold_out, stored)
        data = replace(hold_out, apart_share=APART_SHARE if self.learns_apart else 0.0)(stored)
        check_splittable(data)
        return replace(data, val=numbered(data.val, VAL), test=numbered(data.test, TEST))

    def attach(self, data: Dataset, allocate: Allocate) -> None:
        super().attach(data, allocate)
        if not self.predicts:
            self._hold_out(data, self.negatives_file)

    def tested_on(self, data: Dataset, new: Examples) -> Dataset:
        """For a trained model: with these links, which the graph lacks, as the test."""
        links = self.links
        pairs = torch.from_numpy(
            ends_of(np.unique(keys_of(new.nodes.numpy(), links.is_undirected)))
        )
        is_new = (ops.find_edges(*links.targets_of(pairs[:, 0]), pairs[:, 1]) < 0) & (
            pairs[:, 0] != pairs[:, 1]
        )
        if not is_new.any():
            raise UserError("Every one of --pairs is an edge of the graph already. List new ones.")
        if not is_new.all():
            warn(f"left out: {int((~is_new).sum()):,} pairs that are edges already, or self-loops")
        pairs = pairs[is_new][torch.randperm(int(is_new.sum()), generator=torch.Generator())]
        rows = torch.cat([pairs, torch.full_like(pairs[:, :1], TEST)], 1)
        links.apart = by_source(rows, links.messages.nodes, links.is_undirected)
        test = numbered(Examples(pairs), TEST)
        data = replace(data, val=test[:0], test=test)
        self.objective = Ranking(self.objective.metric, has_lists=True)
        self._hold_out(data, None)
        return data

    def _hold_out(self, data: Dataset, negatives: Path | None) -> None:
        most_scores = DOT_SCORES if self.head_name == "dot" else MLP_SCORES
        self.held_out = HeldOut(data, negatives, most_scores)

    def targets(self, chosen: Examples, draw: Draw) -> Pairs:
        links = self.links
        edges = chosen.nodes
        if links.is_undirected:
            is_kept = torch.rand(len(edges), 1, generator=draw.generator) < 0.5
            edges = edges.where(is_kept, edges.flip(1))
        if not self.is_binary:
            return self._with_candidates(edges, draw)
        # In a subgraph all nodes are near, and a walk might leave it.
        hard = self.hard_negatives if draw.seeds is None else 0
        noise = Noise(links, self.negatives_per_edge, hard)
        negatives = noise.pairs(edges, draw)
        pairs = torch.cat([edges, negatives[~self._are_trained_on(negatives)]])
        labels = torch.arange(len(pairs)) < len(edges)
        odds = overlaps = None
        if hard:
            overlaps = ops.overlaps(links.neighbours, pairs)
            odds = noise.log_odds(pairs, labels & (not self.learns_apart), overlaps)
        evidence = self.evidence_of(pairs, overlaps)
        return Pairs(pairs, labels, edges=edges, evidence=evidence, noise_odds=odds)

    def _with_candidates(self, edges: Tensor, draw: Draw) -> Pairs:
        """The batch's own targets are as popular as the right answers, and so are harder."""
        links = self.links
        nodes = links.messages.nodes
        count = self.negatives_per_edge
        own = ops.distinct(edges[:, 1].contiguous(), nodes)[: round(self.own_share * count)]
        candidates = ops.distinct(torch.cat([own, draw.nodes(links.targets, count)]), nodes)[:count]
        sources, rows = ops.relabel(own[:0], edges[:, 0].contiguous(), nodes)
        known = ops.in_edges(*links.sources_of(candidates))
        columns = ops.arange(len(candidates), candidates)
        places = ops.relabel(sources, torch.cat([known.sources, candidates]), nodes)[1]
        is_known = torch.zeros(len(sources) + 1, len(candidates), dtype=torch.bool)
        columns = torch.cat([ops.per_edge(known, columns), columns])
        is_known[places.clamp_(max=len(sources)), columns] = True
        is_known = is_known.index_select(0, rows) | (edges[:, 1:] == candidates)
        evidence = None
        if self.evidence:
            pairs = torch.cat([edges, torch.cartesian_prod(edges[:, 0], candidates)])
            own = torch.arange(len(edges))
            like = torch.cat([own, own.repeat_interleave(len(candidates))])
            evidence = self.evidence.of_pairs(pairs, like)
        return Pairs(
            edges, edges=edges, evidence=evidence, candidates=candidates, is_known=is_known
        )

    def _are_trained_on(self, pairs: Tensor) -> Tensor:
        """Only those are avoided: which pairs are held out must change nothing."""
        links = self.links
        sources, targets = pairs.T
        are_known = ops.find_edges(*links.targets_of(sources), targets) >= 0
        are_known |= sources == targets
        if self.learns_apart:
            places = ops.find_edges(links.apart, sources, targets)
            are_known |= (places >= 0) & (cast(Tensor, links.apart.relation)[places] == TRAIN)
        return are_known

    def loss(self, head: Head, h: Tensor, targets: Examples, seed_weight: Tensor | None) -> Tensor:
        assert isinstance(targets, Pairs) and isinstance(head, PairHead)
        if targets.candidates is None:
            scores = head(h, targets.nodes, targets.evidence)[:, 0]
            if targets.noise_odds is not None:
                scores = scores - targets.noise_odds
            return F.binary_cross_entropy_with_logits(scores, cast(Tensor, targets.labels).float())
        if self.head_name == "dot":  # it learns cosines, and ranks by lengths too
            h = F.normalize(h) * self.temperature**-0.5
        own = others = None
        if targets.evidence is not None:
            own, others = targets.evidence.tensor_split([len(targets)])
            others = others.unflatten(0, (len(targets), -1))
        rows = h.index_select(0, targets.nodes[:, 0]), h.index_select(0, targets.candidates)
        wrong = head.against(*rows, others)
        is_known = cast(Tensor, targets.is_known)
        right = head(h, targets.nodes, own)[:, 0]
        if self.is_binary:
            return F.softplus(-right).mean() + F.softplus(wrong).masked_fill(is_known, 0).mean()
        return F.softplus(ops.log_sum_exp(wrong, is_known) - right).mean()

    def best_targets(
        self, head: Head, encode: Encode, sources: Tensor, count: int, time: float | None
    ) -> Iterator[Listed]:
        targets = self.links.targets
        nodes = torch.cat([sources.cpu(), torch.arange(targets.start, targets.stop).int()])
        scorer = self.scorer(head, encode, nodes.to(sources.device))
        return top_lists(scorer, self.links, sources.cpu(), count)

    def outputs(self, head: Head, encode: Encode, examples: Examples) -> Iterator[Tensor]:
        device = examples.nodes.device
        examples = ops.moved(examples, ops.HOST)
        scorer = self.scorer(head, encode, self.held_out.nodes_for(examples).to(device))
        yield self.held_out.columns(scorer, examples).to(device)

    def for_epochs(self, val: Examples) -> tuple[Examples, bool]:
        """Ranking is what costs, so fewer edges are ranked, or none if the metric needs none."""
        held_out = self.held_out
        if self.objective.metric in RANKINGS:
            return held_out.ranking_only(0, val), True
        count = held_out.ranked_in_epochs
        return held_out.ranking_only(count, val), count == held_out.ranked[VAL]

    def baselines(self, data: Dataset) -> dict[str, float | None]:
        """They count every training edge, even where the model had some set apart."""
        scores = {}
        is_short = self.learns_apart and not self.predicts
        links = cast(Links, self.with_all_training_edges().links) if is_short else self.links
        for name, scorer in heuristics(links).items():
            columns = self.held_out.columns(scorer, data.test)
            judged = Judged(columns, cast(Tensor, data.test.labels), 0)
            scores[name] = self.objective.score(self.objective.metric, judged, None)
        return scores

    def settings(self) -> dict[str, object]:
        return {"ranked_test_edges": self.held_out.ranked[TEST]}
