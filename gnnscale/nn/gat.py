"""The graph attention layer (Veličković et al., 2018)."""

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.batch import Block
from gnnscale.core.options import Options
from gnnscale.nn.edges import mean_edge_features
from gnnscale.nn.layer import Layer, check_heads, glorot, zeros
from gnnscale.nn.options import AttentionDropout, Heads


class GAT(Layer):
    """Sum of W h_u over the neighbours and v, by a softmax of LeakyReLU(a . [W h_u, W h_v]).

    Heads are joined in a hidden layer and averaged in the last. A linear map of an edge's features
    is added to its score, and for v itself of their mean.
    """

    can_replay = True
    is_fused = True
    reads_source_degrees = False

    def __init__(
        self,
        inputs: int,
        outputs: int,
        last: bool,
        heads: Heads = 4,
        output_heads: Heads = 1,
        attention_dropout: AttentionDropout = 0.0,
        edge_width: int = 0,
    ) -> None:
        super().__init__()
        self.heads = output_heads if last else heads
        self.dropout = attention_dropout
        self.averages = last and self.heads > 1
        width = outputs if last else outputs // heads
        self.weight = glorot(1, inputs, self.heads * width)
        self.vectors = glorot(2, self.heads, width)  # for the source, and for the destination
        self.bias = zeros(outputs)
        self.edge_vectors = glorot(1, edge_width, self.heads) if edge_width else None
        self.edge_floats = 4 + heads * (3 if edge_width else 1)

    @classmethod
    def check(cls, options: Options) -> None:
        if options["layers"] > 1:
            check_heads(options)

    @classmethod
    def reads_edge_features(cls, options: Options) -> bool:
        return True

    def forward(self, block: Block, h: Tensor, activation: ops.Activation) -> Tensor:
        _, inputs, joined = self.weight.shape
        key = activation.key and activation.key.fold(1)
        bias, fused = (None, ops.IDENTITY) if self.averages else (self.bias, activation)
        scores = self._edge_scores(block)
        if ops.multiplies_first(block, h, joined, self.heads * inputs, inputs * joined):
            block, projected = ops.project(block, h, self.weight)
            sums = ops.attend(block, projected, self.vectors, self.dropout, key, scores)
            out = ops.linear(sums, None, bias, fused)
        else:
            # Scores are linear in h, so each head can sum the inputs and multiply once.
            by_head = self.weight[0].unflatten(1, (self.heads, -1)).transpose(0, 1)
            vectors = torch.einsum("hio,sho->shi", by_head, self.vectors)
            sums = ops.attend(block, h, vectors, self.dropout, key, scores)
            out = ops.linear(sums, by_head, bias, fused)
        if self.averages:
            mean = out.unflatten(1, (self.heads, -1)).mean(1)
            return ops.linear(mean, None, self.bias, activation)
        return out

    def _edge_scores(self, block: Block) -> Tensor | None:
        if self.edge_vectors is None or block.edge_table is None:
            return None
        of_edges = ops.linear(block.edge_table, self.edge_vectors, rows=block.edge_rows)
        return torch.cat([of_edges, ops.linear(mean_edge_features(block), self.edge_vectors)])
