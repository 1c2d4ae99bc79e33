"""Which package holds the primitives for a device."""

from typing import Any

from torch import Tensor

from gnnscale.ops import cpu


def backend(tensor: Tensor) -> Any:
    return cpu
