"""GIN (Xu et al., 2019), and with edge features GINE (Hu et al., 2020)."""

from typing import Annotated

import torch
from torch import Tensor, nn

from gnnscale import ops
from gnnscale.core.batch import Block
from gnnscale.core.options import Options, whole
from gnnscale.core.sparse import SparseRows
from gnnscale.nn.layer import Layer, glorot, zeros
from gnnscale.nn.norms import NORMS, NormName


class GIN(Layer):
    """MLP(h_v + sum of h_u). With edge features, each term of the sum is ReLU(h_u + W e + b).

    The MLP has one hidden layer, `expansion` times as wide as its output.
    """

    is_fused = True
    reads_source_degrees = False

    def __init__(
        self,
        inputs: int,
        outputs: int,
        last: bool,
        expansion: Annotated[int, whole(1, 16)] = 1,
        mlp_norm: NormName = "batch",
        edge_width: int = 0,
    ) -> None:
        super().__init__()
        width = expansion * (max(outputs, min(inputs, 64)) if last else outputs)
        self.edge_map = None
        if edge_width:
            self.edge_map = nn.Parameter(torch.empty(edge_width + 1, inputs).uniform_(-0.2, 0.2))
        self.first = glorot(1, inputs, width)
        self.first_bias = None if mlp_norm == "batch" else zeros(width)  # which would cancel it
        self.norm = NORMS[mlp_norm](width)
        self.second = glorot(1, width, outputs)
        self.bias = zeros(outputs)

    @classmethod
    def reads_edge_features(cls, options: Options) -> bool:
        return True

    def forward(self, block: Block, h: Tensor, activation: ops.Activation) -> Tensor:
        if self.edge_map is None:
            rows = ops.convolve(block, h, self.first, self.first_bias, "gin")
        else:
            sums = ops.sum_messages(*_dense(block, h), self.edge_map)
            rows = ops.linear(sums, self.first, self.first_bias)
        norm = self.norm(rows, block)
        rows, _ = ops.epilogue(rows, norm, ops.Activation(relu=True), in_place=True)
        return ops.linear(rows, self.second, self.bias, activation)


def _dense(block: Block, h: Tensor) -> tuple[Block, Tensor]:
    """Of the feature matrix, only the rows that the block reads."""
    block, rows = ops.trim_table(block, h)
    table = h if rows is None else ops.take_rows(h, rows)
    return block, table.to_dense() if isinstance(table, SparseRows) else table
