"""Normalisations of a layer's rows. Each says what `ops.epilogue` is to do with them."""

from typing import Literal

import torch
from torch import Tensor, nn

from gnnscale import ops
from gnnscale.core.batch import Block

NormName = Literal["batch", "layer"] | None


class NoNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()

    def forward(self, h: Tensor, block: Block) -> None:
        return None


class LayerNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, h: Tensor, block: Block) -> ops.Norm:
        return ops.Norm(self.weight, self.bias)


class BatchNorm(LayerNorm):
    """Over the rows that the layer computes, leaving out any padding."""

    MOMENTUM = 0.1

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.mean = nn.Buffer(torch.zeros(width))
        self.variance = nn.Buffer(torch.ones(width))

    def forward(self, h: Tensor, block: Block) -> ops.Norm:
        if not self.training or len(h) < 2:  # one row has no spread
            return ops.Norm(self.weight, self.bias, (self.mean, self.variance))
        real = ops.real_rows(block) if block.padded else None
        mean, variance = ops.column_moments(h, real)
        count = len(h) if real is None else real.sum().clamp(min=2)
        self.mean.lerp_(mean.detach(), self.MOMENTUM)
        self.variance.lerp_(variance.detach() * (count / (count - 1)), self.MOMENTUM)
        return ops.Norm(self.weight, self.bias, (mean, variance), are_own=real is None)


NORMS = {None: NoNorm, "batch": BatchNorm, "layer": LayerNorm}
