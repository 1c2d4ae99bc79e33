"""What picks the best epoch: the validation score, or on a large graph an estimate of it."""

from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.dataset import Examples
from gnnscale.core.graph import Graph
from gnnscale.engine.infer import Inference, needed_nodes
from gnnscale.engine.step import Learner
from gnnscale.nn import Network
from gnnscale.sampling import Neighbor, Unlabelled

SMALL = 2**21  # a pass that costs less than so many edges takes milliseconds
SHARE = 0.08  # of an epoch's cost, that its validation may add
FANOUT = 32  # fewer would save little, and lower the score
FEWEST, MOST = 3_000, 60_000  # examples


@dataclass(frozen=True)
class Validation:
    inference: Inference
    examples: Examples
    is_exact: bool = True

    @classmethod
    def of(cls, inference: Inference, count: int | None) -> "Validation":
        """Exact, or from a sample of so many examples and of their neighbours.

        It is the same in every epoch, so that epochs compare fairly.
        """
        data = inference.data
        if count is None:
            return cls(inference, data.val)
        key = ops.Key.of(0, device=data.val.nodes.device)
        chosen = ops.integers(key, len(data.val)).argsort(stable=True)[:count]
        examples = data.val[chosen.sort().values]
        if inference.scopes is None and data.graph.edges:
            unlabelled = Unlabelled.of(data, inference.placement.memory)
            sampler = Neighbor(unlabelled, inference.network.encoder.depth, fanouts=FANOUT)
            graph = _sampled_graph(sampler, examples.nodes.flatten(), key.fold(1))
            inference = replace(inference, data=replace(data, graph=graph))
        return cls(inference, examples, is_exact=False)

    def cost(self) -> float:
        """Where there are many scopes, the first stands for them all."""
        inference = self.inference
        nodes = ops.ascending(self.examples.nodes.flatten())
        graph, seeds, _ = next(inference.scopes_of(nodes))
        depth = inference.network.encoder.depth
        needed = needed_nodes(graph, seeds, depth, inference.placement.chunk_floats())
        edges = sum(float(graph.degree.index_select(0, rows).double().sum()) for rows in needed)
        return _cost(inference.network, sum(map(len, needed)), edges) * len(nodes) / len(seeds)


def sample_size(
    inference: Inference, learner: Learner, wish: Literal["auto", "exact", "sampled"]
) -> int | None:
    """None to be exact. It goes by counts and not by the clock, so that a run repeats."""
    graph = inference.data.graph
    is_small = graph.edges + 8 * graph.nodes < SMALL
    # Where an epoch is one step, it is itself a pass over the graph.
    if wish == "exact" or (wish == "auto" and (is_small or learner.sampler.steps == 1)):
        return None
    allowed = SHARE * _epoch_cost(learner)
    least = Validation.of(inference, FEWEST).cost()
    if wish == "auto" and Validation.of(inference, None).cost() <= max(allowed, 2 * least):
        return None
    return min(max(int(FEWEST * allowed / least), FEWEST), MOST)


def _cost(network: Network, rows: int, edges: float) -> float:
    """In edges gathered. A row's product costs as much as one for every eight of its outputs."""
    return edges + rows * max(network.encoder.widths[1:]) / 8


def _epoch_cost(learner: Learner) -> float:
    """A backward pass costs twice the forward one."""
    key = ops.Key.of(0, device=learner.placement.home)
    sampler = learner.sampler
    blocks = learner.draw(sampler.epoch(key)[0], key)[0].blocks
    rows = sum(block.destinations for block in blocks)
    edges = sum(len(block.sources) for block in blocks)
    return 3 * sampler.steps * _cost(learner.network, rows, edges)


def _sampled_graph(sampler: Neighbor, seeds: Tensor, key: ops.Key) -> Graph:
    """Some edges of each node that the seeds then depend on, and none of any other."""
    graph = sampler.graph
    nodes = ops.ascending(seeds)
    edges = sampler.choose(nodes, 0, key)
    for _ in range(sampler.depth - 1):
        nodes = ops.ascending(torch.cat([nodes, edges.sources]))
        edges = sampler.choose(nodes, 0, key)
    indptr = torch.zeros_like(graph.indptr)
    indptr[nodes + 1] = edges.indptr.diff()
    sample = ops.graph_of(edges._replace(indptr=indptr.cumsum_(0)))
    return replace(sample, whole_degree=graph.weighted_degree)
