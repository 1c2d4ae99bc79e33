"""Full-batch training."""

from torch import Tensor

from gnnscale import ops
from gnnscale.batch import Batch
from gnnscale.graph import Dataset
from gnnscale.sampling.blocks import exact_blocks
from gnnscale.sampling.sampler import Sampler


class Full(Sampler):
    """One step an epoch, on every training node with all its edges."""

    def __init__(self, data: Dataset, depth: int) -> None:
        super().__init__(data, depth, data.train, len(data.train))

    def prepare(self) -> None:
        self.everything = self._exact(self.items)

    @property
    def is_bounded(self) -> bool:
        return not self.graph.types

    def batch(self, items: Tensor, key: ops.Key) -> Batch:
        if len(items) != len(self.everything.targets):  # one rank's share, which never changes
            self.everything = self._exact(items)
        return self.everything

    def _exact(self, targets: Tensor) -> Batch:
        return Batch(exact_blocks(self.graph, targets, self.depth, self.graph.strength), targets)
