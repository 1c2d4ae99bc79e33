"""What every layer is, and the simplest ones."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from gnnscale import ops
from gnnscale.core.batch import Block
from gnnscale.core.options import Options
from gnnscale.errors import UserError


class Layer(nn.Module):
    """Maps a block and a table of rows to a row for each of the block's destinations.

    A network builds it as `Layer(inputs, outputs, last, **options)`. The class methods are given
    all of the model's keys, before the graph is read.
    """

    uses_edges: ClassVar[bool] = True
    needs_types: ClassVar[bool] = False  # whether it is built with the graph's `types` as well
    needs_edge_ids: ClassVar[bool] = False  # whether it reads `block.edge_ids`
    reads_source_degrees: ClassVar[bool] = True  # and not only its destinations'
    # Whether it ends in an activation of its own, so that even the last gives embeddings.
    has_own_activation: ClassVar[bool] = False
    # Whether it takes padded blocks, and reads no size back from a GPU. This is not inherited.
    can_replay: ClassVar[bool] = False

    # Whether its table and its output pass through `ops` alone. Its table may then be sparse or
    # have 16 bits, and its output be changed in place. A new `forward` must promise this anew.
    is_fused = False
    copies_edges = False  # whether it makes a row for each edge; evaluation then takes fewer
    edge_floats = 4  # that it holds for each edge otherwise

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        author = next(kind for kind in cls.__mro__ if "forward" in vars(kind))
        cls.is_fused = vars(cls).get("is_fused", vars(author).get("is_fused", False))
        cls.reads_source_degrees = vars(author).get("reads_source_degrees", True)

    @classmethod
    def check(cls, options: Options) -> None:
        """Refuse options that do not go together."""

    @classmethod
    def is_linear(cls, options: Options) -> bool:
        """Whether it reads its neighbours through one linear aggregate alone."""
        return False

    @classmethod
    def reads_edge_features(cls, options: Options) -> bool:
        """By default, where the graph has them.

        A layer that takes `edge_width` reads them itself. Any other is given their mean.
        """
        return False

    def forward(self, block: Block, h: Tensor, activation: ops.Activation) -> Tensor:
        """The destinations' rows, passed through `activation`."""
        raise NotImplementedError

    def with_own_map(self, inputs: int, outputs: int) -> "Layer":
        """The layer plus a learned map of the node's own row, unless it has one already."""
        return WithOwnMap(self, inputs, outputs)


def glorot(parts: int, inputs: int, outputs: int) -> nn.Parameter:
    bound = (6 / (inputs + outputs)) ** 0.5
    return nn.Parameter(torch.empty(parts, inputs, outputs).uniform_(-bound, bound))


def zeros(width: int) -> nn.Parameter:
    return nn.Parameter(torch.zeros(width))


def check_heads(options: Options) -> None:
    if options["hidden"] % options.get("heads", 1):
        raise UserError(
            f"model.hidden={options['hidden']} is shared among model.heads={options['heads']}, so "
            "it must be a multiple of that."
        )


class Dense(Layer):
    """W h_v + b. With several `parts`, each share of the columns has a map of its own."""

    uses_edges = False
    can_replay = True
    is_fused = True

    def __init__(self, inputs: int, outputs: int, last: bool, parts: int = 1) -> None:
        super().__init__()
        self.weight = glorot(parts, inputs // parts, outputs // parts)
        self.bias = zeros(outputs)

    def forward(self, block: Block, h: Tensor, activation: ops.Activation) -> Tensor:
        return ops.linear(h, self.weight, self.bias, activation, rows=block.own)

    def with_own_map(self, inputs: int, outputs: int) -> Layer:
        return self


class WithOwnMap(Layer):
    """Any layer, plus W h_v (Luo, Shi and Wu, 2024)."""

    def __init__(self, layer: Layer, inputs: int, outputs: int) -> None:
        super().__init__()
        self.layer = layer
        self.weight = glorot(1, inputs, outputs)
        self.is_fused = layer.is_fused
        self.copies_edges = layer.copies_edges

    def forward(self, block: Block, h: Tensor, activation: ops.Activation) -> Tensor:
        rows = self.layer(block, h, ops.Activation(key=activation.key))
        return ops.activate(rows + ops.linear(h, self.weight, rows=block.own), activation)


class GCN(Layer):
    """W (sum of h_u / sqrt((d_u + 1)(d_v + 1)) over the neighbours and v) + b.

    Kipf and Welling, 2017.
    """

    can_replay = True
    is_fused = True

    def __init__(self, inputs: int, outputs: int, last: bool) -> None:
        super().__init__()
        self.reduce: ops.Reduce = "gcn"
        self.weight = glorot(1, inputs, outputs)
        self.bias = zeros(outputs)

    @classmethod
    def is_linear(cls, options: Options) -> bool:
        return True

    def forward(self, block: Block, h: Tensor, activation: ops.Activation) -> Tensor:
        return ops.convolve(block, h, self.weight, self.bias, self.reduce, activation)

    def with_own_map(self, inputs: int, outputs: int) -> Layer:
        """The map takes the self-loop's place, so that the layer stays one kernel."""
        self.weight = nn.Parameter(glorot(2, inputs, outputs).data / 2**0.5)
        return self
