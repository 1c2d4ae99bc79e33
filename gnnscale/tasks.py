"""What is learned from the labels: the loss, the prediction and the scores."""

import torch
import torch.nn.functional as F
from torch import Tensor

from gnnscale.graph import Dataset


class Task:
    metric: str  # the score that is reported and that picks the best epoch; higher is better

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """One for each node."""
        raise NotImplementedError

    def values(self, outputs: Tensor) -> Tensor:
        """Outputs as the user reads them: probabilities, or the number itself."""
        raise NotImplementedError

    def decisions(self, outputs: Tensor) -> Tensor:
        """As few columns as the scores need."""
        return outputs

    def scores(self, decisions: Tensor, labels: Tensor) -> dict[str, float | None]:
        raise NotImplementedError


class Classification(Task):
    metric = "accuracy"

    def __init__(self, classes: int) -> None:
        self.classes = classes

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(outputs, labels.long(), reduction="none")

    def values(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(1)

    def decisions(self, outputs: Tensor) -> Tensor:
        return torch.stack([outputs.argmax(1), outputs[:, 1] - outputs[:, 0]], 1)

    def scores(self, decisions: Tensor, labels: Tensor) -> dict[str, float | None]:
        said = decisions[:, 0].long()
        hits, *totals = (
            x.bincount(minlength=self.classes) for x in (said[said == labels], said, labels)
        )
        scores = {
            "accuracy": int(hits.sum()) / len(labels),
            "macro_f1": _f1(hits, totals[0] + totals[1]),
        }
        return (
            {**scores, "roc_auc": _auc(decisions[:, 1], labels == 1)}
            if self.classes == 2
            else {**scores}
        )


class MultiLabel(Task):
    metric = "micro_f1"

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(outputs, labels.float(), reduction="none").sum(1)

    def values(self, outputs: Tensor) -> Tensor:
        return outputs.sigmoid()

    def scores(self, decisions: Tensor, labels: Tensor) -> dict[str, float | None]:
        said, true = decisions > 0, labels > 0
        hits, claims = (said & true).sum(0), said.sum(0) + true.sum(0)
        return {
            "micro_f1": _f1(hits.sum(0, True), claims.sum(0, True)),
            "macro_f1": _f1(hits, claims),
        }


class Regression(Task):
    """The network learns the labels standardised over the training nodes."""

    metric = "r2"

    def __init__(self, mean: float, deviation: float) -> None:
        self.mean, self.deviation = mean, deviation or 1.0

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return (outputs[:, 0] - ((labels - self.mean) / self.deviation).float()).square()

    def values(self, outputs: Tensor) -> Tensor:
        return outputs.double() * self.deviation + self.mean

    def scores(self, decisions: Tensor, labels: Tensor) -> dict[str, float | None]:
        errors = self.values(decisions)[:, 0] - labels
        variance = float(labels.var(correction=0)) or self.deviation**2  # for a single label
        return {
            "r2": 1 - float(errors.square().mean()) / variance,
            "mae": float(errors.abs().mean()),
        }


def task_of(data: Dataset) -> Task:
    if data.task == "regression":
        return Regression(*data.about["label_scale"])
    return MultiLabel() if data.task == "multilabel" else Classification(len(data.classes))


def _f1(hits: Tensor, claims: Tensor) -> float:
    """The mean over the classes that are predicted or present; `claims` counts both."""
    return float((2 * hits.double() / claims).nanmean().nan_to_num())


def _auc(scores: Tensor, positive: Tensor) -> float | None:
    """The chance that a positive node outranks a negative one, with ties as halves."""
    high, low = scores[positive], scores[~positive].sort().values
    beaten = torch.searchsorted(low, high).sum() + torch.searchsorted(low, high, right=True).sum()
    return int(beaten) / (2 * len(high) * len(low)) if len(high) and len(low) else None
