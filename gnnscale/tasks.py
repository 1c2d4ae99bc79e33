"""What is learned from the labels: the loss, and the score that is reported."""

import torch.nn.functional as F
from torch import Tensor


class Classification:
    """One class for each node."""

    metric = "accuracy"

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(outputs, labels, reduction="none")

    def score(self, outputs: Tensor, labels: Tensor) -> float:
        return float((outputs.argmax(1) == labels).double().mean())
