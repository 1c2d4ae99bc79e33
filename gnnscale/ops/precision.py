"""What dense products round their operands to. Sums, weights and activations are always fp32.

As with `torch.autocast`, it holds within a `with` block, so that no layer has to hand it on.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

Precision = Literal["fp32", "tf32", "bf16"]

_current: ContextVar[Precision] = ContextVar("precision", default="fp32")
current_precision = _current.get


@contextmanager
def products_in(precision: Precision) -> Iterator[None]:
    token = _current.set(precision)
    try:
        yield
    finally:
        _current.reset(token)
