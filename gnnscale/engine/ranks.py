"""Data-parallel training: what the processes of one run say to each other."""

import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

Value = TypeVar("Value")

# A rank may wait while another prepares the graph; a dead one is seen at once.
TIMEOUT = timedelta(hours=2)
# gloo and NCCL raise a plain RuntimeError, whatever the cause.
_PEER_GONE = re.compile(
    r"Connection (closed|reset|refused)|Broken pipe|Socket (unexpectedly )?closed"
    r"|remote process exited",
    re.IGNORECASE,
)


class RankLost(Exception):
    """Another process of the run has stopped."""


@dataclass(frozen=True)
class Ranks:
    """With one rank, every call returns its argument and touches no network."""

    rank: int = 0
    count: int = 1
    device: torch.device = torch.device("cpu")  # noqa: RUF009

    def join(self, rendezvous: str) -> None:
        if self.count > 1:
            backend = "nccl" if self.device.type == "cuda" else "gloo"
            dist.init_process_group(backend, rendezvous, TIMEOUT, self.count, self.rank)

    def share_of(self, count: int) -> slice:
        """This rank's part of so many things. The first ranks take one more."""
        size, spare = divmod(count, self.count)
        start = self.rank * size + min(self.rank, spare)
        return slice(start, start + size + (self.rank < spare))

    def sum(self, tensor: Tensor) -> Tensor:
        if self.count == 1:
            return tensor
        total = tensor.to(self.device)
        _call(dist.all_reduce, total)
        return total.to(tensor.device)

    def gather(self, value: Value) -> list[Value]:
        """Every rank's value, in order."""
        values = [value] * self.count
        if self.count > 1:
            _call(dist.all_gather_object, values, value)
        return values

    def average_gradients(
        self, parameters: list[Tensor], loss: Tensor, weight: float, any_sparse: bool
    ) -> Tensor | None:
        """Weigh each rank's gradients and loss by its share of the step.

        None if no rank had any.
        """
        is_sparse = [p.grad is not None and p.grad.is_sparse for p in parameters]
        # A rank with no batch has no gradient to tell by.
        votes = self.sum(loss.new_tensor(is_sparse)).tolist() if any_sparse else is_sparse
        sparse = [p for p, vote in zip(parameters, votes, strict=True) if vote]
        dense = [p for p, vote in zip(parameters, votes, strict=True) if not vote]
        grads = [torch.zeros_like(p) if p.grad is None else p.grad for p in dense]
        flat = torch.cat([*(grad.flatten() for grad in grads), loss.view(1), loss.new_ones(1)])
        flat = self.sum(flat * weight)
        if not (total := float(flat[-1])):
            return None
        flat = flat[:-1] / total
        for parameter, grad in zip(dense, flat[:-1].split([p.numel() for p in dense]), strict=True):
            parameter.grad = grad.view_as(parameter)
        for parameter in sparse:
            parameter.grad = self._sum_of_rows(parameter, weight / total)
        return flat[-1].clone()

    def _sum_of_rows(self, table: Tensor, share: float) -> Tensor:
        """Only the rows that have a gradient are sent."""
        own = None if table.grad is None else (table.grad.to_sparse(1) * share).cpu()
        first, *rest = (grad for grad in self.gather(own) if grad is not None)
        return sum(rest, first).to(table.device)

    def average_buffers(self, network: torch.nn.Module) -> None:
        if self.count > 1:
            for buffer in network.buffers():
                if buffer.is_floating_point():
                    buffer.copy_(self.sum(buffer.clone()) / self.count)


def _call(collective: Any, *arguments: Any) -> None:
    try:
        collective(*arguments)
    except RuntimeError as error:
        if isinstance(error, dist.DistNetworkError) or _PEER_GONE.search(str(error)):
            raise RankLost from error
        raise
