"""Neighbour sampling in a timed graph: a seed sees only what came strictly before its time.

Each seed grows a tree of its own (Rossi et al., 2020), so that it depends on no batch mate.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any, cast

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.batch import Batch, Block, Scope
from gnnscale.core.graph import Graph
from gnnscale.core.time import AGE_STEPS, freshness, nodes_and_time
from gnnscale.runtime.console import track
from gnnscale.sampling.hops import Neighbor
from gnnscale.sampling.sampler import Sampler

SCOPE_EDGES = 2**18


class Temporal(Sampler):
    """What `sampler=neighbor` is in a timed graph. Degrees count the edges that are taken."""

    takes_seeds = True

    def __init__(self, neighbor: Neighbor) -> None:
        super().__init__(neighbor.data, neighbor.depth, neighbor.items, neighbor.batch_size)
        self.neighbor = neighbor
        self.spreads = neighbor.earlier == "even"
        fanouts = torch.tensor(neighbor.by_relation or [neighbor.fanouts]).T
        self.fanouts = fanouts.where(fanouts >= 0, 2**40)  # for each hop and relation

    def batch(self, items: Tensor, key: ops.Key) -> Batch:
        (graph, _, ids), reached = self._trees(items, key)
        assert ids is not None
        blocks: list[Block] = []
        for destinations, rows in pairwise(reached):
            edges = _first_rows(graph, destinations)
            own = ops.arange(destinations, ids)
            blocks.insert(0, ops.block_of(edges, own, graph.weighted_degree[:rows], ids[:rows]))
        return Batch(blocks, items)

    def scopes(self, nodes: Tensor) -> Iterator[Scope]:
        """Nothing is drawn, so that an answer never changes."""
        probe = nodes[:: len(nodes) // 64 + 1]
        each = 1 + self._trees(probe, None)[0].graph.edges / max(len(probe), 1)
        for seeds in track(nodes.split(max(1, int(SCOPE_EDGES / each))), "Evaluating"):
            yield self._trees(seeds, None)[0]

    def settings(self) -> dict[str, Any]:
        return {**self.neighbor.settings(), "earlier": self.neighbor.earlier}

    def _trees(self, seeds: Tensor, key: ops.Key | None) -> tuple[Scope, list[int]]:
        """With its nodes in order of hop, and how many of them each hop reaches."""
        graph = self.graph
        nodes, time = nodes_and_time(seeds)
        levels = [nodes]
        hops: list[ops.Earlier] = []
        for hop, fanouts in enumerate(self.fanouts):
            rows, row_time = self._rows(levels[-1], time)
            most = fanouts.repeat(len(levels[-1]))
            hops.append(
                ops.earlier_edges(graph, rows, row_time, most, self.spreads, key and key.fold(hop))
            )
            levels.append(hops[-1].sources)
            time = hops[-1].per_edge(row_time)
        inner = sum(map(len, levels[:-1]))
        sources = torch.arange(len(nodes), inner + len(levels[-1]), dtype=torch.int32)
        if graph.clock and graph.clock.gives_degrees:
            leaf_degree = self._degree(levels[-1], time)
        else:  # then a leaf is only its features, and one row serves for all its times
            levels[-1], places = ops.relabel(nodes[:0], levels[-1], graph.nodes)
            sources[inner - len(nodes) :] = places + inner
            leaf_degree = torch.ones(len(levels[-1]))
        trees = self._graph_of(hops, sources, len(levels[-1]))
        degree = torch.cat([ops.row_sums(_first_rows(trees, inner)), leaf_degree])
        scope = Scope(
            replace(trees, whole_degree=degree), ops.arange(len(nodes), nodes), torch.cat(levels)
        )
        return scope, list(accumulate(map(len, levels)))

    def _rows(self, nodes: Tensor, time: Tensor) -> tuple[Tensor, Tensor]:
        relations = self.fanouts.shape[1]
        rows = nodes.unsqueeze(1) * relations + ops.arange(relations, nodes)
        return rows.flatten(), time.repeat_interleave(relations)

    def _degree(self, nodes: Tensor, time: Tensor) -> Tensor:
        counts = ops.count_before(self.graph, *self._rows(nodes, time))
        counts = counts.view(-1, self.fanouts.shape[1])
        return (counts if self.spreads else counts.minimum(self.fanouts[-1])).sum(1).float()

    def _graph_of(self, hops: list[ops.Earlier], sources: Tensor, leaves: int) -> Graph:
        graph = self.graph
        relations = self.fanouts.shape[1]
        taken = torch.cat([hop.indptr.diff() for hop in hops])
        sizes = torch.cat([taken.new_zeros(1), taken.view(-1, relations).sum(1)])
        indptr = torch.cat([sizes, sizes.new_zeros(leaves)]).cumsum(0)
        positions = torch.cat([hop.positions for hop in hops])
        trees = Graph(indptr, sources, False, types=graph.types)
        if graph.relation is not None:
            trees = replace(trees, relation=graph.relation.index_select(0, positions))
        if self.spreads:
            shares = [hop.per_edge(hop.counts / hop.indptr.diff()) for hop in hops]
            trees = replace(trees, weight=torch.cat(shares))
        if graph.gives_edge_ids:
            trees = replace(trees, edge_ids=positions, gives_edge_ids=True)
        if graph.edge_table is not None:
            table = self._edge_features(hops, positions)
            trees = replace(trees, edge_rows=ops.arange(len(table), table), edge_table=table)
        return trees

    def _edge_features(self, hops: list[ops.Earlier], positions: Tensor) -> Tensor:
        """Its own; its age, as steps that fill up; and how many its destination had by then."""
        table = cast(Tensor, self.graph.edge_table)
        fresh = freshness(torch.cat([hop.age for hop in hops])).unsqueeze(1)
        counts = torch.cat([hop.per_edge(hop.counts.log1p() / 4) for hop in hops])
        columns = [(fresh * AGE_STEPS - torch.arange(AGE_STEPS)).clamp_(0, 1), counts.unsqueeze(1)]
        if table.shape[1]:
            rows = cast(Tensor, self.graph.edge_rows).index_select(0, positions)
            columns.insert(0, table.index_select(0, rows))
        return torch.cat(columns, 1)


def _first_rows(graph: Graph, count: int) -> ops.Edges:
    """The edges of its first nodes, without a copy."""
    end = int(graph.indptr[count])

    def first(array: Any) -> Any:
        return None if array is None else array[:end]

    return ops.Edges(
        graph.indptr[: count + 1],
        graph.indices[:end],
        first(graph.weight),
        relation=first(graph.relation),
        types=graph.types,
        edge_ids=first(graph.edge_ids),
        edge_rows=first(graph.edge_rows),
        edge_table=first(graph.edge_table),
    )
