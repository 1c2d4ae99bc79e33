"""Full-batch training."""

import weakref
from dataclasses import replace
from functools import cached_property

from torch import Tensor

from gnnscale import ops
from gnnscale.core.batch import Batch, Block
from gnnscale.core.options import Count
from gnnscale.sampling.blocks import exact_blocks
from gnnscale.sampling.sampler import Sampler, Unlabelled
from gnnscale.transforms.locality import ByCommunity, Renumbered

# From these on, a step mostly waits for rows from memory.
MANY_NODES = 2**16
MANY_EDGES = 2**23


class Full(Sampler):
    """Examples with all their edges: by default every one, `repeats` times between validations."""

    takes_seeds = True
    forgets_edges = True

    def __init__(
        self,
        data: Unlabelled,
        depth: int,
        repeats: Count | None = None,
        batch_size: Count | None = None,
    ) -> None:
        size = min(batch_size or data.examples, data.examples)
        super().__init__(data, depth, ops.arange(data.examples, data.train), size)
        self.repeats = repeats or 1
        self.is_fixed = False

    @property
    def steps(self) -> int:
        return self.repeats * super().steps

    def steps_on(self, ranks: int) -> int:
        return self.repeats * -(-super().steps // ranks)

    def epoch(self, key: ops.Key, rank: int = 0, ranks: int = 1) -> list[Tensor]:
        return super().epoch(key, rank, ranks) * self.repeats

    def prepare(self) -> None:
        self.latest = self._exact(self.data.train[: self.batch_size])

    def fixed_rows(self) -> list[int] | None:
        if self.graph.types or self.batch_size < self.data.examples:
            return None
        return [block.destinations for block in self.latest.blocks]

    def fix_shapes(self) -> None:
        self.is_fixed = True

    def batch(self, items: Tensor, key: ops.Key) -> Batch:
        if not self.is_fixed and not items.equal(self.latest.seeds):
            self.latest = self._exact(items)
        return replace(self.latest, seeds=items)

    def _exact(self, seeds: Tensor) -> Batch:
        first, *rest = self._blocks(seeds)
        return Batch([replace(first, fixed_table=weakref.ref(self.data.table)), *rest], seeds)

    def _blocks(self, seeds: Tensor) -> list[Block]:
        degree = self.graph.weighted_degree
        if self._renumbered is None:
            return exact_blocks(self.graph, seeds, self.depth, degree)
        graph, ids, numbers = self._renumbered
        first, *rest = exact_blocks(graph, numbers[seeds], self.depth, degree[ids], ids)
        # The features stay where they are.
        nodes = first.destination_ids
        return [ops.block_of(ops.in_edges(self.graph, nodes), nodes, degree), *rest]

    @cached_property
    def _renumbered(self) -> Renumbered | None:
        graph = self.graph
        pays = graph.edges >= MANY_EDGES and graph.nodes >= MANY_NODES
        if not pays or self.data.is_collection or graph.has_edge_data or not graph.indptr.is_cpu:
            return None
        return ByCommunity()(graph, self.data.folder)
