"""Adam, through torch's fused kernel. The optimizer classes would import a compiler: 1 s a run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.optim.adam import adam

Schedule = Callable[[int], float]  # from the steps taken to a factor of the learning rate


@dataclass
class Group:
    parameters: dict[str, Tensor]
    lr: float
    weight_decay: float = 0.0


class Moments(NamedTuple):
    mean: Tensor
    square: Tensor
    steps: Tensor


class Adam:
    """`clip` bounds the norm of all gradients together.

    A sparse gradient, as an embedding table has, updates only its own rows.
    """

    def __init__(
        self, groups: list[Group], schedule: Schedule | None = None, clip: float | None = None
    ) -> None:
        self.groups = groups
        self.schedule = schedule
        self.clip = clip
        self.parameters = {name: p for group in groups for name, p in group.parameters.items()}
        self.moments = {
            name: Moments(torch.zeros_like(p), torch.zeros_like(p), p.new_zeros(()))
            for name, p in self.parameters.items()
        }
        # On a GPU the rates are tensors, so that a replayed step follows the schedule.
        like = next(iter(self.parameters.values()))
        self.rates = [like.new_tensor(group.lr) if like.is_cuda else group.lr for group in groups]

    def state(self) -> dict[str, list[Tensor]]:
        return {name: list(moments) for name, moments in self.moments.items()}

    def restore(self, state: dict[str, list[Tensor]]) -> None:
        for name, moments in self.moments.items():
            for moment, saved in zip(moments, state[name], strict=True):
                moment.copy_(saved)

    def follow_schedule(self, steps: int) -> None:
        if self.schedule is None:
            return
        for number, (group, rate) in enumerate(zip(self.groups, self.rates, strict=True)):
            lr = group.lr * self.schedule(steps)
            self.rates[number] = rate.fill_(lr) if isinstance(rate, Tensor) else lr

    @torch.no_grad()
    def step(self) -> None:
        """Apply the gradients, and clear them."""
        grads = {}
        for name, parameter in self.parameters.items():
            grad = parameter.grad
            if grad is not None:
                grads[name] = grad.coalesce() if grad.is_sparse else grad
            parameter.grad = None
        if self.clip:
            _clip([grad.values() if grad.is_sparse else grad for grad in grads.values()], self.clip)
        for group, rate in zip(self.groups, self.rates, strict=True):
            dense = []
            for name, parameter in group.parameters.items():
                if name in grads and grads[name].is_sparse:
                    _update_rows(parameter, grads[name], self.moments[name], rate, group)
                elif name in grads:
                    dense.append((parameter, grads[name], self.moments[name]))
            if dense:
                _update(dense, rate, group)


def _clip(grads: list[Tensor], most: float) -> None:
    factor = (most / (torch.nn.utils.get_total_norm(grads) + 1e-6)).clamp(max=1)
    for grad in grads:
        grad.mul_(factor)


def _update_rows(
    table: Tensor, grad: Tensor, moments: Moments, rate: Tensor | float, group: Group
) -> None:
    rows = grad.indices()[0]
    wholes = table, moments.mean, moments.square
    parts = [whole.index_select(0, rows) for whole in wholes]
    _update([(parts[0], grad.values(), Moments(parts[1], parts[2], moments.steps))], rate, group)
    for whole, part in zip(wholes, parts, strict=True):
        whole.index_copy_(0, rows, part)


def _update(work: list[tuple[Tensor, Tensor, Moments]], rate: Tensor | float, group: Group) -> None:
    parameters, grads, moments = map(list, zip(*work, strict=True))
    means, squares, steps = map(list, zip(*moments, strict=True))
    adam(
        parameters,
        grads,
        means,
        squares,
        [],
        steps,
        fused=True,
        capturable=parameters[0].is_cuda,
        amsgrad=False,
        beta1=0.9,
        beta2=0.999,
        lr=rate,
        weight_decay=group.weight_decay,
        eps=1e-8,
        maximize=False,
    )
