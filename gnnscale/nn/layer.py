"""What every layer is, and the simplest ones."""

import torch
from torch import Tensor, nn

from gnnscale import ops
from gnnscale.batch import Block


class Layer(nn.Module):
    """Maps a block and a table of rows to a row for each of the block's destinations.

    A network builds it as `Layer(inputs, outputs, last, **options)`.
    """

    # Whether the layer makes a row for each edge. Evaluation then takes fewer edges at once.
    copies_edges = False
    needs_types = False  # whether it is built with the graph's `types` as well
    has_own_activation = False  # so that the network adds none

    def forward(self, block: Block, h: Tensor, activation: ops.Activation) -> Tensor:
        """The destinations' rows, passed through `activation`."""
        raise NotImplementedError


def glorot(parts: int, inputs: int, outputs: int) -> nn.Parameter:
    bound = (6 / (inputs + outputs)) ** 0.5
    return nn.Parameter(torch.empty(parts, inputs, outputs).uniform_(-bound, bound))


def zeros(width: int) -> nn.Parameter:
    return nn.Parameter(torch.zeros(width))


class Dense(Layer):
    """W h_v + b. With several `parts`, each share of the columns has a map of its own."""

    def __init__(self, inputs: int, outputs: int, last: bool, parts: int = 1) -> None:
        super().__init__()
        self.weight, self.bias = glorot(parts, inputs // parts, outputs // parts), zeros(outputs)

    def forward(self, block: Block, h: Tensor, activation: ops.Activation) -> Tensor:
        return ops.linear(h, self.weight, self.bias, activation, rows=block.own)


class GCN(Layer):
    """W (sum of h_u / sqrt((d_u + 1)(d_v + 1)) over the neighbours and v) + b."""

    def __init__(self, inputs: int, outputs: int, last: bool) -> None:
        super().__init__()
        self.weight, self.bias = glorot(1, inputs, outputs), zeros(outputs)

    def forward(self, block: Block, h: Tensor, activation: ops.Activation) -> Tensor:
        return ops.convolve(block, h, self.weight, self.bias, "gcn", activation)
