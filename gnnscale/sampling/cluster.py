"""Samplers whose batches are parts of the graph: Cluster-GCN and GNNAutoScale."""

from typing import Any

from torch import Tensor

from gnnscale import ops
from gnnscale.batch import Batch, Block
from gnnscale.errors import UserError
from gnnscale.graph import Dataset
from gnnscale.sampling.partition import partition
from gnnscale.sampling.sampler import Auto, pick
from gnnscale.sampling.subgraph import SubgraphSampler, usual_size

PARTS_PER_BATCH = 8


class Cluster(SubgraphSampler):
    """`batch_size` parts a batch, with the edges between them. Each node comes once an epoch."""

    def __init__(
        self,
        data: Dataset,
        depth: int,
        batch_size: int | Auto = "auto",
        parts: int | Auto = "auto",
        partition: str = "metis",
    ) -> None:
        nodes = data.graph.nodes
        steps = -(-nodes // usual_size(data))
        self.parts = pick(parts, max(1, min(steps * PARTS_PER_BATCH, nodes // 8)))
        self.method, self.cut = partition, 0.0
        if self.parts > nodes:
            raise UserError(
                f"sampler.parts={parts} is more than the graph's {nodes:,} nodes. Lower it."
            )
        batch_size = pick(batch_size, -(-self.parts // steps))
        super().__init__(data, depth, ops.arange(self.parts, data.train), batch_size)

    def prepare(self) -> None:
        self.members, self.cut = partition(self.data, self.parts, self.method)
        self.items = self.items[: self.members.nodes]

    def choose(self, items: Tensor, key: ops.Key) -> Tensor:
        return ops.in_edges(self.members, items).sources

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "parts": self.parts, "edges_cut": round(self.cut, 4)}


class GAS(Cluster):
    """The parts with all their incoming edges. Sources outside them come from the history."""

    uses_history = True

    def batch(self, items: Tensor, key: ops.Key) -> Batch:
        nodes = self.choose(items, key)
        rows = self.training_rows(nodes)
        targets, strength = nodes[rows], self.graph.strength
        last = ops.in_edges(self.graph, targets)
        if self.depth == 1:
            return Batch([ops.block_of(last, targets, strength)], targets)
        first = ops.block_of(ops.in_edges(self.graph, nodes), nodes, strength)
        middle: list[Block] = [ops.compact(first)[0]] * (self.depth - 2) if self.depth > 2 else []
        ids, sources = ops.relabel(nodes, last.sources, self.graph.nodes)
        return Batch(
            [
                first,
                *middle,
                ops.block_of(last._replace(sources=sources), rows, strength[ids], ids),
            ],
            targets,
        )
