"""Record a whole step, sampling included, as one CUDA graph, and replay it."""

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.engine.auto import step_bytes
from gnnscale.engine.hardware import claim_workspaces
from gnnscale.engine.step import Learner
from gnnscale.nn import Network

WARM_UP_STEPS = 2  # real steps, which compile the kernels before they are recorded
MOST_PADDED_ROWS = 2**20  # past this, the spare rows cost more than the launches that are saved


def can_replay(learner: Learner) -> bool:
    placement = learner.placement
    return (
        placement.home.type == "cuda"
        and learner.ranks.count == 1
        and learner.task.can_replay
        and not learner.network.reads_sizes
        and learner.sampler.fixed_rows() is not None
    )


def should_replay(learner: Learner) -> bool:
    """Whether it is sure to work, to be faster, and to fit. A subclass may have any code in it."""
    rows = learner.sampler.fixed_rows() or []
    return (
        can_replay(learner)
        and _declares(type(learner.sampler), "fixed_rows")
        and _declares(type(learner.task), "can_replay")
        and _declares(learner.network.layer_class, "can_replay")
        and type(learner.network).forward is Network.forward
        and max(rows) <= MOST_PADDED_ROWS
        and step_bytes(learner.network, rows, degree=10) < learner.placement.free_bytes() / 4
    )


def _declares(kind: type, promise: str) -> bool:
    """A promise about a class's code is not inherited."""
    return bool(vars(kind).get(promise))


class Replay:
    """Takes a learner's steps.

    The items and the key are read from tensors that stay put, so each replay draws afresh.
    """

    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        learner.sampler.fix_shapes()
        self.items = learner.sampler.items[: learner.sampler.batch_size].clone()
        self.key = ops.Key.of(0, device=self.items.device)
        self.graph: torch.cuda.CUDAGraph | None = None
        self.warm_ups = 0
        self.stream = torch.cuda.Stream()
        with torch.cuda.stream(self.stream):
            claim_workspaces(self.items.device)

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
            with torch.cuda.graph(self.graph, stream=self.stream):
                self.loss = self._step()
        self.graph.replay()
        return self.loss.clone()

    def _step(self) -> Tensor:
        loss = self.learner.step(self.items, self.key)
        assert loss is not None
        return loss

    def _warm_up(self) -> Tensor:
        """On a side stream, as torch asks of the steps before a capture."""
        main = torch.cuda.current_stream()
        self.stream.wait_stream(main)
        with torch.cuda.stream(self.stream):
            loss = self._step()
        main.wait_stream(self.stream)
        return loss.clone()
