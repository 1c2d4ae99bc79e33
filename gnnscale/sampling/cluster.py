"""Samplers whose batches are parts of the graph: Cluster-GCN and GNNAutoScale."""

from typing import Annotated, Any, Literal

from torch import Tensor

from gnnscale import ops
from gnnscale.core.batch import Batch
from gnnscale.core.options import Auto, Count, Options
from gnnscale.errors import UserError
from gnnscale.sampling.sampler import Unlabelled
from gnnscale.sampling.subgraph import SubgraphSampler, usual_size
from gnnscale.transforms.partition import Partition

PARTS_PER_BATCH = 8


def _usual_steps(data: Unlabelled) -> int:
    return -(-data.graph.nodes // usual_size(data))


def _usual_parts(data: Unlabelled, options: Options) -> int:
    return max(1, min(_usual_steps(data) * PARTS_PER_BATCH, data.graph.nodes // 8))


def _usual_batch(data: Unlabelled, options: Options) -> int:
    return -(-options["parts"] // _usual_steps(data))


class Cluster(SubgraphSampler):
    """Cluster-GCN (Chiang et al., 2019): `batch_size` parts a batch, with the edges between them.

    Each node comes once an epoch.
    """

    def __init__(
        self,
        data: Unlabelled,
        depth: int,
        parts: Annotated[Count, Auto(_usual_parts)],
        batch_size: Annotated[Count, Auto(_usual_batch)],
        partition: Literal["metis", "random"] = "metis",
    ) -> None:
        if parts > data.graph.nodes:
            raise UserError(
                f"sampler.parts={parts} is more than the graph's {data.graph.nodes:,} nodes. "
                "Lower it."
            )
        super().__init__(data, depth, ops.arange(parts, data.train), batch_size)
        self.partition = Partition.within(data.memory, data.graph, parts, partition)

    def prepare(self) -> None:
        self.members, self.cut = self.partition(self.graph, self.data.folder)
        self.items = self.items[: self.members.nodes]

    def choose(self, items: Tensor, key: ops.Key) -> Tensor:
        return ops.in_edges(self.members, items).sources

    def node_order(self) -> Tensor | None:
        return None if self.uses_history else self.members.indices  # those read their borders too

    def settings(self) -> dict[str, Any]:
        parts = self.partition.parts
        return {**super().settings(), "parts": parts, "edges_cut": round(self.cut, 4)}


class GAS(Cluster):
    """GNNAutoScale (Fey et al., 2021): the parts with all their incoming edges.

    Sources outside them come from the history.
    """

    uses_history = True

    def batch(self, items: Tensor, key: ops.Key) -> Batch:
        nodes = self.choose(items, key)
        rows = self.training_rows(nodes)
        seeds = nodes[rows]
        degree = self.graph.weighted_degree
        to_seeds = ops.in_edges(self.graph, seeds)
        if self.depth == 1:
            return Batch([ops.block_of(to_seeds, seeds, degree)], seeds)
        first = ops.block_of(ops.in_edges(self.graph, nodes), nodes, degree)
        middle = [ops.compact(first)[0]] * (self.depth - 2) if self.depth > 2 else []
        ids, sources = ops.relabel(nodes, to_seeds.sources, self.graph.nodes)
        last = ops.block_of(to_seeds._replace(sources=sources), rows, degree[ids], ids)
        return Batch([first, *middle, last], seeds)
