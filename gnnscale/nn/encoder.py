"""A stack of layers, with what goes between them."""

from collections.abc import Callable
from typing import Literal

import torch.nn.functional as F
from torch import Tensor, nn

from gnnscale import ops
from gnnscale.core.batch import Block
from gnnscale.nn.layer import Layer
from gnnscale.nn.norms import NORMS, Norm

# Given a layer's number, its block, the fresh rows and a dropout, returns the block's whole table.
Exchange = Callable[[int, Block, Tensor, ops.Activation], Tensor]


class Encoder(nn.Module):
    """Each hidden layer is `h + activation(norm(layer(dropout(h))))`, with the link optional."""

    def __init__(
        self,
        layers: list[Layer],
        widths: list[int],  # of the features, then of each layer's output
        dropout: float,
        activation: Literal["relu", "elu"] | None,
        norm: Norm,
        residual: bool,
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)
        self.norms = nn.ModuleList(NORMS[norm](width) for width in widths[1:-1])
        self.widths = widths
        self.dropout = dropout
        self.activation = activation
        self.residual = residual
        # Whether a layer's own kernel can do all that follows it.
        self.is_fusable = activation != "elu" and not norm and not residual

    @property
    def depth(self) -> int:
        return len(self.layers)

    def forward(
        self,
        blocks: list[Block],
        h: Tensor,
        key: ops.Key | None = None,
        exchange: Exchange | None = None,
    ) -> Tensor:
        # Histories keep rows from before dropout, so the layer that makes them cannot apply it.
        fuses_dropout = self.is_fusable and exchange is None
        for number, block in enumerate(blocks):
            h = self.apply_layer(number, block, h, key, fuses_dropout, exchange)
        return h

    def apply_layer(
        self,
        number: int,
        block: Block,
        h: Tensor,
        key: ops.Key | None = None,
        fuses_dropout: bool = False,
        exchange: Exchange | None = None,
    ) -> Tensor:
        """One layer. With `fuses_dropout`, it applies the next layer's dropout and not its own."""
        table = h
        if number and not fuses_dropout:
            dropout = ops.Activation(False, self.dropout, key and key.fold(number), block.ids)
            table = exchange(number, block, h, dropout) if exchange else ops.activate(h, dropout)

        layer = self.layers[number]
        next_key = key and key.fold(number + 1)
        relu = self.activation == "relu"
        if number == self.depth - 1:
            return layer(block, table, ops.Activation(key=next_key))
        if self.is_fusable:
            rate = self.dropout if fuses_dropout else 0
            return layer(block, table, ops.Activation(relu, rate, next_key, block.destination_ids))

        out = self.norms[number](layer(block, table, ops.Activation(key=next_key)), block)
        out = F.elu(out) if self.activation == "elu" else ops.activate(out, ops.Activation(relu))
        if self.residual and number and h.shape[1] == out.shape[1]:
            return out + h.index_select(0, block.own)
        return out
