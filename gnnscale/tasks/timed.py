"""Events as examples. Each sees only earlier ones, so no edge is held out or hidden."""

from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.batch import Batch
from gnnscale.core.dataset import Dataset, Examples
from gnnscale.core.graph import Graph
from gnnscale.core.links import Links
from gnnscale.core.time import seeds_at
from gnnscale.nn import Head
from gnnscale.tasks.contacts import Contacts
from gnnscale.tasks.edge import SHRINKAGE, EdgeTask
from gnnscale.tasks.pairs import Pairs, PairTask
from gnnscale.tasks.task import Allocate, Encode
from gnnscale.transforms.relations import relation_named, with_twin

CHUNK_EVENTS = 2**13


class TimedPairTask(PairTask):
    contacts: Contacts | None

    def dataset(self, stored: Dataset) -> Dataset:
        graph = stored.graph
        relation = relation_named(stored.schema, self.relation)
        types, reverse = with_twin(stored, relation)
        assert types is not None
        ends = map(types.nodes_of, types.relations[relation][::2])
        links = Links(graph, graph, Graph.edgeless(0), relation, reverse, *ends)
        return replace(stored, links=links)

    def attach(self, data: Dataset, allocate: Allocate) -> None:
        self.links = cast(Links, data.links)
        self.allocate = allocate
        self.evidence = None
        self.contacts = Contacts(self.links) if self.head_name == "common" else None
        self.evidence_width = self.contacts.width if self.contacts else 0

    def without_targets(self, batch: Batch, targets: Examples) -> Batch:
        return batch

    def as_targets(self, examples: Examples) -> tuple[Tensor, Examples]:
        return self.seeds_of(examples), self.as_rows(examples)

    def seeds_of(self, events: Examples) -> Tensor:
        """The sources, and then the targets."""
        return seeds_at(events.nodes.T.flatten(), cast(Tensor, events.time).repeat(2))

    def as_rows(self, events: Examples) -> Pairs:
        """Of the encoder's output for those seeds."""
        time = cast(Tensor, events.time)
        evidence = self.contacts.of_pairs(events.nodes, time) if self.contacts else None
        rows = ops.arange(2 * len(events), events.nodes).view(2, -1).T
        return Pairs(rows, events.labels, features=events.features, evidence=evidence)

    def pair_outputs(self, head: Head, encode: Encode, examples: Examples) -> Iterator[Tensor]:
        for first in range(0, len(examples), CHUNK_EVENTS):
            events = examples[first : first + CHUNK_EVENTS]
            h = torch.cat(list(encode(self.seeds_of(events))))
            yield self.apply(head, h, ops.moved(self.as_rows(events), h.device))


class TimedEdgeTask(TimedPairTask, EdgeTask):
    def select(self, examples: Examples, items: Tensor, key: ops.Key) -> tuple[Tensor, Examples]:
        return self.as_targets(examples[items])

    def folds_of(self, pairs: Tensor) -> Tensor:
        return torch.full((len(pairs),), -1)

    def offsets(self, data: Dataset, overall: Tensor) -> dict[str, Tensor]:
        """From all of an end's earlier rows, as the model may read them."""
        rows = Examples.joined([data.train, data.val, data.test])
        time = cast(Tensor, rows.time)
        residuals = (self.objective.codes(cast(Tensor, rows.labels)) - overall).nan_to_num()
        of_sources, of_targets = (_earlier_means(end, time, residuals) for end in rows.nodes.T)
        beyond_targets = _earlier_means(rows.nodes[:, 0], time, residuals - of_targets)
        offsets = {
            "source_mean": of_sources,
            "target_mean": of_targets,
            "both_means": of_targets + beyond_targets,
        }
        return {name: each[-len(data.test) :] for name, each in offsets.items()}


def _earlier_means(nodes: Tensor, time: Tensor, values: Tensor) -> Tensor:
    keys = nodes.long() << 32 | time.unique(return_inverse=True)[1]
    ascending, order = keys.sort()
    sums = torch.cat([values.new_zeros(1, values.shape[1]), values[order]]).double().cumsum(0)
    first, last = (torch.searchsorted(ascending, each) for each in (nodes.long() << 32, keys))
    return ((sums[last] - sums[first]) / (last - first + SHRINKAGE).unsqueeze(1)).to(values.dtype)
