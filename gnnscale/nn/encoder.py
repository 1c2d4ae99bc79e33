"""A stack of layers, with what goes between them."""

from collections.abc import Callable
from dataclasses import replace
from itertools import zip_longest
from typing import Any, Literal, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gnnscale import ops
from gnnscale.core.batch import Block
from gnnscale.nn.layer import Layer, WithOwnMap
from gnnscale.nn.norms import NORMS, NormName

# Given a layer's number, its block, the fresh rows and a dropout, returns the block's whole table.
Exchange = Callable[[int, Block, Tensor, ops.Activation], Tensor]


class Encoder(nn.Module):
    """Each hidden layer is `h + activation(norm(layer(dropout(h))))`, with the link optional."""

    def __init__(
        self,
        layers: list[Layer],
        widths: list[int],  # of the first table, then of each layer's output
        dropout: float,
        activation: Literal["relu", "elu"] | None,
        norm: NormName,
        residual: bool,
        is_linear: bool,
        ends_hidden: bool,  # whether the last layer is a hidden one too
        reads_features: bool,  # and not rows that were made from them
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)
        self.hidden_layers = len(layers) - (not ends_hidden)
        self.norms = nn.ModuleList(map(NORMS[norm], widths[1 : 1 + self.hidden_layers]))
        self.widths = widths
        self.dropout = dropout
        self.activation = activation
        self.residual = residual
        # Whether a layer's own kernel can do all that follows it.
        self.is_fusable = activation != "elu" and not norm and not residual
        # Whether each layer is one call of `ops.convolve`, which can read any form of table.
        self.is_linear = is_linear and all(
            layer.is_fused and not isinstance(layer, WithOwnMap) for layer in layers
        )
        self.may_narrow = self.is_linear and self.is_fusable and reads_features and not ends_hidden

    @property
    def depth(self) -> int:
        return len(self.layers)

    def table_type(self, precision: ops.Precision, device: torch.device) -> torch.dtype:
        """Of the rows that its layers read. A CPU waits for them, so it gains from fewer bits."""
        is_narrow = self.may_narrow and precision == "bf16" and device.type == "cpu"
        return torch.bfloat16 if is_narrow else torch.float32

    def forward(
        self,
        blocks: list[Block],
        h: Tensor,
        key: ops.Key | None = None,
        exchange: Exchange | None = None,
    ) -> Tensor:
        residual = None
        for number, (block, following) in enumerate(zip_longest(blocks, blocks[1:])):
            layer_key = key and key.fold(number + 1)
            if number == self.hidden_layers:
                return self.layers[number](block, h, ops.Activation(key=layer_key))
            is_linked = self._is_linked(number + 1)
            # With nothing dropped, a whole graph's table is itself what the link adds.
            adds_table = is_linked and following.symmetric and not (self.dropout or exchange)
            carry = following.own if is_linked and not adds_table else None
            if exchange is None or following is None:
                dtype = self.table_type(ops.current_precision(), h.device)
                after = ops.Activation(False, self.dropout, layer_key, block.destination_ids, dtype)
                h, residual = self._hidden(number, block, h, after, residual, carry)
            else:  # a history keeps rows from before dropout
                after = ops.Activation(key=layer_key)
                h, residual = self._hidden(number, block, h, after, residual, carry)
                dropout = ops.Activation(False, self.dropout, layer_key, following.ids)
                h = exchange(number + 1, following, h, dropout)
            residual = h if adds_table else residual
        return h

    def apply_layer(
        self, number: int, block: Block, h: Tensor, out: Tensor | None = None
    ) -> Tensor:
        """One layer alone, as inference takes them. The rows may be put in `out`."""
        if number == self.hidden_layers:
            return self.layers[number](block, h, ops.IDENTITY)
        residual = ops.take_rows(h, block.own) if self._is_linked(number) else None
        after = ops.Activation(out=out if self.layers[number].is_fused else None)
        return self._hidden(number, block, h, after, residual, None)[0]

    def last_weight(self) -> Tensor | None:
        """What the last layer's table may be multiplied by as it is made, if that narrows it."""
        if not self.is_linear or self.hidden_layers == self.depth:
            return None
        weight = ops.side_by_side(self.layers[-1].get_parameter("weight"))
        return weight if weight.shape[2] < weight.shape[1] else None

    def apply_last_to_products(self, block: Block, products: Tensor) -> Tensor:
        layer: Any = self.layers[-1]
        return ops.convolve_products(
            block, products, len(layer.weight) == 2, layer.bias, layer.reduce
        )

    def _is_linked(self, number: int) -> bool:
        is_hidden = 0 < number < self.hidden_layers
        return self.residual and is_hidden and self.widths[number] == self.widths[number + 1]

    def _hidden(
        self,
        number: int,
        block: Block,
        h: Tensor,
        after: ops.Activation,
        residual: Tensor | None,
        carry: Tensor | None,
    ) -> tuple[Tensor, Tensor | None]:
        """A hidden layer's rows, through `after`; and those that the next one's link adds."""
        layer = cast(Layer, self.layers[number])
        after = replace(after, relu=self.activation == "relu")
        if self.is_fusable:
            return layer(block, h, after), None
        rows = layer(block, h, ops.Activation(key=after.key))
        norm = self.norms[number](rows, block)
        if self.activation == "elu":
            rows, _ = ops.epilogue(rows, norm, ops.IDENTITY, in_place=layer.is_fused)
            return ops.epilogue(F.elu(rows), None, after, residual, carry)
        return ops.epilogue(rows, norm, after, residual, carry, layer.is_fused)
