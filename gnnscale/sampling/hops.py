"""Samplers that choose the edges of each hop: neighbour sampling and LABOR."""

from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, Literal

from torch import Tensor

from gnnscale import ops
from gnnscale.core.batch import Batch
from gnnscale.core.graph import Graph
from gnnscale.core.options import Auto, Count, Options, Rule, whole
from gnnscale.core.schema import Types
from gnnscale.core.traits import ModelTraits
from gnnscale.errors import UserError
from gnnscale.sampling.blocks import exact_blocks, sampled_blocks
from gnnscale.sampling.sampler import Sampler, Unlabelled


def _fanouts_from(least: int) -> Rule:
    def accepts(value: Any) -> bool:
        hops = value if type(value) is list and value else [value]
        return all(whole(-1, -1).accepts(hop) or whole(least).accepts(hop) for hop in hops)

    return Rule(f"a whole number from {least}, or -1, or a list of them", accepts)


SeedCount = Annotated[Count, Auto(lambda *_: 1024)]
Fanouts = Annotated[int | list[int], _fanouts_from(1)]
RelationFanouts = dict[str, Annotated[int | list[int], _fanouts_from(0)]]


class HopSampler(Sampler):
    """Starts from the seeds of `batch_size` examples. A subclass chooses each hop's edges."""

    takes_seeds = True
    forgets_edges = True

    def __init__(self, data: Unlabelled, depth: int, batch_size: SeedCount = 1024) -> None:
        super().__init__(data, depth, ops.arange(data.examples, data.train), batch_size)

    def choose(self, frontier: Tensor, hop: int, key: ops.Key) -> ops.Edges:
        """Incoming edges of the frontier, each weighted by 1 over its chance.

        Hop 0 is the seeds'.
        """
        raise NotImplementedError

    def batch(self, items: Tensor, key: ops.Key) -> Batch:
        def choose(frontier: Tensor, hop: int) -> ops.Edges:
            return self.choose(frontier, hop, key.fold(hop))

        return Batch(sampled_blocks(self.graph, items, self.depth, choose), items)


class FanoutSampler(HopSampler):
    """Takes about `fanouts[hop]` neighbours of each node, or all for -1.

    In a typed graph that holds for each relation, and `relation_fanouts` sets it for those named.
    """

    def __init__(
        self,
        data: Unlabelled,
        depth: int,
        batch_size: SeedCount = 1024,
        fanouts: Fanouts = 10,
        relation_fanouts: RelationFanouts | None = None,
    ) -> None:
        super().__init__(data, depth, batch_size)
        self.fanouts = for_each_hop(fanouts, depth)
        self.by_relation = _relation_fanouts(data.graph.types, self.fanouts, relation_fanouts or {})

    @classmethod
    def check(cls, options: Options, model: ModelTraits) -> None:
        super().check(options, model)
        by_relation = options.get("relation_fanouts") or {}
        for fanouts in [options.get("fanouts"), *by_relation.values()]:
            if isinstance(fanouts, list) and len(fanouts) != model.depth:
                raise UserError(
                    f"sampler.fanouts has {len(fanouts)} hops, but model.layers is {model.depth}. "
                    f"Give {model.depth} fanouts, one number for all hops, or "
                    f"model.layers={len(fanouts)}."
                )

    def choose(self, frontier: Tensor, hop: int, key: ops.Key) -> ops.Edges:
        if not self.by_relation:
            return self._take(self.graph, frontier, self.fanouts[hop], key)
        first_rows = frontier * len(self.by_relation)
        return ops.join(
            *(
                self._take(self.graph.by_relation, first_rows + relation, fanouts[hop], key)
                for relation, fanouts in enumerate(self.by_relation)
            )
        )

    def _take(self, graph: Graph, rows: Tensor, fanout: int, key: ops.Key) -> ops.Edges:
        return ops.in_edges(graph, rows) if fanout < 0 else self.draw(graph, rows, fanout, key)

    def draw(self, graph: Graph, rows: Tensor, fanout: int, key: ops.Key) -> ops.Edges:
        """By default that many distinct edges, evenly."""
        return ops.sample_edges(graph, rows, fanout, key)

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "fanouts": self.fanouts}


class Neighbor(FanoutSampler):
    """GraphSAGE's sampler (Hamilton, Ying and Leskovec, 2017).

    A timed graph's `Temporal` takes its settings, and of the earlier edges the latest or any.
    """

    def __init__(
        self,
        data: Unlabelled,
        depth: int,
        batch_size: SeedCount = 1024,
        fanouts: Fanouts = 10,
        relation_fanouts: RelationFanouts | None = None,
        earlier: Literal["latest", "even"] | None = None,
    ) -> None:
        super().__init__(data, depth, batch_size, fanouts, relation_fanouts)
        if earlier and not data.graph.clock:
            raise UserError("sampler.earlier is for a graph with dataset.time. Remove it.")
        self.earlier = earlier or "latest"

    def batch(self, items: Tensor, key: ops.Key) -> Batch:
        if not self._takes_whole_graphs:
            return super().batch(items, key)
        graph = self.graph
        return Batch(exact_blocks(graph, items, self.depth, graph.weighted_degree), items)

    @cached_property
    def _takes_whole_graphs(self) -> bool:
        """Then every layer shares one block."""
        if not self.data.is_collection or type(self).draw is not FanoutSampler.draw:
            return False
        most = int(self.graph.degree.max())
        return all(fanout < 0 or fanout >= most for fanout in self.fanouts)

    def fixed_rows(self) -> list[int] | None:
        if self.by_relation or (min(self.fanouts) < 0 and self.graph.edges):
            return None
        rows = [min(self.batch_size, self.data.examples)]
        for fanout in self.fanouts[:-1]:
            rows.insert(0, rows[0] + min(rows[0] * max(fanout, 0), self.graph.nodes))
        return rows

    def fix_shapes(self) -> None:
        self.graph = replace(self.graph, padded=True)


class Labor(FanoutSampler):
    """LABOR-0 (Balin and Çatalyürek, 2023).

    One draw for each source is shared by every destination, so neighbourhoods overlap.
    """

    def draw(self, graph: Graph, rows: Tensor, fanout: int, key: ops.Key) -> ops.Edges:
        edges = ops.thin_edges(graph, rows, fanout, key)
        weight = (graph.degree.index_select(0, rows) / max(fanout, 1)).clamp(min=1)
        return edges.times(ops.per_edge(edges, weight))


def for_each_hop(fanouts: Fanouts, depth: int) -> list[int]:
    return [fanouts] * depth if isinstance(fanouts, int) else fanouts


def _relation_fanouts(
    types: Types | None, usual: list[int], named: RelationFanouts
) -> list[list[int]]:
    titles = [types.title(relation) for relation in types.relations] if types else []
    if unknown := named.keys() - titles:
        raise UserError(
            f"sampler.relation_fanouts names {min(unknown)}, but the graph's relations are: "
            f"{', '.join(titles) or 'none'}."
        )
    return [for_each_hop(named.get(title, usual), len(usual)) for title in titles]
