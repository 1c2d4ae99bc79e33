"""One training step."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.batch import Batch
from gnnscale.core.dataset import Dataset, Examples
from gnnscale.core.disk import DiskRows
from gnnscale.core.sparse import SparseRows
from gnnscale.core.table import Table
from gnnscale.engine.history import History
from gnnscale.engine.infer import Inference
from gnnscale.engine.optimizer import Adam
from gnnscale.engine.placement import Placement
from gnnscale.engine.ranks import Ranks
from gnnscale.nn import Network
from gnnscale.sampling import Sampler
from gnnscale.tasks import Task


@dataclass
class Learner:
    network: Network
    data: Dataset  # what training sees, as the network views it
    sampler: Sampler
    task: Task
    optimizer: Adam
    placement: Placement = field(default_factory=Placement)
    ranks: Ranks = field(default_factory=Ranks)
    history: History | None = None

    def start_epoch(self) -> None:
        if self.sampler.uses_history:
            if self.history is None:
                self.history = History(Inference(self.network, self.data, self.placement))
            self.history.refresh(self.sampler.data.train)
        self.network.train()

    def plan(self, steps: Iterable[tuple[Tensor, ops.Key]]) -> int | None:
        """Bring in from the disk what the first of these steps will read, and say for how many.

        Draws are hashes, so the steps draw these very batches again. None if nothing is on disk.
        """
        features = self.data.features
        if not isinstance(features, DiskRows):
            return None
        return features.hold(self.rows_read(*step) for step in steps)

    def rows_read(self, items: Tensor, key: ops.Key) -> Tensor:
        if not len(items):
            return items
        first = self.draw(items, key)[0].blocks[0]
        return ops.rows_read(first) if first.ids is None else first.ids

    def step(self, items: Tensor, key: ops.Key) -> Tensor | None:
        """Train on one batch and return its loss, or None if it holds no training example."""
        loss, weight = self.backward(items, key)
        if self.ranks.count > 1:
            own = torch.zeros((), device=self.placement.device) if loss is None else loss
            parameters = list(self.optimizer.parameters.values())
            has_table = self.network.inputs.kinds.ids
            loss = self.ranks.average_gradients(parameters, own, weight, has_table)
        if loss is not None:
            self.optimizer.step()
        return loss

    def backward(self, items: Tensor, key: ops.Key) -> tuple[Tensor | None, int]:
        """Leave a batch's gradients on the weights. Return its loss and its weight among ranks."""
        if not len(items):
            return None, 0
        batch, targets = self.draw(items, key)
        if not len(targets):
            return None, 0
        device = self.placement.device
        features = self.data.features
        batch = _staged(batch, features, device)
        targets = ops.moved(targets, device, pinned=True)
        with ops.products_in(self.placement.precision):
            h = self.network(batch, features, key.fold(1).to(device), self.history)
            loss = self.task.loss(self.network.head, h, targets, batch.loss_weight)
        # Handing a GPU's backward pass to another thread costs milliseconds a step.
        with torch.autograd.set_multithreading_enabled(False):
            loss.backward()
        return loss.detach(), len(targets) if batch.loss_weight is None else 1

    def draw(self, items: Tensor, key: ops.Key) -> tuple[Batch, Examples]:
        """A batch and its targets."""
        batch, targets = self._sample(items, key)
        if self.network.inputs.kinds.labels:
            return self._hiding_labels(batch, targets, key.fold(3))
        return self.task.without_targets(batch, targets), targets

    def _sample(self, items: Tensor, key: ops.Key) -> tuple[Batch, Examples]:
        """Either the task chooses the seeds, or the sampler does."""
        examples = self.data.train
        if self.sampler.takes_seeds:
            seeds, targets = self.task.select(examples, items, key.fold(2))
            batch = self.sampler.batch(seeds, key.fold(0))
            if batch.seeds is seeds:
                return batch, targets
        else:
            batch = self.sampler.batch(items, key.fold(0))
        return batch, self.task.among(examples, batch.seeds, key.fold(2))

    def _hiding_labels(
        self, batch: Batch, targets: Examples, key: ops.Key
    ) -> tuple[Batch, Examples]:
        """A target's label is no input. Where that would leave few, only half are targets."""
        sampler = self.sampler
        if not (sampler.takes_seeds and 4 * sampler.batch_size <= sampler.data.examples):
            targets = targets[ops.uniform(key, batch.seeds[targets.nodes]) < 0.5]
            if batch.loss_weight is not None:
                batch = replace(batch, loss_weight=2 * batch.loss_weight)
        return replace(batch, unlabelled=batch.seeds[targets.nodes]), targets


def _staged(batch: Batch, features: Table, device: torch.device) -> Batch:
    """The batch on the device, with the feature rows that it reads if those are not at hand."""
    if ops.is_at_hand(features, device):
        return batch
    assert not isinstance(features, SparseRows)
    first = batch.blocks[0]
    if first.ids is None:
        first, _ = ops.trim_table(first, features)
    rows = ops.arange(len(features), first.own) if first.ids is None else first.ids
    inputs = ops.fetch_rows(features, rows, device)
    blocks = [ops.moved_block(block, device, pinned=True) for block in (first, *batch.blocks[1:])]
    return replace(ops.moved(batch, device, pinned=True), blocks=blocks, inputs=inputs)
