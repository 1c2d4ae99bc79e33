"""A stack of layers, with what goes between them."""

from collections.abc import Callable
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from gnnscale import ops
from gnnscale.batch import Batch, Block
from gnnscale.graph import Dataset
from gnnscale.nn.layer import Dense, Layer

# Given a layer's number, its block and the fresh rows, returns the block's whole table.
Exchange = Callable[[int, Block, Tensor], Tensor]


class BatchNorm(nn.BatchNorm1d):
    def forward(self, h: Tensor) -> Tensor:
        if len(h) > 1:
            return super().forward(h)
        # One row has no spread.
        return F.batch_norm(h, self.running_mean, self.running_var, self.weight, self.bias)


NORMS = {None: nn.Identity, "batch": BatchNorm, "layer": nn.LayerNorm}


class Network(nn.Module):
    """Each hidden layer is `h + activation(norm(layer(dropout(h))))`, with the link optional."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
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
        self.widths = [inputs, *[hidden] * (layers - 1), outputs]
        self.layers = nn.ModuleList(
            layer(self.widths[i], self.widths[i + 1], i == layers - 1, **options)
            for i in range(layers)
        )
        self.norms = nn.ModuleList(NORMS[norm](hidden) for _ in range(layers - 1))
        self.dropouts = [input_dropout, *[dropout] * (layers - 1)]
        self.relu, self.residual = activation == "relu", residual
        self.plain = self.relu and not norm and not residual
        self.uses_edges = layer is not Dense

    @property
    def depth(self) -> int:
        return len(self.layers)

    def inputs(self, data: Dataset) -> Tensor:
        """The table that the first layer reads."""
        return data.features

    def forward(
        self,
        batch: Batch,
        features: Tensor,
        key: ops.Key | None = None,
        exchange: Exchange | None = None,
    ) -> Tensor:
        """A row for each target. Without a key, nothing is dropped."""
        # Histories keep rows from before dropout, so it cannot be fused into the layer that made them.
        fuse = self.plain and exchange is None
        first, h = self._input(batch.blocks[0], features, key)
        for depth, block in enumerate([first, *batch.blocks[1:]]):
            if depth and exchange:
                h = exchange(depth, block, h)
            h = self.apply_layer(depth, block, h, key, fuse)
        return h

    def apply_layer(
        self, depth: int, block: Block, h: Tensor, key: ops.Key | None = None, fuse: bool = False
    ) -> Tensor:
        """One layer. If `fuse`, it applies the dropout of the next layer and not its own."""
        seen = h if fuse or not depth else ops.activate(h, self._dropout(depth, key, block.ids))
        layer, own_key = self.layers[depth], key and key.fold(depth + 1)
        if depth == self.depth - 1:
            return layer(block, seen, ops.Activation(key=own_key))
        if self.plain:
            dropout = self.dropouts[depth + 1] if fuse else 0
            return layer(block, seen, ops.Activation(True, dropout, own_key, block.destination_ids))
        out = self.norms[depth](layer(block, seen, ops.Activation(key=own_key)))
        out = ops.activate(out, ops.Activation(relu=True)) if self.relu else F.elu(out)
        linked = self.residual and depth and h.shape[1] == out.shape[1]
        return out + h.index_select(0, block.own) if linked else out

    def _dropout(self, depth: int, key: ops.Key | None, ids: Tensor | None) -> ops.Activation:
        return ops.Activation(False, self.dropouts[depth], key and key.fold(depth), ids)

    def _input(self, block: Block, features: Tensor, key: ops.Key | None) -> tuple[Block, Tensor]:
        """The first block and its table: the features themselves, unless rows must be made first."""
        if block.ids is None and key and self.dropouts[0]:
            block, _ = ops.trim_table(block, features)
        return block, ops.activate(features, self._dropout(0, key, block.ids), rows=block.ids)
