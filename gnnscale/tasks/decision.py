"""From a network's logits to probabilities and classes, as the validation labels say is best."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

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


def calibration(logits: Tensor, labels: Tensor, shifted: int | None) -> Decision:
    """The likeliest scale of the logits, and shift of one class's (Platt, 1999).

    A weak prior on leaving them alone keeps both finite where the labels are few.
    """
    logits = logits.double().log_softmax(1)
    marks = logits.new_zeros(logits.shape[1])
    if shifted is not None:
        marks[shifted] = 1
    features = torch.stack([logits, marks.expand_as(logits)], 2)
    observed = features[torch.arange(len(labels)), labels.long()].sum(0)
    start = logits.new_tensor([1, 0])

    def cost(weights: Tensor) -> float:
        loss = F.cross_entropy(features @ weights, labels.long(), reduction="sum")
        return float(loss + 0.05 * (weights - start).square().sum())

    # Where the chances are saturated, the curvature is too slight to steer by.
    weights = start / max(1.0, float(logits.std()))
    for _ in range(NEWTON_STEPS):
        chances = (features @ weights).softmax(1).unsqueeze(2)
        means = (chances * features).sum(1)
        gradient = means.sum(0) - observed + 0.1 * (weights - start)
        hessian = (chances * features).flatten(0, 1).T @ features.flatten(0, 1) - means.T @ means
        hessian += 0.1 * torch.eye(2)
        if weights[0] <= LEAST_SCALE and gradient[0] > 0:  # only the shift is free to move
            step = torch.stack([gradient[0] * 0, gradient[1] / hessian[1, 1]])
        else:
            step = torch.linalg.solve(hessian, gradient)
        if float(step.abs().max()) < 1e-4:
            break
        before = cost(weights)
        least = weights.new_tensor([LEAST_SCALE, -torch.inf])
        tries = ((weights - step / 2**halvings).maximum(least) for halvings in range(20))
        weights = next((tried for tried in tries if cost(tried) < before), weights)
    shift = (weights[1] * marks).float()
    return Decision(weights[0].float(), shift, torch.zeros_like(shift))
