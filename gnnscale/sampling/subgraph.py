"""The driver of samplers that choose a set of nodes and train on the subgraph it induces."""

from functools import cached_property

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.batch import Batch
from gnnscale.core.graph import Graph
from gnnscale.sampling.blocks import exact_blocks
from gnnscale.sampling.sampler import Sampler, Unlabelled


def usual_size(data: Unlabelled) -> int:
    """Nodes for a batch: enough for about 1,024 that train, within bounds and half the graph."""
    wanted = 1024 * data.graph.nodes // max(len(data.train), 1)
    return max(1, min(max(wanted, 4096), 32768, -(-data.graph.nodes // 2)))


class SubgraphSampler(Sampler):
    """A subclass says which nodes a batch has. Layers normalise by the subgraph's own degrees."""

    forgets_edges = True

    def choose(self, items: Tensor, key: ops.Key) -> Tensor:
        """Distinct node ids."""
        raise NotImplementedError

    def batch(self, items: Tensor, key: ops.Key) -> Batch:
        nodes = self.choose(items, key)
        subgraph = self.subgraph(
            nodes, ops.edges_between(self.graph, nodes, nodes), self.graph.symmetric
        )
        rows = self.training_rows(nodes)
        return Batch(
            exact_blocks(subgraph, rows, self.depth, subgraph.weighted_degree, nodes), nodes[rows]
        )

    def subgraph(self, nodes: Tensor, edges: ops.Edges, symmetric: bool) -> Graph:
        _, sources = ops.relabel(nodes, edges.sources, self.graph.nodes)
        return ops.graph_of(edges._replace(sources=sources), symmetric)

    def training_rows(self, nodes: Tensor) -> Tensor:
        """The places in `nodes` of the training nodes."""
        return ops.select(ops.arange(len(nodes), nodes), self._is_training.index_select(0, nodes))

    @cached_property
    def _is_training(self) -> Tensor:
        mask = self.items.new_zeros(self.graph.nodes, dtype=torch.bool)
        return mask.index_fill_(0, self.data.train.long(), True)
