"""Starting Triton kernels."""

from typing import Any

from torch import Tensor


def launch(kernel: Any, grid: tuple[int, ...], *arguments: Any, **constants: Any) -> None:
    """Every kernel starts here, so that a test can compile it instead."""
    if all(grid):
        kernel[grid](*arguments, **constants)


def optional(array: Tensor | None) -> Tensor | None:
    """None for an absent array, which compiles its branch out of a kernel."""
    return array if array is not None and array.numel() else None
