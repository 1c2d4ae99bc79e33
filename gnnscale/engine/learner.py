"""One training step."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.engine.adam import Adam
from gnnscale.engine.history import History
from gnnscale.engine.infer import Inference, staged
from gnnscale.engine.placement import Placement
from gnnscale.engine.ranks import Ranks
from gnnscale.nn import Network
from gnnscale.sampling import Sampler
from gnnscale.tasks import Task


@dataclass
class Learner:
    network: Network
    sampler: Sampler
    task: Task
    optimizer: Adam
    placement: Placement = field(default_factory=Placement)
    ranks: Ranks = field(default_factory=Ranks)
    history: History | None = None

    def start_epoch(self) -> None:
        if self.sampler.uses_history:
            self.history = self.history or History(
                Inference(self.network, self.sampler.data, self.placement)
            )
            self.history.refresh()
        self.network.train()

    def step(self, items: Tensor, key: ops.Key) -> Tensor | None:
        """Train on one batch and return its loss, or None if it holds no training node."""
        loss, weight = self.backward(items, key)
        if self.ranks.count > 1:
            own = torch.zeros((), device=self.placement.device) if loss is None else loss
            loss = self.ranks.average_gradients(self.optimizer.parameters, own, weight)
        if loss is not None:
            self.optimizer.step()
        return loss

    def backward(self, items: Tensor, key: ops.Key) -> tuple[Tensor | None, int]:
        """Leave one batch's gradients on the weights.

        Return its loss, and its weight among ranks.
        """
        data, device = self.sampler.data, self.placement.device
        batch = self.sampler.batch(items, key.fold(0)) if len(items) else None
        if batch is None or not len(batch.targets):
            return None, 0
        labels = ops.moved(data.labels.index_select(0, batch.targets), device, pinned=True)
        batch = staged(batch, data.features, device)
        losses = self.task.losses(
            self.network(batch, data.features, key.fold(1).to(device), self.history), labels
        )
        loss = losses.mean() if batch.loss_weight is None else torch.dot(losses, batch.loss_weight)
        loss.backward()
        return loss.detach(), len(losses) if batch.loss_weight is None else 1
