"""Whom a source turns to next.

A target's row is made without its events, so that one table of candidates serves every time. What
it had done by then reaches the head as evidence.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.dataset import Dataset, Examples
from gnnscale.core.graph import Clock
from gnnscale.core.links import TEST, VAL
from gnnscale.core.time import NEVER, seeds_at
from gnnscale.errors import UserError
from gnnscale.nn import Head
from gnnscale.nn.pair_heads import PairHead
from gnnscale.runtime.console import track
from gnnscale.tasks.contacts import ACTIVITY, IN, OUT, Contacts
from gnnscale.tasks.held_out import FEWEST_RANKED, numbered
from gnnscale.tasks.link import LinkTask
from gnnscale.tasks.noise import Draw
from gnnscale.tasks.objectives import Judged
from gnnscale.tasks.pairs import Pairs
from gnnscale.tasks.ranking import Listed, against_negatives, listed
from gnnscale.tasks.task import Allocate, Encode
from gnnscale.tasks.timed import TimedPairTask

BEFORE_ALL = -sys.float_info.max  # which still sees the edges that have no time
MOST_SCORES = 2**25  # of an event with a candidate, in a split
MOST_IN_EPOCHS = 2**21
CHUNK_SCORES = 2**18
MOST_TESTED = 2**17
MOST_NEGATIVES = 2**12
REPEATING = 0.01  # of the training events, from which a pair that has met is still a candidate
LAST = -1e4  # the score of a target that is not there yet

# From sources and their times to a score for each of some candidates.
Scores = Callable[[Tensor, Tensor], Tensor]


class TimedLinkTask(TimedPairTask, LinkTask):
    def dataset(self, stored: Dataset) -> Dataset:
        if self.negatives_file or self.shares != LinkTask.USUAL_SHARES:
            raise UserError(
                "With times, task.negatives, task.val_share and task.test_share do not apply. "
                "Move the split with dataset.val_from and dataset.test_from, or say "
                "dataset.time=false."
            )
        data = super().dataset(replace(stored, schema=replace(stored.schema, classes=[])))
        if self.predicts:
            return data
        self.there_from = cast(Clock, data.graph.clock).nodes
        train = data.train[self._is_there(data.train)]
        if not len(train):
            raise UserError(
                "No training event has a target that was there before it, so there is nothing to "
                "choose among. Give more events, or a table of the targets."
            )
        return replace(
            data, train=train, val=numbered(data.val, VAL), test=numbered(data.test, TEST)
        )

    def attach(self, data: Dataset, allocate: Allocate) -> None:
        super().attach(data, allocate)
        self.there_from = cast(Clock, data.graph.clock).nodes
        self.targets_span = slice(self.links.targets.start, self.links.targets.stop)
        self.every_target = torch.arange(self.targets_span.start, self.targets_span.stop).int()
        self.most_ranked = max(FEWEST_RANKED, MOST_SCORES // len(self.every_target))
        self.training = data.train
        if not self.predicts:
            self._hold_out(data, None)

    def tested_on(self, data: Dataset, new: Examples) -> Dataset:
        order = torch.randperm(len(new), generator=torch.Generator())
        data = replace(data, val=new[:0], test=numbered(new[order[:MOST_TESTED]], TEST))
        self._hold_out(data, None)
        return data

    def _hold_out(self, data: Dataset, negatives: Path | None) -> None:
        self.ranked_test_edges = min(self.most_ranked, len(data.test))
        self.negatives = {VAL: self._negatives(data.val), TEST: self._negatives(data.test)}

    def _new_head(self, width: int | None, outputs: int) -> Head:
        head = super()._new_head(width, outputs)
        sample = self.training[:: len(self.training) // 2000 + 1]
        repeats = False
        if len(sample):  # a trained head brings its own answer
            met = Contacts(self.links).of_pairs(sample.nodes, cast(Tensor, sample.time))
            repeats = float((met[:, OUT] > 0).float().mean()) >= REPEATING
        head.register_buffer("repeats", torch.tensor(repeats))
        self.built_head = head
        return head

    def select(self, examples: Examples, items: Tensor, key: ops.Key) -> tuple[Tensor, Examples]:
        chosen = examples[items]
        sources, targets = chosen.nodes.T.contiguous()
        time = cast(Tensor, chosen.time)
        span = self.targets_span
        drawn = Draw(key).nodes(self.links.targets, self.negatives_per_edge)
        own = ops.distinct(targets, span.stop)[: round(self.own_share * self.negatives_per_edge)]
        candidates = ops.distinct(torch.cat([own, drawn]), span.stop)[: self.negatives_per_edge]
        nodes, rows = ops.relabel(candidates, targets, span.stop)
        evidence = None
        if self.contacts:
            of_own, of_others = self.contacts.of(sources, time, targets, candidates)
            evidence = torch.cat([of_own, of_others.flatten(0, 1)])
        is_known = self._are_barred(sources, time, candidates) | (targets[:, None] == candidates)
        count = len(chosen)
        return torch.cat([seeds_at(sources, time), seeds_at(nodes, BEFORE_ALL)]), Pairs(
            torch.stack([ops.arange(count, rows), rows + count], 1),
            evidence=evidence,
            candidates=ops.arange(len(candidates), rows) + count,
            is_known=is_known,
        )

    def seeds_of(self, events: Examples) -> Tensor:
        sources, targets = events.nodes.T
        return torch.cat([seeds_at(sources, events.time), seeds_at(targets, BEFORE_ALL)])

    def outputs(self, head: Head, encode: Encode, examples: Examples) -> Iterator[Tensor]:
        def of_pairs(events: Examples) -> Tensor:
            return torch.cat(list(self.pair_outputs(head, encode, events)))[:, 0].cpu()

        yield self._columns(of_pairs, self._scores(head, encode), examples)

    def best_targets(
        self, head: Head, encode: Encode, sources: Tensor, count: int, time: float | None
    ) -> Iterator[Listed]:
        times = torch.full((len(sources),), cast(float, time), dtype=torch.float64)
        for rows, scores in self._ranked(self._scores(head, encode), sources, times):
            scores[scores == LAST] = -torch.inf
            yield listed(self.links, sources[rows], *ops.top_of_rows(scores, count))

    def for_epochs(self, val: Examples) -> tuple[Examples, bool]:
        count = max(FEWEST_RANKED, MOST_IN_EPOCHS // len(self.every_target))
        return val[:count], count >= len(val)

    def baselines(self, data: Dataset) -> dict[str, float | None]:
        """A target's number of events; and how lately it met the source, or else anyone."""
        contacts = Contacts(self.links)

        def popularity(columns: Tensor) -> Tensor:
            return columns[..., ACTIVITY]

        def recency(columns: Tensor) -> Tensor:
            met = columns[..., OUT + 1].maximum(columns[..., IN + 1])
            return met.where(met > 0, columns[..., ACTIVITY + 1] / 4 - 1)

        def of_pairs(rule: Callable[[Tensor], Tensor], events: Examples) -> Tensor:
            return rule(contacts.of_pairs(events.nodes, cast(Tensor, events.time)))

        def of_all(rule: Callable[[Tensor], Tensor], sources: Tensor, time: Tensor) -> Tensor:
            return rule(contacts.of(sources, time, None, self.every_target)[1]).contiguous()

        scores = {}
        for rule in popularity, recency:
            columns = self._columns(partial(of_pairs, rule), partial(of_all, rule), data.test)
            judged = Judged(columns, cast(Tensor, data.test.labels), 0)
            scores[rule.__name__] = self.objective.score(self.objective.metric, judged, None)
        return scores

    def settings(self) -> dict[str, object]:
        return {"ranked_test_edges": self.ranked_test_edges}

    def _scores(self, head: Head, encode: Encode) -> Scores:
        assert isinstance(head, PairHead)
        candidates = torch.cat(list(encode(seeds_at(self.every_target, BEFORE_ALL))))

        def scores(sources: Tensor, time: Tensor) -> Tensor:
            h = torch.cat(list(encode(seeds_at(sources, time))))
            evidence = None
            if self.contacts:
                evidence = self.contacts.of(sources, time, None, self.every_target)[1].to(h.device)
            return head.against(h, candidates, evidence).cpu()

        return scores

    def _ranked(
        self, scores_of: Scores, sources: Tensor, time: Tensor, targets: Tensor | None = None
    ) -> Iterator[tuple[slice, Tensor]]:
        """Runs of sources, and every target's score. Their own `targets` are never barred."""
        step = max(1, CHUNK_SCORES // len(self.every_target))
        for first in track(range(0, len(sources), step), "Ranking"):
            rows = slice(first, first + step)
            scores = scores_of(sources[rows], time[rows])
            is_new = self.there_from[self.targets_span] >= time[rows, None]
            is_barred = self._are_barred(
                sources[rows], time[rows], self.every_target, targets is not None
            )
            is_barred &= ~is_new
            if targets is not None:
                is_barred &= self.every_target != targets[rows, None]
            yield rows, scores.masked_fill_(is_new, LAST).masked_fill_(is_barred, -torch.inf)

    def _are_barred(
        self, sources: Tensor, time: Tensor, candidates: Tensor, is_an_event: bool = True
    ) -> Tensor:
        """What is not there yet; the source; any that it met, unless pairs repeat; and an event's
        other right answers, of that very time.
        """
        links = self.links
        is_barred = (self.there_from[candidates] >= time[:, None]) | (
            sources[:, None] == candidates
        )
        rows = links.rows_of(sources, links.reverse)
        until = time.nextafter(time.new_tensor(NEVER)) if is_an_event else time
        most: Tensor | int = 32 * len(candidates)  # a hub's past is not read for a few negatives
        if self.built_head.get_buffer("repeats"):
            most = ops.count_before(links.messages, rows, until)
            most -= ops.count_before(links.messages, rows, time)
        met = ops.earlier_edges(links.messages, rows, until, most)
        columns = ops.relabel(candidates, met.sources, links.messages.nodes)[1]
        is_asked = columns < len(candidates)
        is_barred[met.per_edge(torch.arange(len(sources)))[is_asked], columns[is_asked]] = True
        return is_barred

    def _columns(
        self, of_pairs: Callable[[Examples], Tensor], scores_of: Scores, examples: Examples
    ) -> Tensor:
        """As `Ranking` reads them. Each event is a list of its own."""
        splits, places = cast(Tensor, examples.labels).T
        columns = []
        for split in splits.unique_consecutive().tolist():
            events = examples[splits == split]
            negatives = self.negatives[split]
            own, others = (
                of_pairs(each).where(self._is_there(each), LAST) for each in (events, negatives)
            )
            is_ranked = places[splits == split] < self.most_ranked
            queries = torch.full((len(events), 3), torch.nan)
            ranks = self._ranks(scores_of, events[is_ranked])
            queries[is_ranked] = torch.stack([ranks, ranks, torch.ones_like(ranks)], 1)
            columns.append(torch.cat([against_negatives(own, others, len(others)), queries], 1))
        return torch.cat(columns)

    def _is_there(self, events: Examples) -> Tensor:
        return self.there_from[events.nodes[:, 1]] < cast(Tensor, events.time)

    def _ranks(self, scores_of: Scores, events: Examples) -> Tensor:
        sources, targets = events.nodes.T.contiguous()
        ranks = torch.empty(len(events))
        for rows, scores in self._ranked(scores_of, sources, cast(Tensor, events.time), targets):
            own = scores.gather(1, (targets[rows, None] - self.targets_span.start).long())
            ranks[rows] = (scores > own).sum(1) + ((scores == own).sum(1) + 1) / 2
        return ranks

    def _negatives(self, events: Examples) -> Examples:
        """The first ones' sources and times, each with a target that was there by then."""
        events = events[:MOST_NEGATIVES]
        if not len(events):
            return events
        times, order = self.there_from[self.targets_span].sort(stable=True)
        counts = torch.searchsorted(times, cast(Tensor, events.time))
        draws = torch.rand(len(events), generator=torch.Generator().manual_seed(0)).double()
        targets = self.every_target[order[(draws * counts).long()]]
        return replace(events, nodes=torch.stack([events.nodes[:, 0], targets], 1))
