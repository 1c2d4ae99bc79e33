"""Normalisations of a layer's rows. Each is called with the rows and their block."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gnnscale import ops
from gnnscale.core.batch import Block

Norm = Literal["batch", "layer"] | None


class NoNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()

    def forward(self, h: Tensor, block: Block) -> Tensor:
        return h


class LayerNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, h: Tensor, block: Block) -> Tensor:
        return F.layer_norm(h, h.shape[1:], self.weight, self.bias)


class BatchNorm(LayerNorm):
    """Over the rows that the layer computes, leaving out any padding."""

    MOMENTUM = 0.1
    EPSILON = 1e-5

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.mean = nn.Buffer(torch.zeros(width))
        self.variance = nn.Buffer(torch.ones(width))

    def forward(self, h: Tensor, block: Block) -> Tensor:
        if not block.padded:
            learns = self.training and len(h) > 1  # one row has no spread
            return F.batch_norm(
                h,
                self.mean,
                self.variance,
                self.weight,
                self.bias,
                learns,
                self.MOMENTUM,
                self.EPSILON,
            )
        real = ops.real_rows(block)
        count = real.sum()
        mean = h.where(real.unsqueeze(1), 0).sum(0) / count
        variance = (h - mean).where(real.unsqueeze(1), 0).square().sum(0) / count
        self.mean.lerp_(mean.detach(), self.MOMENTUM)
        self.variance.lerp_(variance.detach() * count / (count - 1).clamp(min=1), self.MOMENTUM)
        return (h - mean) * ((variance + self.EPSILON).rsqrt() * self.weight) + self.bias


NORMS = {None: NoNorm, "batch": BatchNorm, "layer": LayerNorm}
