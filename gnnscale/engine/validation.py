"""What picks the best epoch: the validation score, or on a large graph an estimate of it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.dataset import Examples
from gnnscale.core.graph import Graph
from gnnscale.engine.infer import Inference
from gnnscale.engine.step import Learner
from gnnscale.engine.tables import needed_nodes
from gnnscale.nn import Network
from gnnscale.sampling import Neighbor, Unlabelled
from gnnscale.store.spool import Spool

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
            graph = _sampled_graph(
                sampler,
                examples.nodes.flatten(),
                key.fold(1),
                inference.placement.chunk_floats() // 16,
            )
            inference = replace(inference, data=replace(data, graph=graph))
        return cls(inference, examples, is_exact=False)

    def cost(self) -> float:
        """Where there are many scopes, the first stands for them all."""
        inference = self.inference
        nodes = ops.ascending(self.examples.nodes.flatten())
        graph, seeds, _ = next(inference.scopes_of(nodes))
        depth = inference.network.encoder.depth
        needed = needed_nodes(graph, seeds, depth, inference.placement.chunk_floats())
        edges = sum(map(graph.edges_into, needed))
        return _cost(inference.network, sum(map(len, needed)), edges) * len(nodes) / len(seeds)


def sample_size(
    inference: Inference, learner: Learner, wish: Literal["auto", "exact", "sampled"]
) -> int | None:
    """None to be exact. It goes by counts and not by the clock, so that a run repeats."""
    graph = inference.data.graph
    if graph.clock:  # each example costs as much as in training
        count = max(FEWEST, learner.task.objective.fewest_examples(inference.data.val))
        count = max(count, min(len(learner.data.train) // 4, MOST))
        return None if wish == "exact" or len(inference.data.val) <= count else count
    is_small = graph.edges + 8 * graph.nodes < SMALL
    # A step on every example is itself a pass over the graph.
    is_whole = learner.sampler.examples_per_step >= len(learner.data.train)
    if wish == "exact" or (wish == "auto" and (is_small or is_whole)):
        return None
    allowed = SHARE * _epoch_cost(learner)
    fewest = max(FEWEST, learner.task.objective.fewest_examples(inference.data.val))
    exact = Validation.of(inference, None).cost() if wish == "auto" else math.inf
    if exact <= allowed or exact <= 2 * (least := Validation.of(inference, fewest).cost()):
        return None
    return max(min(int(fewest * allowed / least), MOST), fewest)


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


def _sampled_graph(sampler: Neighbor, seeds: Tensor, key: ops.Key, chunk: int) -> Graph:
    """Some edges of each node that the seeds then depend on, and none of any other.

    They may be many, so they are drawn a chunk at a time, into mapped files.
    """
    graph = sampler.graph

    def draws() -> Iterator[tuple[Tensor, ops.Edges]]:
        for nodes in is_needed.nonzero().squeeze(1).int().split(chunk // FANOUT + 1):
            yield nodes, sampler.choose(nodes, 0, key)

    is_needed = seeds.new_zeros(graph.nodes, dtype=torch.bool).index_fill_(0, seeds.long(), True)
    for _ in range(sampler.depth - 1):
        for _, edges in draws():
            is_needed[edges.sources] = True
    indptr = torch.zeros_like(graph.indptr)
    spools: dict[str, Spool] = {}
    for nodes, edges in draws():
        indptr[nodes + 1] = edges.indptr.diff()
        for name in ops.PER_EDGE:
            if (values := getattr(edges, name)) is not None:
                values = values.numpy(force=True)
                spools[name] = spools.get(name) or Spool(values.dtype)
                spools[name].append(values)
    arrays: Any = {name: torch.from_numpy(spool.array()) for name, spool in spools.items()}
    arrays |= {"types": graph.types, "edge_table": graph.edge_table}
    sample = ops.graph_of(ops.Edges(indptr.cumsum_(0), **arrays))
    return replace(ops.moved(sample, indptr.device), whole_degree=graph.weighted_degree)
