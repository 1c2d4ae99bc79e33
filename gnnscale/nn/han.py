"""The heterogeneous attention network (Wang et al., 2019)."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from gnnscale import ops
from gnnscale.core.batch import Block, once_per_block
from gnnscale.core.dataset import Dataset
from gnnscale.core.graph import Graph
from gnnscale.core.options import Name, Options
from gnnscale.core.schema import Types
from gnnscale.nn.heads import HeadMaker, NodeHead
from gnnscale.nn.layer import Layer, check_heads, glorot, zeros
from gnnscale.nn.network import Network, required
from gnnscale.nn.options import AttentionDropout, Heads, Width
from gnnscale.runtime.memory import Memory
from gnnscale.transforms.metapaths import MetaPaths, parse, short_paths

MOMENTUM = 0.5  # of the running scores: high, since a full-batch run has few steps


class PathAttention(Layer):
    """GAT over each meta-path's neighbours, then attention over the paths.

    A path's score is a mean over nodes, so evaluation uses a running one.
    """

    has_own_activation = True

    def __init__(
        self,
        inputs: int,
        outputs: int,
        last: bool,
        paths: int,
        heads: Heads = 8,
        attention_dropout: AttentionDropout = 0.0,
    ) -> None:
        super().__init__()
        self.dropout = attention_dropout
        self.weight = glorot(1, inputs, outputs)
        self.bias = zeros(outputs)
        self.vectors = nn.Parameter(
            glorot(2 * paths, heads, outputs // heads).data.unflatten(0, (paths, 2))
        )
        self.key_weight = glorot(1, outputs, outputs)
        self.key_bias = zeros(outputs)
        self.query = glorot(1, 1, outputs)
        self.scores = nn.Buffer(torch.zeros(paths))
        self.edge_floats = 4 + heads

    @classmethod
    def check(cls, options: Options) -> None:
        check_heads(options)

    def forward(self, block: Block, h: Tensor, activation: ops.Activation) -> Tensor:
        block, projected = ops.project(block, h, self.weight, self.bias)
        by_path = []
        for path, vectors in enumerate(self.vectors):
            key = activation.key and activation.key.fold(1 + path)
            by_path.append(
                ops.attend(of_relation(block, path), projected, vectors, self.dropout, key).relu()
            )
        scores: Tensor = self.scores
        if self.training:
            keys = (
                ops.linear(rows, self.key_weight, self.key_bias).tanh().mean(0) for rows in by_path
            )
            scores = torch.stack(list(keys)) @ self.query[0, 0]
            self.scores.lerp_(scores.detach(), MOMENTUM)
        first, *rest = map(torch.mul, scores.softmax(0), by_path)
        return ops.activate(sum(rest, first), activation)


class HAN(Network):
    """Trains on the graph of meta-path neighbours, which is made once and cached."""

    is_for_nodes = True

    def __init__(
        self,
        inputs: int,
        outputs: int,
        types: Types | None = None,
        head: HeadMaker = NodeHead,
        *,
        metapaths: list[Name] | None = None,
        max_neighbors: Width = 128,
        **options: Any,
    ) -> None:
        types = required(types)
        names = metapaths or short_paths(types)
        for name in names:
            parse(types, name)
        super().__init__(
            inputs, outputs, None, head, layer=PathAttention, paths=len(names), **options
        )
        self.metapaths = MetaPaths(tuple(names), max_neighbors)

    @classmethod
    def layer_of(cls, options: Options) -> type[Layer]:
        return PathAttention

    def view(self, data: Dataset, memory: Memory) -> Dataset:
        return super().view(self.metapaths(data), memory)

    def findings(self) -> dict[str, Any]:
        weights = self.encoder.layers[-1].get_buffer("scores").softmax(0).tolist()
        named = zip(self.metapaths.names, weights, strict=True)
        return {"metapath_weights": {name: round(weight, 4) for name, weight in named}}


@once_per_block
def of_relation(block: Block, relation: int) -> Block:
    """The block with the edges of one relation alone."""
    assert block.types is not None
    rows = ops.arange(block.destinations, block.own) * len(block.types.relations) + relation
    return ops.block_of(ops.in_edges(_by_relation(block), rows), block.own, block.degree, block.ids)


@once_per_block
def _by_relation(block: Block) -> Graph:
    return ops.graph_of(replace(block, indptr=ops.relation_indptr(block), relation=None))
