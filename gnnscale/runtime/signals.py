"""Requests to stop. A run's processes take SIGTERM as one, and raise KeyboardInterrupt."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def stop_on_request() -> None:
    signal.signal(signal.SIGTERM, _interrupt)


def _interrupt(*_: Any) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second must not cut the saving short
    raise KeyboardInterrupt


@contextmanager
def noted(*numbers: signal.Signals) -> Iterator[list[int]]:
    """A list that these signals are added to, and do nothing else."""
    received: list[int] = []
    usual = {n: signal.signal(n, lambda number, _: received.append(number)) for n in numbers}
    try:
        yield received
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold a request to stop until the state is whole again."""
    with noted(signal.SIGTERM) as requests:
        yield
    if requests:
        _interrupt()
