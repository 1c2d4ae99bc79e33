"""What picks the best epoch: the validation score, or on a large graph an estimate of it."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.dataset import Dataset, Examples
from gnnscale.core.graph import Graph
from gnnscale.engine.infer import Inference
from gnnscale.sampling import Neighbor, Unlabelled

LARGE = 2**21  # edges, with a node counted as eight; a pass over fewer takes milliseconds
FANOUT = 10
TRAINING_SHARE = 0.2  # a pass over so many examples costs under a tenth of an epoch
FEWEST, MOST = 2**12, 2**16


@dataclass(frozen=True)
class Validation:
    inference: Inference
    examples: Examples
    is_exact: bool = True

    @classmethod
    def exact(cls, inference: Inference) -> "Validation":
        return cls(inference, inference.data.val)

    @classmethod
    def sampled(cls, inference: Inference) -> "Validation":
        """The same examples and neighbours in every epoch, so that epochs compare fairly."""
        data = inference.data
        key = ops.Key.of(0, device=data.val.nodes.device)
        count = min(max(int(TRAINING_SHARE * len(data.train)), FEWEST), MOST)
        chosen = ops.integers(key, len(data.val)).argsort(stable=True)[:count]
        examples = data.val[chosen.sort().values]
        if inference.scopes is None and data.graph.edges:
            unlabelled = Unlabelled.of(data, inference.placement.memory)
            sampler = Neighbor(unlabelled, inference.network.encoder.depth, fanouts=FANOUT)
            graph = _sampled_graph(sampler, examples.nodes.flatten(), key.fold(1))
            inference = replace(inference, data=replace(data, graph=graph))
        return cls(inference, examples, is_exact=False)


def is_large(data: Dataset) -> bool:
    return data.graph.edges + 8 * data.graph.nodes >= LARGE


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
