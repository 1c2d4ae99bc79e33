"""Samplers whose batches are parts of the graph: Cluster-GCN and GNNAutoScale."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from torch import Tensor

from gnnscale import ops
from gnnscale.core.batch import Batch
from gnnscale.core.options import Auto, Count, Options
from gnnscale.errors import UserError
from gnnscale.sampling.sampler import Unlabelled
from gnnscale.sampling.subgraph import SubgraphSampler, usual_size
from gnnscale.transforms.partition import Partition

USUAL_PARTS = 8192  # more would take METIS long
MOST_INPUT_CELLS = 2**30  # more features may be on a disk, which reads only whole parts quickly

InputFanout = Count | None


def parts_per_batch(steps: int) -> int:
    """A part has few classes, and batches of few parts pull the weights to and fro."""
    return min(max(USUAL_PARTS // steps, 8), 128)


def _usual_steps(data: Unlabelled) -> int:
    return -(-data.graph.nodes // usual_size(data))


def _usual_parts(data: Unlabelled, options: Options) -> int:
    steps = _usual_steps(data)
    if not options.get("spread"):
        return max(1, min(8 * steps, data.graph.nodes // 8))
    return max(1, min(steps * parts_per_batch(steps), data.graph.nodes // 16))


def _usual_batch(data: Unlabelled, options: Options) -> int:
    return -(-options["parts"] // _usual_steps(data))


def _usual_input_fanout(data: Unlabelled, options: Options) -> int | None:
    """By size and not by placement, so that a run is the same on any machine."""
    return 20 if data.graph.nodes * data.table.shape[1] <= MOST_INPUT_CELLS else None


class Cluster(SubgraphSampler):
    """Cluster-GCN (Chiang et al., 2019): `batch_size` parts a batch, with the edges between them.

    Each node comes once an epoch. As in the paper, the first layer may read the features of
    neighbours outside the batch too, here of at most `input_fanout`.
    """

    def __init__(
        self,
        data: Unlabelled,
        depth: int,
        parts: Annotated[Count, Auto(_usual_parts)],
        batch_size: Annotated[Count, Auto(_usual_batch)],
        partition: Literal["metis", "random"] = "metis",
        input_fanout: Annotated[InputFanout, Auto(_usual_input_fanout)] = None,
        spread: bool = False,
    ) -> None:
        if parts > data.graph.nodes:
            raise UserError(
                f"sampler.parts={parts} is more than the graph's {data.graph.nodes:,} nodes. "
                "Lower it."
            )
        super().__init__(data, depth, ops.arange(parts, data.train), batch_size)
        self.spread = spread
        self.input_fanout = input_fanout
        self.partition = Partition.within(data.memory, data.graph, parts, partition)

    def prepare(self) -> None:
        self.members, self.cut = self.partition(self.graph, self.data.folder)
        self.items = self.items[: self.members.nodes]

    def shuffled(self, key: ops.Key) -> Tensor:
        """Parts with near numbers lie near each other, and so tend to share a class."""
        parts = super().shuffled(key)
        if not self.spread:
            return parts
        by_run = parts[(parts // self.steps).argsort(stable=True)]
        turns = ops.arange(len(parts), parts) % self.steps
        return by_run[turns.argsort(stable=True)]

    def choose(self, items: Tensor, key: ops.Key) -> Tensor:
        return ops.in_edges(self.members, items).sources

    def batch(self, items: Tensor, key: ops.Key) -> Batch:
        batch = super().batch(items, key)
        if self.input_fanout is None or len(items) == len(self.items):
            return batch
        graph = self.graph
        first, *rest = batch.blocks
        nodes = first.destination_ids
        edges = ops.sample_edges(graph, nodes, self.input_fanout, key.fold(1))
        return replace(batch, blocks=[ops.block_of(edges, nodes, graph.weighted_degree), *rest])

    def node_order(self) -> Tensor | None:
        reads_borders = self.uses_history or self.input_fanout
        return None if reads_borders else self.members.indices

    def settings(self) -> dict[str, Any]:
        parts = self.partition.parts
        return {**super().settings(), "parts": parts, "edges_cut": round(self.cut, 4)}


class GAS(Cluster):
    """GNNAutoScale (Fey et al., 2021): the parts with all their incoming edges.

    Sources outside them come from the history.
    """

    uses_history = True
    forgets_edges = False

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
