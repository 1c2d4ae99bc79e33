"""What had passed between a pair before its time, and how active its target then was."""

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.links import Links
from gnnscale.core.time import freshness

REMEMBERED = 128  # of a source's events, in each direction
STEPS_BACK = [1, 8]  # among a target's events, whose ages tell its pace
WALKS = 16, 16  # the latest edges that a walk follows at each step, between like nodes
BIPARTITE_WALKS = 8, 8, 16
# For each direction: the number of events, how fresh the last is, and how few have come since.
OUT, IN, WALKED, ACTIVITY = 0, 3, 6, 7


class Contacts:
    """The columns that `ProductHead` reads in a timed graph."""

    def __init__(self, links: Links) -> None:
        self.links = links
        self.graph = links.messages
        self.directions = {OUT: links.reverse} | (
            {} if links.is_bipartite else {IN: links.relation}
        )
        self.width = ACTIVITY + (1 + len(STEPS_BACK)) * len(self.directions)

    def of_pairs(self, pairs: Tensor, time: Tensor) -> Tensor:
        return self.of(pairs[:, 0], time, pairs[:, 1], pairs[:0, 1])[0]

    def of(
        self, sources: Tensor, time: Tensor, targets: Tensor | None, candidates: Tensor
    ) -> tuple[Tensor, Tensor]:
        """For each source with its own target, if any; and with each of the distinct candidates."""
        count = len(sources)
        pairs = torch.cartesian_prod(torch.arange(count), candidates.long())
        own = 0 if targets is None else count
        ends = pairs[:, 1].int() if targets is None else torch.cat([targets, pairs[:, 1].int()])
        columns = torch.zeros(self.width, len(ends))

        def found(owners: Tensor, nodes: Tensor) -> tuple[Tensor, Tensor]:
            """Which of these are of a pair that is asked about, and that pair's number."""
            column = ops.relabel(candidates, nodes, self.graph.nodes)[1]
            shared = (column < len(candidates)).nonzero().squeeze(1)
            places = own + owners[shared] * len(candidates) + column[shared]
            if targets is None:
                return shared, places
            mine = (nodes == targets[owners]).nonzero().squeeze(1)
            return torch.cat([mine, shared]), torch.cat([owners[mine], places])

        for first, relation in self.directions.items():
            events = self._latest(sources, time, relation, REMEMBERED)
            owners = events.per_edge(torch.arange(count))
            taken, places = found(owners, events.sources)
            since = events.indptr[owners[taken] + 1] - taken
            columns[first].index_add_(0, places, torch.ones(len(places))).log1p_()
            columns[first + 1].scatter_reduce_(
                0, places, 1 + 4 * freshness(events.age[taken]), "amax"
            )
            columns[first + 2].scatter_reduce_(0, places, 2 * since.rsqrt(), "amax")
        places = found(*self._walks(sources, time))[1]
        columns[WALKED].index_add_(0, places, torch.ones(len(places))).log1p_()
        when = torch.cat([time[:own], time.repeat_interleave(len(candidates))])
        columns[ACTIVITY:] = self._activity(ends, when)
        return columns.T[:own], columns.T[own:].unflatten(0, (count, len(candidates)))

    def _latest(self, nodes: Tensor, time: Tensor, relation: int, most: int) -> ops.Earlier:
        return ops.earlier_edges(self.graph, self.links.rows_of(nodes, relation), time, most)

    def _walks(self, sources: Tensor, time: Tensor) -> tuple[Tensor, Tensor]:
        """Each one's source and end. They find common neighbours, or what like users chose."""
        links = self.links
        owners = torch.arange(len(sources))
        nodes = sources
        for step, most in enumerate(BIPARTITE_WALKS if links.is_bipartite else WALKS):
            ways = [links.reverse, links.relation]
            ways = [ways[step % 2]] if links.is_bipartite else ways
            hops = [self._latest(nodes, time[owners], way, most // len(ways)) for way in ways]
            owners = torch.cat([hop.per_edge(owners) for hop in hops])
            nodes = torch.cat([hop.sources for hop in hops])
        return owners, nodes

    def _activity(self, targets: Tensor, time: Tensor) -> Tensor:
        links = self.links
        lines = []
        for relation in (links.relation, links.reverse)[: len(self.directions)]:
            found = ops.ages_back(self.graph, links.rows_of(targets, relation), time, STEPS_BACK)
            lines += [found[:1].log1p_() / 2, 4 * freshness(found[1:])]
        return torch.cat(lines)
