"""Defining and starting Triton kernels."""

import inspect
from collections.abc import Callable
from typing import Any

import triton
import triton.language as tl
from torch import Tensor

BLOCK = 1024  # elements that a program of a one-dimensional kernel takes


def kernel(*matrices: str) -> Callable[[Any], Any]:
    """A kernel that no batch's sizes compile again. Only the `matrices` are read in vectors.

    Triton would otherwise make a variant for each count or address that is a multiple of 16.
    """

    def define(function: Any) -> Any:
        varying = [
            name
            for name, parameter in inspect.signature(function).parameters.items()
            if parameter.annotation is not tl.constexpr and name not in matrices
        ]
        return triton.jit(function, do_not_specialize=varying)

    return define


def launch(kernel: Any, grid: tuple[int, ...], *arguments: Any, **constants: Any) -> None:
    """Every kernel starts here, so that a test can compile it instead."""
    if all(grid):
        kernel[grid](*arguments, **constants)


def launch_over(count: int, kernel: Any, *arguments: Any, **constants: Any) -> None:
    """Start a kernel that takes `count` and then `arguments`, and works on `places`."""
    launch(kernel, (ceil_div(count, BLOCK),), count, *arguments, BLOCK=BLOCK, **constants)


@triton.jit
def places(count, BLOCK: tl.constexpr):
    """This program's share of the numbers below `count`, and which of them are."""
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    return at, at < count


def optional(array: Tensor | None) -> Tensor | None:
    """None for an absent array, which compiles its branch out of a kernel."""
    return array if array is not None and array.numel() else None


# Triton's own two cost microseconds a call, which a step of a hundred launches feels.
def ceil_div(number: int, divisor: int) -> int:
    return -(-number // divisor)


def power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()
