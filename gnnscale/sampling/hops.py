"""Samplers that choose the edges of each hop: neighbour sampling and LABOR."""

from typing import Any

from torch import Tensor

from gnnscale import ops
from gnnscale.batch import Batch
from gnnscale.errors import UserError
from gnnscale.graph import Dataset, Graph, Types
from gnnscale.sampling.blocks import sampled_blocks
from gnnscale.sampling.sampler import Auto, Sampler, pick

Fanouts = int | list[int]


class HopSampler(Sampler):
    """Starts from `batch_size` training nodes. A subclass says which edges each hop takes."""

    def __init__(self, data: Dataset, depth: int, batch_size: int | Auto = "auto") -> None:
        super().__init__(data, depth, data.train, pick(batch_size, 1024))

    def choose(self, frontier: Tensor, hop: int, key: ops.Key) -> ops.Edges:
        """Incoming edges of the frontier, each weighted by 1 over its chance.

        Hop 0 is the seeds'.
        """
        raise NotImplementedError

    def batch(self, items: Tensor, key: ops.Key) -> Batch:
        def choose(frontier: Tensor, hop: int) -> ops.Edges:
            return self.choose(frontier, hop, key.fold(hop))

        return Batch(sampled_blocks(self.graph, items, self.depth, choose), items)

    @property
    def seeds_per_step(self) -> int:
        return self.batch_size


class Neighbor(HopSampler):
    """GraphSAGE's sampler: `fanouts[hop]` distinct neighbours of each node, or all for -1.

    In a typed graph that holds for each relation, and `relation_fanouts` sets it for those named.
    """

    def __init__(
        self,
        data: Dataset,
        depth: int,
        batch_size: int | Auto = "auto",
        fanouts: Fanouts = 10,
        relation_fanouts: dict[str, Fanouts] | None = None,
    ) -> None:
        super().__init__(data, depth, batch_size)
        self.fanouts = _for_each_hop(fanouts, depth)
        self.by_relation = _relation_fanouts(data.graph.types, self.fanouts, relation_fanouts or {})

    @property
    def is_bounded(self) -> bool:
        return (
            type(self) is Neighbor
            and not self.by_relation
            and (min(self.fanouts) > 0 or not self.graph.edges)
        )

    def choose(self, frontier: Tensor, hop: int, key: ops.Key) -> ops.Edges:
        if not self.by_relation:
            return self._take(self.graph, frontier, self.fanouts[hop], key)
        slots = frontier * len(self.by_relation)
        return ops.join(
            *(
                self._take(self.graph.by_relation, slots + r, fanouts[hop], key)
                for r, fanouts in enumerate(self.by_relation)
            )
        )

    def _take(self, graph: Graph, rows: Tensor, fanout: int, key: ops.Key) -> ops.Edges:
        return ops.in_edges(graph, rows) if fanout < 0 else self.draw(graph, rows, fanout, key)

    def draw(self, graph: Graph, rows: Tensor, fanout: int, key: ops.Key) -> ops.Edges:
        return ops.sample_edges(graph, rows, fanout, key)

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "fanouts": self.fanouts}


class Labor(Neighbor):
    """LABOR-0: one draw for each source, shared by every destination, so neighbourhoods overlap."""

    def draw(self, graph: Graph, rows: Tensor, fanout: int, key: ops.Key) -> ops.Edges:
        edges = ops.thin_edges(graph, rows, fanout, key)
        weight = (graph.degree.index_select(0, rows) / max(fanout, 1)).clamp(min=1)
        return edges.times(ops.per_edge(edges, weight))


def _for_each_hop(fanouts: Fanouts, depth: int) -> list[int]:
    return [fanouts] * depth if isinstance(fanouts, int) else fanouts


def _relation_fanouts(
    types: Types | None, usual: list[int], named: dict[str, Fanouts]
) -> list[list[int]]:
    titles = [types.title(relation) for relation in types.relations] if types else []
    for title in named.keys() - titles:
        raise UserError(
            f"sampler.relation_fanouts names {title}, but the graph's relations are: "
            f"{', '.join(titles) or 'none'}."
        )
    return [_for_each_hop(named.get(title, usual), len(usual)) for title in titles]
