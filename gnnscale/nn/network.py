"""A stack of layers, with what goes between them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from gnnscale import ops
from gnnscale.batch import Batch, Block
from gnnscale.errors import UserError
from gnnscale.graph import Dataset, Graph, Types
from gnnscale.nn.layer import Dense, Layer
from gnnscale.nn.norms import NORMS
from gnnscale.nn.typed import Projection

# Given a layer's number, its block, the fresh rows and a dropout, returns the block's whole table.
Exchange = Callable[[int, Block, Tensor, ops.Activation], Tensor]


def required(types: Types | None) -> Types:
    if types is None:
        raise UserError(
            "This model needs a typed graph, such as dataset=imdb. For a plain one, use model=gat "
            "or model=sage."
        )
    return types


class Network(nn.Module):
    """Each hidden layer is `h + activation(norm(layer(dropout(h))))`, with the link optional.

    On a typed graph, each node type's features are first projected to `hidden` columns.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        types: Types | None = None,
        *,
        layer: type[Layer],
        hidden: int = 128,
        layers: int = 2,
        dropout: float = 0.0,
        input_dropout: float = 0.0,
        activation: str = "relu",
        norm: str | None = None,
        residual: bool = False,
        **options: Any,
    ) -> None:
        super().__init__()
        self.uses_edges = layer is not Dense
        self.projection = Projection(types, hidden) if types and self.uses_edges else None
        if layer.needs_types or options.pop("per_relation", False):
            options["types"] = required(types)
        self.widths = [inputs, *[hidden] * (layers - 1), outputs]
        sizes = [hidden if self.projection else inputs, *self.widths[1:]]
        self.layers = nn.ModuleList(
            layer(sizes[i], sizes[i + 1], i == layers - 1, **options) for i in range(layers)
        )
        self.norms = nn.ModuleList(NORMS[norm](hidden) for _ in range(layers - 1))
        self.edge_floats = 4 + options.get("heads", 0)  # that a layer holds for each edge
        self.dropout, self.input_dropout, self.residual = dropout, input_dropout, residual
        self.activation = None if layer.has_own_activation else activation
        self.plain = self.activation != "elu" and not norm and not residual

    @property
    def depth(self) -> int:
        return len(self.layers)

    @property
    def copies_edges(self) -> bool:
        """Whether a step may make a row for each edge, or read sizes back from a GPU."""
        return bool(self.layers[0].copies_edges or self.projection)

    def view(self, data: Dataset) -> Dataset:
        """The graph and features that the network reads, made from the dataset's."""
        return data if self.uses_edges else replace(data, graph=Graph.edgeless(data.graph.nodes))

    def drop_classifier(self) -> int:
        """Have a layer give embeddings, and return how many layers lead up to it."""
        if hasattr(self.layers[-1], "classifier"):
            self.layers[-1].classifier = nn.Identity()
            return self.depth
        if self.depth == 1:
            raise UserError(
                "A model of one layer has no embeddings. Train one with a hidden layer."
            )
        return self.depth - 1

    def findings(self) -> dict[str, Any]:
        """What the trained weights say, for the result."""
        return {}

    def forward(
        self,
        batch: Batch,
        features: Tensor,
        key: ops.Key | None = None,
        exchange: Exchange | None = None,
    ) -> Tensor:
        """A row for each target. Without a key, nothing is dropped."""
        # Histories keep rows from before dropout, so the layer that makes them cannot apply it.
        fuse = self.plain and exchange is None
        first, h = self._input(batch, features, key)
        for depth, block in enumerate([first, *batch.blocks[1:]]):
            h = self.apply_layer(depth, block, h, key, fuse, exchange)
        return h

    def apply_layer(
        self,
        depth: int,
        block: Block,
        h: Tensor,
        key: ops.Key | None = None,
        fuse: bool = False,
        exchange: Exchange | None = None,
    ) -> Tensor:
        """One layer. If `fuse`, it applies the dropout of the next layer and not its own."""
        if not depth and self.projection:
            block, h = self.projection(
                block, h, ops.Activation(True, self.dropout, key and key.fold(-1))
            )
        dropout = ops.Activation(False, self.dropout, key and key.fold(depth), block.ids)
        if fuse or not depth:
            seen = h
        else:
            seen = exchange(depth, block, h, dropout) if exchange else ops.activate(h, dropout)
        layer, bare = self.layers[depth], ops.Activation(key=key and key.fold(depth + 1))
        if depth == self.depth - 1:
            return layer(block, seen, bare)
        relu, ids = self.activation == "relu", block.destination_ids
        if self.plain:
            return layer(
                block, seen, ops.Activation(relu, self.dropout if fuse else 0, bare.key, ids)
            )
        out = self.norms[depth](layer(block, seen, bare), ids)
        out = F.elu(out) if self.activation == "elu" else ops.activate(out, ops.Activation(relu))
        linked = self.residual and depth and h.shape[1] == out.shape[1]
        return out + h.index_select(0, block.own) if linked else out

    def _input(self, batch: Batch, features: Tensor, key: ops.Key | None) -> tuple[Block, Tensor]:
        """The first block and its table: the features themselves, unless rows must be made."""
        block = batch.blocks[0]
        if block.ids is None and key and self.input_dropout:
            block, _ = ops.trim_table(block, features)
        dropout = ops.Activation(False, self.input_dropout, key and key.fold(0), block.ids)
        if batch.inputs is not None:
            return block, ops.activate(batch.inputs, dropout)
        return block, ops.activate(features, dropout, rows=block.ids)
