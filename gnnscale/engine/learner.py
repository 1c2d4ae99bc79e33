"""A network with its data, sampler and optimizer: what it takes to make a step or a score."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.engine.adam import Adam
from gnnscale.engine.history import History
from gnnscale.engine.infer import infer, infer_by_batches
from gnnscale.graph import Dataset, Graph
from gnnscale.nn import Network
from gnnscale.sampling import Neighbor, Sampler
from gnnscale.tasks import Classification

MakeSampler = Callable[[Dataset, int], Sampler]


def as_seen_by(network: Network, data: Dataset) -> Dataset:
    """The dataset with the network's inputs as its features, and no edges if it needs none."""
    graph = data.graph if network.uses_edges else Graph.edgeless(data.graph.nodes)
    return replace(data, graph=graph, features=network.inputs(data))


class Predictor:
    """A network's outputs on a dataset."""

    def __init__(self, network: Network, data: Dataset, make_sampler: MakeSampler) -> None:
        self.network, self.data = network, as_seen_by(network, data)
        self.sampler = make_sampler(self.data, network.depth) if network.uses_edges else None

    def __call__(self, nodes: Tensor) -> Tensor:
        if self.sampler and self.sampler.evaluates_itself:
            return infer_by_batches(self.network, self.sampler, self.data.features, nodes)
        return infer(self.network, self.data.graph, self.data.features, nodes)


class Learner:
    def __init__(
        self,
        network: Network,
        data: Dataset,
        make_sampler: MakeSampler,
        task: Classification,
        optimizer: Adam,
    ) -> None:
        self.network, self.task, self.optimizer = network, task, optimizer
        self.data = as_seen_by(network, data)
        self.sampler = make_sampler(data, network.depth)
        if not network.uses_edges:
            self.sampler = Neighbor(self.data, network.depth, self.sampler.seeds_per_step, -1)
        self.sampler.prepare()
        self.history: History | None = None

    def start_epoch(self) -> None:
        if self.sampler.uses_history:
            self.history = self.history or History(self.network, self.data.graph.nodes)
            self.history.refresh(self.network, self.data, self.data.features)
        self.network.train()

    def step(self, items: Tensor, key: ops.Key) -> Tensor | None:
        """Train on one batch and return its loss, or None if it holds no training node."""
        batch = self.sampler.batch(items, key.fold(0))
        if not len(batch.targets):
            return None
        outputs = self.network(batch, self.data.features, key.fold(1), self.history)
        losses = self.task.losses(outputs, self.data.labels.index_select(0, batch.targets))
        loss = losses.mean() if batch.loss_weight is None else torch.dot(losses, batch.loss_weight)
        loss.backward()
        self.optimizer.step()
        return loss.detach()
