"""Record a whole step, sampling included, as one CUDA graph, and replay it."""

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.engine.learner import Learner

WARM_UP_STEPS = 2  # real steps, which compile the kernels before they are recorded


class Replay:
    """Wraps a learner's step. The learner's last node must be a spare one with no edges.

    The items and the key are read from tensors that stay put, so each replay draws afresh.
    """

    def __init__(self, learner: Learner) -> None:
        self.learner, sampler = learner, learner.sampler
        self.items = sampler.items[: sampler.batch_size].clone()
        self.key = ops.Key.of(0, device=self.items.device)
        self.graph: torch.cuda.CUDAGraph | None = None
        self.warm_ups = 0

    def __call__(self, items: Tensor, key: ops.Key) -> Tensor | None:
        if len(items) != len(self.items):  # an epoch's last batch
            return self.learner.step(items, key)
        self.items.copy_(items)
        self.key.state.copy_(key.state)
        if self.warm_ups < WARM_UP_STEPS:
            self.warm_ups += 1
            return self._warm_up()
        if self.graph is None:
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph):
                self.loss = self.padded_step()
        self.graph.replay()
        return self.loss.clone()

    def padded_step(self) -> Tensor:
        with ops.padded(self.learner.sampler.graph.nodes - 1):
            loss = self.learner.step(self.items, self.key)
        assert loss is not None
        return loss

    def _warm_up(self) -> Tensor:
        """On a side stream, as torch asks of the steps before a capture."""
        side, main = torch.cuda.Stream(), torch.cuda.current_stream()
        side.wait_stream(main)
        with torch.cuda.stream(side):
            loss = self.padded_step()
        main.wait_stream(side)
        return loss.clone()
