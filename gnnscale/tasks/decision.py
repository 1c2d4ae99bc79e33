"""From a network's logits to probabilities and classes, as the validation labels say is best."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

PRIOR = 0.1
NEWTON_STEPS = 40
LEAST_SCALE = 1e-3  # so that a poor model's ranking is kept


class Decision(NamedTuple):
    scale: Tensor
    shift: Tensor  # for each class
    leaning: Tensor  # likewise: it moves the choice of a class, and not its probability

    @classmethod
    def plain(cls, classes: int) -> "Decision":
        return cls(torch.ones(()), torch.zeros(classes), torch.zeros(classes))

    def calibrated(self, logits: Tensor) -> Tensor:
        return logits * self.scale.to(logits.device) + self.shift.to(logits.device)

    def leaned(self, logits: Tensor) -> Tensor:
        return self.calibrated(logits) + self.leaning.to(logits.device)

    def to_json(self) -> dict[str, Any]:
        return {name: value.tolist() for name, value in self._asdict().items()}

    @classmethod
    def from_json(cls, content: dict[str, Any] | None) -> "Decision | None":
        return cls(*(torch.tensor(content[name]) for name in cls._fields)) if content else None


def calibration(logits: Tensor, labels: Tensor, with_shifts: bool) -> Decision:
    """The likeliest scale of the logits, and shift of each class's (Platt, 1999), by Newton.

    A weak prior on leaving them alone keeps them finite where the labels are few.
    """
    logits = logits.double().log_softmax(1)
    labels = labels.long()
    start = F.pad(logits.new_ones(1), (0, logits.shape[1]))  # the scale, then the shifts
    least = torch.full_like(start, -torch.inf).index_fill_(0, torch.tensor(0), LEAST_SCALE)

    def cost(weights: Tensor) -> float:
        loss = F.cross_entropy(logits * weights[0] + weights[1:], labels, reduction="sum")
        return float(loss + PRIOR / 2 * (weights - start).square().sum())

    # Where the chances are saturated, the curvature is too slight to steer by.
    weights = start / max(1.0, float(logits.std()))
    for _ in range(NEWTON_STEPS):
        chances = (logits * weights[0] + weights[1:]).softmax(1)
        errors = chances - F.one_hot(labels, logits.shape[1])
        gradient = torch.cat([(errors * logits).sum()[None], errors.sum(0)])
        gradient += PRIOR * (weights - start)
        centred = logits - (chances * logits).sum(1, keepdim=True)
        hessian = PRIOR * torch.eye(len(start), dtype=start.dtype)
        hessian[0, 0] += (chances * centred.square()).sum()
        hessian[0, 1:] = hessian[1:, 0] = (chances * centred).sum(0)
        hessian[1:, 1:] += chances.sum(0).diag() - chances.T @ chances
        is_free = torch.full(start.shape, with_shifts)
        is_free[0] = weights[0] > LEAST_SCALE or gradient[0] < 0
        step = torch.zeros_like(start)
        step[is_free] = torch.linalg.solve(hessian[is_free][:, is_free], gradient[is_free])
        if float(step.abs().max()) < 1e-4:
            break
        before = cost(weights)
        tries = ((weights - step / 2**halvings).maximum(least) for halvings in range(20))
        weights = next((tried for tried in tries if cost(tried) < before), weights)
    scale, shift = weights[0].float(), weights[1:].float()
    return Decision(scale, shift, torch.zeros_like(shift))
