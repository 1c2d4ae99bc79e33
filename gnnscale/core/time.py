"""Times are float64: seconds since 1970, or the user's own numbers. What has none is `ALWAYS`."""

import math
from datetime import UTC, datetime, timedelta

import torch
from torch import Tensor

ALWAYS = -math.inf
NEVER = math.inf
AGE_STEPS = 8
AGE_RANGE = 18.0  # the youngest age that is told apart is e to the minus this of the period
TIME_FEATURES = AGE_STEPS + 1  # that a sampled edge gains


def spelled(time: float, is_date: bool) -> str:
    if not is_date:
        return f"{time:.15g}"
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=round(time))
    return moment.strftime("%Y-%m-%d %H:%M:%S").removesuffix(" 00:00:00")


def seeds_at(nodes: Tensor, time: Tensor | float | None) -> Tensor:
    """In a timed graph, a seed is a row of a node and a time. One node may be many seeds."""
    if time is None:
        return nodes
    time = torch.as_tensor(time, dtype=torch.float64)
    return torch.stack(torch.broadcast_tensors(nodes.double(), time), 1)


def nodes_and_time(seeds: Tensor) -> tuple[Tensor, Tensor]:
    return seeds[:, 0].int(), seeds[:, 1].contiguous()


def freshness(age: Tensor) -> Tensor:
    """From 1 for what has just happened to 0 for what is a period old, by the age's logarithm."""
    return age.log().mul_(-1 / AGE_RANGE).clamp_(0, 1)
