"""The graph attention layer."""

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.batch import Block
from gnnscale.nn.layer import Layer, glorot, zeros


class GAT(Layer):
    """Sum of W h_u over the neighbours and v, by a softmax of LeakyReLU(a . [W h_u, W h_v]).

    Heads are joined in a hidden layer and averaged in the last.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        last: bool,
        heads: int = 4,
        output_heads: int = 1,
        attention_dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.heads, self.dropout = output_heads if last else heads, attention_dropout
        self.averages = last and self.heads > 1
        width = outputs if last else outputs // heads
        self.weight = glorot(1, inputs, self.heads * width)
        self.vectors = glorot(2, self.heads, width)  # for the source, and for the destination
        self.bias = zeros(outputs)

    def forward(self, block: Block, h: Tensor, activation: ops.Activation) -> Tensor:
        _, inputs, joined = self.weight.shape
        key = activation.key and activation.key.fold(1)
        bias, fused = (None, ops.IDENTITY) if self.averages else (self.bias, activation)
        if ops.multiplies_first(block, inputs, joined, self.heads * inputs, inputs * joined):
            block, projected = ops.project(block, h, self.weight)
            out = ops.linear(
                ops.attend(block, projected, self.vectors, self.dropout, key), None, bias, fused
            )
        else:
            # Scores are linear in h, so each head can sum the inputs and multiply once.
            by_head = self.weight[0].unflatten(1, (self.heads, -1)).transpose(0, 1)
            vectors = torch.einsum("hio,sho->shi", by_head, self.vectors)
            out = ops.linear(ops.attend(block, h, vectors, self.dropout, key), by_head, bias, fused)
        if self.averages:
            return ops.linear(
                out.unflatten(1, (self.heads, -1)).mean(1), None, self.bias, activation
            )
        return out
