"""Full-batch training."""

import weakref
from dataclasses import replace

from torch import Tensor

from gnnscale import ops
from gnnscale.core.batch import Batch
from gnnscale.sampling.blocks import exact_blocks
from gnnscale.sampling.sampler import Sampler, Unlabelled


class Full(Sampler):
    """One step an epoch, on every training example with all its edges."""

    takes_seeds = True

    def __init__(self, data: Unlabelled, depth: int) -> None:
        super().__init__(data, depth, ops.arange(data.examples, data.train), data.examples)
        self.is_fixed = False

    def prepare(self) -> None:
        self.latest = self._exact(self.data.train)

    def fixed_rows(self) -> list[int] | None:
        return None if self.graph.types else [block.destinations for block in self.latest.blocks]

    def fix_shapes(self) -> None:
        self.is_fixed = True

    def batch(self, items: Tensor, key: ops.Key) -> Batch:
        if not self.is_fixed and not items.equal(self.latest.seeds):
            self.latest = self._exact(items)
        return replace(self.latest, seeds=items)

    def _exact(self, seeds: Tensor) -> Batch:
        first, *rest = exact_blocks(self.graph, seeds, self.depth, self.graph.weighted_degree)
        return Batch([replace(first, fixed_table=weakref.ref(self.data.table)), *rest], seeds)
