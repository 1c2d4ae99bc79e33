"""Which package holds the primitives for a device, and the settings that they all read."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

PACKAGES = {"cpu": "gnnscale.ops.cpu", "cuda": "gnnscale.ops.cuda"}


@dataclass
class Mode:
    bf16: bool = False  # whether dense products round their operands to bfloat16
    padding: int | None = None


mode = Mode()


def backend(tensor: Tensor) -> Any:
    return importlib.import_module(PACKAGES[tensor.device.type])


def set_precision(precision: str) -> None:
    """Of the operands of dense products. Sums, weights and activations are always fp32."""
    mode.bf16 = precision == "bf16"
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    torch.set_float32_matmul_precision("high" if precision == "tf32" else "highest")


@contextmanager
def padded(spare_node: int) -> Iterator[None]:
    """Have the GPU's primitives read no size back, and return arrays at their full capacity.

    Spare places hold `spare_node`, which has no edges. Spare edges come after every row's.
    """
    mode.padding = spare_node
    try:
        yield
    finally:
        mode.padding = None


def real_rows(ids: Tensor) -> Tensor | None:
    """Which of these nodes are not padding, or None if there is no padding."""
    return None if mode.padding is None else ids != mode.padding
