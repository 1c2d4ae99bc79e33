"""The heterogeneous attention network."""

from typing import Any

import torch
from torch import Tensor, nn

from gnnscale import ops
from gnnscale.batch import Block
from gnnscale.data.metapaths import metapath_graph, parse, short_paths
from gnnscale.graph import Dataset, Types
from gnnscale.nn.layer import Layer, glorot, zeros
from gnnscale.nn.network import Network, required
from gnnscale.nn.typed import of_relation

MOMENTUM = 0.5  # of the running scores: high, since a full-batch run has few steps


class PathAttention(Layer):
    """GAT over each meta-path's neighbours, then attention over the paths.

    A path's score is a mean over nodes, so evaluation uses a running one. The last layer ends
    with a linear classifier.
    """

    has_own_activation = True

    def __init__(
        self,
        inputs: int,
        outputs: int,
        last: bool,
        width: int,
        paths: int,
        heads: int = 8,
        attention_dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.dropout, self.weight, self.bias = (
            attention_dropout,
            glorot(1, inputs, width),
            zeros(width),
        )
        self.vectors = nn.Parameter(
            glorot(2 * paths, heads, width // heads).data.unflatten(0, (paths, 2))
        )
        self.key_weight, self.key_bias, self.query = (
            glorot(1, width, width),
            zeros(width),
            glorot(1, 1, width),
        )
        self.classifier = nn.Linear(width, outputs) if last else nn.Identity()
        self.scores = nn.Buffer(torch.zeros(paths))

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
        out = sum(weight * rows for weight, rows in zip(scores.softmax(0), by_path, strict=True))
        return ops.activate(self.classifier(out), activation)


class HAN(Network):
    """Trains on the graph of meta-path neighbours, which is made once and cached."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        types: Types | None = None,
        *,
        hidden: int = 128,
        metapaths: list[str] | None = None,
        max_neighbors: int = 128,
        **options: Any,
    ) -> None:
        types = required(types)
        self.metapaths, self.max_neighbors = metapaths or short_paths(types), max_neighbors
        for name in self.metapaths:
            parse(types, name)
        super().__init__(
            inputs,
            outputs,
            layer=PathAttention,
            hidden=hidden,
            width=hidden,
            paths=len(self.metapaths),
            **options,
        )

    def view(self, data: Dataset) -> Dataset:
        return metapath_graph(data, self.metapaths, self.max_neighbors)

    def findings(self) -> dict[str, Any]:
        weights = self.get_buffer(f"layers.{self.depth - 1}.scores").softmax(0).tolist()
        return {
            "metapath_weights": {
                name: round(w, 4) for name, w in zip(self.metapaths, weights, strict=True)
            }
        }
