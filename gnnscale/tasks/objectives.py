"""What is learned from the labels: the loss, the prediction and the scores."""

from statistics import fmean

import torch
import torch.nn.functional as F
from torch import Tensor

from gnnscale.core.schema import Schema

Scores = dict[str, float | None]


class Objective:
    metric: str  # the score that is reported and that picks the best epoch; higher is better

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """One for each example."""
        raise NotImplementedError

    def values(self, outputs: Tensor) -> Tensor:
        """Outputs as the user reads them: probabilities, or the number itself."""
        raise NotImplementedError

    def decisions(self, outputs: Tensor) -> Tensor:
        """As few columns as the scores need."""
        return outputs

    def scores(self, decisions: Tensor, labels: Tensor) -> Scores:
        raise NotImplementedError


class Classification(Objective):
    metric = "accuracy"

    def __init__(self, classes: int) -> None:
        self.classes = classes

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(outputs, labels.long(), reduction="none")

    def values(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(1)

    def decisions(self, outputs: Tensor) -> Tensor:
        return torch.stack([outputs.argmax(1), outputs[:, 1] - outputs[:, 0]], 1)

    def scores(self, decisions: Tensor, labels: Tensor) -> Scores:
        said = decisions[:, 0].long()
        hits = said[said == labels].bincount(minlength=self.classes)
        claims = said.bincount(minlength=self.classes) + labels.bincount(minlength=self.classes)
        scores: Scores = {"accuracy": int(hits.sum()) / len(labels), "macro_f1": _f1(hits, claims)}
        if self.classes == 2:
            scores["roc_auc"] = _auc(decisions[:, 1], labels == 1)
        return scores


class MultiLabel(Objective):
    metric = "micro_f1"

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        losses = F.binary_cross_entropy_with_logits(outputs, labels.float(), reduction="none")
        return losses.where(labels <= 1, 0).sum(1)  # a larger flag is an unknown one

    def values(self, outputs: Tensor) -> Tensor:
        return outputs.sigmoid()

    def scores(self, decisions: Tensor, labels: Tensor) -> Scores:
        said = (decisions > 0) & (labels <= 1)
        true = labels == 1
        hits = (said & true).sum(0)
        claims = said.sum(0) + true.sum(0)
        return {
            "micro_f1": _f1(hits.sum(0, True), claims.sum(0, True)),
            "macro_f1": _f1(hits, claims),
        }


class Regression(Objective):
    """The network learns the labels standardised over the training examples."""

    metric = "r2"

    def __init__(self, means_and_deviations: list[float]) -> None:
        count = len(means_and_deviations) // 2
        self.means = means_and_deviations[:count]
        self.deviations = [deviation or 1.0 for deviation in means_and_deviations[count:]]

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        columns = zip(self._columns(labels), self.means, self.deviations, strict=True)
        wanted = torch.stack([(each - mean) / scale for each, mean, scale in columns], 1).float()
        return (outputs - wanted.nan_to_num()).where(~wanted.isnan(), 0).square().sum(1)

    def values(self, outputs: Tensor) -> Tensor:
        outputs = outputs.double()
        return outputs * outputs.new_tensor(self.deviations) + outputs.new_tensor(self.means)

    def scores(self, decisions: Tensor, labels: Tensor) -> Scores:
        """The means over the targets, each scored where it is known."""
        explained, distances = [], []
        for said, true, deviation in zip(
            self.values(decisions).T, self._columns(labels), self.deviations, strict=True
        ):
            known = ~true.isnan()
            if known.any():
                errors = said[known] - true[known]
                variance = float(true[known].var(correction=0)) or deviation**2  # for one label
                explained.append(1 - float(errors.square().mean()) / variance)
                distances.append(float(errors.abs().mean()))
        return {"r2": fmean(explained), "mae": fmean(distances)}

    def _columns(self, labels: Tensor) -> tuple[Tensor, ...]:
        return labels.view(-1, len(self.means)).unbind(1)


def objective_of(schema: Schema) -> Objective:
    if schema.label_scale:
        return Regression(schema.label_scale)
    if schema.label_kind == "multilabel":
        return MultiLabel()
    return Classification(len(schema.classes))


def _f1(hits: Tensor, claims: Tensor) -> float:
    """The mean over the classes that are predicted or present; `claims` counts both."""
    return float((2 * hits.double() / claims).nanmean().nan_to_num())


def _auc(scores: Tensor, positive: Tensor) -> float | None:
    """The chance that a positive example outranks a negative one, with ties as halves."""
    high = scores[positive]
    low = scores[~positive].sort().values
    beaten = torch.searchsorted(low, high).sum() + torch.searchsorted(low, high, right=True).sum()
    return int(beaten) / (2 * len(high) * len(low)) if len(high) and len(low) else None
