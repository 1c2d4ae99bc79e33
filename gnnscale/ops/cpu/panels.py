"""A weight cut into panels of columns, each contiguous, as the products read it."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gnnscale.ops.arrays import Stack
from gnnscale.ops.cpu.jit import helper
from gnnscale.ops.cpu.simd import PANEL, element, load, store

_NO_STACK = np.empty((0, 0, 0), np.float32)


class Weight(NamedTuple):
    values: Stack  # (groups, in, out), or the other way round
    is_transposed: bool

    @classmethod
    def of(cls, weight: Tensor | None, bf16: bool) -> "Weight":
        if weight is None:
            return cls(_NO_STACK, False)
        weight = weight.detach()
        if bf16:
            halves = F.pad(weight.bfloat16(), (0, 0, 0, weight.shape[1] % 2)).chunk(2, 1)
            weight = torch.stack(halves, 3).view(torch.float32).squeeze(3)
        values = weight.numpy()
        if values.swapaxes(1, 2).flags.c_contiguous:
            return cls(values.swapaxes(1, 2), True)
        return cls(np.ascontiguousarray(values), False)

    def room(self) -> Stack:
        """For its panels. Torch aligns an array to cache lines, and NumPy does not."""
        groups, inner, width = self.values.shape
        if self.is_transposed:
            inner, width = width, inner
        return torch.empty(groups * -(-width // PANEL), inner, PANEL) if groups else _NO_STACK


@helper
def pack_panel(weight: Weight, number: int, panels: Stack) -> None:
    per_group = len(panels) // len(weight.values)
    group = weight.values[number // per_group]
    width = group.shape[0 if weight.is_transposed else 1]
    first = number % per_group * PANEL
    count = min(PANEL, width - first)
    for k in range(panels.shape[1]):
        out = panels[number, k]
        if weight.is_transposed:
            for j in range(count):
                out[j] = element(group, (first + j) * panels.shape[1] + k)
            for j in range(count, PANEL):
                out[j] = 0
        else:
            store(out, 0, load(group, k * width + first, count), PANEL)
