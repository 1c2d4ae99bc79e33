"""What is learned from the labels: the loss, the prediction and the scores."""

import math
from collections.abc import Callable
from statistics import fmean
from typing import Any, ClassVar, Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from gnnscale.core.dataset import Examples
from gnnscale.core.schema import Schema
from gnnscale.errors import UserError
from gnnscale.tasks.decision import Decision, calibration
from gnnscale.tasks.metrics import RANKINGS, Counts, confusion, precision_recall

Threshold = float | Literal["auto"] | None
Scores = dict[str, float | None]

MOST_KEPT = 2**22  # logits, where only the further scores need them
DRAWN_POINTS = 1000
MOST_SHIFTED = 100  # classes
RARE_IN_SAMPLE = 200  # examples of a rare class, for an estimate of the validation score
# From the plain choice to one as if the classes were even. The best F1 lies between them.
LEANINGS = [step / 20 for step in range(23)]


class Judged(NamedTuple):
    """A split's outputs, as the objective keeps them."""

    kept: Tensor
    labels: Tensor
    loss: float


class Objective:
    metrics: ClassVar[tuple[str, ...]]  # the first serves where none is named
    constant_name: ClassVar[str] = "majority"
    has_flat_outputs = False  # as smoothing leaves them, so that they are always calibrated

    def __init__(self, schema: Schema, metric: str | None) -> None:
        self.classes = schema.classes
        self.metric = metric or self.metrics[0]
        if self.metric not in self.metrics:
            raise UserError(
                f"task.metric={metric} does not suit these labels ({schema.label_kind}). Choose "
                f"from: {', '.join(self.metrics)}."
            )

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """One for each example."""
        raise NotImplementedError

    def values(self, outputs: Tensor, decision: Decision | None = None) -> Tensor:
        """Outputs as the user reads them: probabilities, or the number itself."""
        raise NotImplementedError

    def choices(self, outputs: Tensor, decision: Decision | None) -> Tensor:
        """The class of each example, or a flag for each of its labels."""
        raise NotImplementedError

    def constant(self, labels: Tensor) -> Tensor:
        """The outputs of a model that knows only these labels."""
        raise NotImplementedError

    def codes(self, labels: Tensor) -> Tensor:
        """A row for each label, such that a mean of rows is a prediction; NaN where unknown."""
        raise NotImplementedError

    def outputs_for(self, codes: Tensor) -> Tensor:
        """Those that predict so."""
        return codes

    def kept(self, outputs: Tensor) -> Tensor:
        """As few columns as the scores need."""
        return outputs

    @property
    def decides(self) -> bool:
        """Whether validation has a say in what is predicted."""
        return False

    def decide(self, val: Judged) -> Decision | None:
        return None

    def score(self, metric: str, judged: Judged, decision: Decision | None) -> float | None:
        """None where it is undefined, as a ranking of one class is."""
        raise NotImplementedError

    def by_class(self, judged: Judged, decision: Decision | None) -> dict[str, Scores]:
        return {}

    def diagnostics(self, judged: Judged, decision: Decision | None) -> dict[str, Any]:
        """For a report to draw."""
        return {}

    def settings(self, decision: Decision | None) -> dict[str, object]:
        """For the user to read."""
        return {}

    def fewest_examples(self, val: Examples) -> int:
        """In a sample that is to estimate the metric."""
        return 1

    def scores(self, judged: Judged, decision: Decision | None = None) -> Scores:
        names = dict.fromkeys([self.metric, *self._reported()])
        return {name: self.score(name, judged, decision) for name in names}

    def validate(self, val: Judged) -> float:
        """The metric, with the best decision where that matters."""
        decision = self.decide(val) if self._metric_needs_decision() else None
        score = self.score(self.metric, val, decision)
        if score is None:
            raise UserError(
                f"task.metric={self.metric} is undefined, since the validation labels are all "
                "alike. Give that split every class, or choose another metric."
            )
        return score

    def _reported(self) -> tuple[str, ...]:
        return self.metrics

    def _metric_needs_decision(self) -> bool:
        return self.metric not in RANKINGS


class Classification(Objective):
    metrics = "accuracy", "macro_f1", "micro_f1", "roc_auc", "average_precision"

    def __init__(
        self,
        schema: Schema,
        metric: str | None = None,
        threshold: Threshold = None,
        positive: str | None = None,
    ) -> None:
        super().__init__(schema, metric)
        self.is_binary = len(self.classes) == 2
        self.threshold = threshold
        self.is_plain = self.metric in ("accuracy", "micro_f1")
        is_small = schema.nodes * len(self.classes) <= MOST_KEPT
        self.keeps_logits = self.is_binary or is_small or not self.is_plain
        if not self.is_binary and (positive is not None or isinstance(threshold, float)):
            key = "threshold" if positive is None else "positive"
            raise UserError(f"task.{key} is for two classes, not {len(self.classes)}. Remove it.")
        if positive is not None and positive not in self.classes:
            raise UserError(
                f"task.positive={positive} is not a class. Choose {' or '.join(self.classes)}."
            )
        self.positive = 1 if positive is None else self.classes.index(positive)

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(outputs, labels.long(), reduction="none")

    def values(self, outputs: Tensor, decision: Decision | None = None) -> Tensor:
        return (decision.calibrated(outputs) if decision else outputs).softmax(1)

    def choices(self, outputs: Tensor, decision: Decision | None) -> Tensor:
        return (decision.leaned(outputs) if decision else outputs).argmax(1)

    def constant(self, labels: Tensor) -> Tensor:
        return (labels.bincount(minlength=len(self.classes)) + 0.5).log()

    def codes(self, labels: Tensor) -> Tensor:
        return F.one_hot(labels.long(), len(self.classes)).float()

    def outputs_for(self, codes: Tensor) -> Tensor:
        return codes.clamp(min=1e-6).log()

    def kept(self, outputs: Tensor) -> Tensor:
        return outputs if self.keeps_logits else outputs.argmax(1, keepdim=True).float()

    @property
    def decides(self) -> bool:
        is_needless = self.threshold == "auto" and self.is_plain and not self.has_flat_outputs
        return self.threshold is not None and self.keeps_logits and not is_needless

    def decide(self, val: Judged) -> Decision | None:
        if self.threshold is None or not self.decides:
            return None
        logits, labels = val.kept.cpu(), val.labels.cpu()
        shifted = not self.is_plain and len(self.classes) <= MOST_SHIFTED
        has_one_class = labels.min() == labels.max()  # which says nothing of the others
        decision = Decision.plain(len(self.classes))
        decision = decision if has_one_class else calibration(logits, labels, shifted)
        if self.threshold != "auto":
            decision.leaning[self.positive] = -_logit(self.threshold)
            return decision
        log_shares = self.constant(labels).log_softmax(0)
        if self.is_plain or has_one_class or log_shares.max() - log_shares.min() < math.log(2):
            return decision

        def f1(tried: Decision) -> float:
            counts = self._counts(Judged(logits, labels, 0), tried)
            is_of_one = self.is_binary and self.metric != "macro_f1"
            return float(counts.f1[log_shares.argmin()]) if is_of_one else counts.macro_f1

        return _best_leaning(decision, -log_shares, f1)

    def score(self, metric: str, judged: Judged, decision: Decision | None) -> float | None:
        if metric not in RANKINGS:
            counts = self._counts(judged, decision)
            return counts.macro_f1 if metric == "macro_f1" else counts.micro_f1
        logits = judged.kept
        if self.is_binary:
            margins = logits[:, self.positive] - logits[:, 1 - self.positive]
            return RANKINGS[metric](margins, judged.labels == self.positive)
        columns = enumerate(self.values(logits, decision).T)
        return _mean([RANKINGS[metric](each, judged.labels == number) for number, each in columns])

    def by_class(self, judged: Judged, decision: Decision | None) -> dict[str, Scores]:
        return self._counts(judged, decision).by_class(self.classes)

    def diagnostics(self, judged: Judged, decision: Decision | None) -> dict[str, Any]:
        found = {"confusion": confusion(self._said(judged, decision), judged.labels, self.classes)}
        if self.is_binary:
            margins = judged.kept[:, self.positive] - judged.kept[:, 1 - self.positive]
            found["precision_recall"] = precision_recall(margins, judged.labels == self.positive)
        return found

    def settings(self, decision: Decision | None) -> dict[str, object]:
        if not self.is_binary:
            return {}
        leaning = decision.leaning if decision else torch.zeros(2)
        threshold = float((-leaning).softmax(0)[self.positive])
        return {"positive": self.classes[self.positive], "threshold": round(threshold, 6)}

    def fewest_examples(self, val: Examples) -> int:
        if self.is_plain or val.labels is None:
            return 1
        counts = val.labels.bincount()
        return min(len(val), RARE_IN_SAMPLE * len(val) // int(counts[counts > 0].min()))

    def _counts(self, judged: Judged, decision: Decision | None) -> Counts:
        return Counts.of_classes(self._said(judged, decision), judged.labels, len(self.classes))

    def _said(self, judged: Judged, decision: Decision | None) -> Tensor:
        kept = judged.kept
        return self.choices(kept, decision) if self.keeps_logits else kept[:, 0].long()

    def _reported(self) -> tuple[str, ...]:
        return "accuracy", "macro_f1", *(RANKINGS if self.keeps_logits else ())

    def _metric_needs_decision(self) -> bool:
        return super()._metric_needs_decision() and not (self.is_plain and self.threshold == "auto")


class MultiLabel(Objective):
    """A flag above 1 is an unknown one."""

    metrics = "micro_f1", "macro_f1", "roc_auc", "average_precision"

    def __init__(
        self, schema: Schema, metric: str | None = None, threshold: Threshold = None
    ) -> None:
        super().__init__(schema, metric)
        self.threshold = threshold

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        losses = F.binary_cross_entropy_with_logits(outputs, labels.float(), reduction="none")
        return losses.where(labels <= 1, 0).sum(1)

    def values(self, outputs: Tensor, decision: Decision | None = None) -> Tensor:
        return outputs.sigmoid()

    def choices(self, outputs: Tensor, decision: Decision | None) -> Tensor:
        return (decision.leaned(outputs) if decision else outputs) > 0

    def constant(self, labels: Tensor) -> Tensor:
        return ((labels == 1).sum(0) + 0.5).log() - ((labels == 0).sum(0) + 0.5).log()

    def codes(self, labels: Tensor) -> Tensor:
        return labels.float().where(labels <= 1, torch.nan)

    def outputs_for(self, codes: Tensor) -> Tensor:
        return codes.logit(1e-6)

    @property
    def decides(self) -> bool:
        return self.threshold is not None

    def decide(self, val: Judged) -> Decision | None:
        if self.threshold is None:
            return None
        plain = Decision.plain(len(self.classes))
        if self.threshold != "auto":
            return plain._replace(leaning=plain.leaning - _logit(self.threshold))
        is_micro = self.metric == "micro_f1"
        log_odds = self.constant(val.labels.view(-1, 1) if is_micro else val.labels).cpu()

        def f1(tried: Decision) -> float:
            counts = self._counts(val, tried)
            return counts.micro_f1 if is_micro else counts.macro_f1

        return _best_leaning(plain, plain.leaning - log_odds, f1)

    def score(self, metric: str, judged: Judged, decision: Decision | None) -> float | None:
        if metric not in RANKINGS:
            counts = self._counts(judged, decision)
            return counts.macro_f1 if metric == "macro_f1" else counts.micro_f1
        columns = zip(judged.kept.T, judged.labels.T, strict=True)
        return _mean(
            [RANKINGS[metric](said[true <= 1], true[true <= 1] == 1) for said, true in columns]
        )

    def by_class(self, judged: Judged, decision: Decision | None) -> dict[str, Scores]:
        return self._counts(judged, decision).by_class(self.classes)

    def diagnostics(self, judged: Judged, decision: Decision | None) -> dict[str, Any]:
        step = judged.labels.numel() // MOST_KEPT + 1
        logits, labels = judged.kept[::step], judged.labels[::step]
        return {"precision_recall": precision_recall(logits[labels <= 1], labels[labels <= 1] == 1)}

    def _counts(self, judged: Judged, decision: Decision | None) -> Counts:
        said = self.choices(judged.kept, decision) & (judged.labels <= 1)
        return Counts.of_flags(said, judged.labels == 1)


class Regression(Objective):
    """The network learns the labels standardised over the training examples."""

    metrics = "r2", "mae", "rmse"
    constant_name = "mean"

    def __init__(self, schema: Schema, metric: str | None = None) -> None:
        super().__init__(schema, metric)
        assert schema.label_scale is not None
        count = len(schema.label_scale) // 2
        self.means = schema.label_scale[:count]
        self.deviations = [deviation or 1.0 for deviation in schema.label_scale[count:]]

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        wanted = self.codes(labels)
        return (outputs - wanted.nan_to_num()).where(~wanted.isnan(), 0).square().sum(1)

    def codes(self, labels: Tensor) -> Tensor:
        columns = zip(self._columns(labels), self.means, self.deviations, strict=True)
        return torch.stack([(each - mean) / scale for each, mean, scale in columns], 1).float()

    def values(self, outputs: Tensor, decision: Decision | None = None) -> Tensor:
        outputs = outputs.double()
        return outputs * outputs.new_tensor(self.deviations) + outputs.new_tensor(self.means)

    def constant(self, labels: Tensor) -> Tensor:
        return torch.zeros(len(self.means))

    def score(self, metric: str, judged: Judged, decision: Decision | None) -> float | None:
        """The mean over the targets, each scored where it is known."""
        scores = []
        for said, true, deviation in zip(
            self.values(judged.kept).T, self._columns(judged.labels), self.deviations, strict=True
        ):
            known = ~true.isnan()
            if known.any():
                errors = said[known] - true[known]
                squared = float(errors.square().mean())
                variance = float(true[known].var(correction=0)) or deviation**2  # for one label
                each = {"r2": 1 - squared / variance, "rmse": math.sqrt(squared)}
                scores.append(each.get(metric, float(errors.abs().mean())))
        return fmean(scores)

    def diagnostics(self, judged: Judged, decision: Decision | None) -> dict[str, Any]:
        """Of the first number."""
        true = self._columns(judged.labels)[0]
        said = self.values(judged.kept)[:, 0]
        pairs = torch.stack([true, said], 1)[~true.isnan()]
        true, said = pairs[:: len(pairs) // DRAWN_POINTS + 1].T
        return {"errors": {"name": self.classes[0], "true": true.tolist(), "said": said.tolist()}}

    def _columns(self, labels: Tensor) -> tuple[Tensor, ...]:
        return labels.view(-1, len(self.means)).unbind(1)


def objective_of(
    schema: Schema,
    metric: str | None = None,
    threshold: Threshold = None,
    positive: str | None = None,
) -> Objective:
    if schema.label_kind == "classes":
        return Classification(schema, metric, threshold, positive)
    if positive is not None:
        raise UserError("task.positive is for two classes. Remove it.")
    if schema.label_kind == "multilabel":
        return MultiLabel(schema, metric, threshold)
    if isinstance(threshold, float):
        raise UserError("task.threshold is for classes, not numbers. Remove it.")
    return Regression(schema, metric)


def _best_leaning(
    decision: Decision, direction: Tensor, score: Callable[[Decision], float]
) -> Decision:
    """Of equally good ones, the least."""
    return max((decision._replace(leaning=share * direction) for share in LEANINGS), key=score)


def _logit(chance: float) -> float:
    return math.log(chance / (1 - chance))


def _mean(scores: list[float | None]) -> float | None:
    defined = [score for score in scores if score is not None]
    return fmean(defined) if defined else None


def check_finite(values: Tensor) -> None:
    if len(values) and not torch.stack(values.aminmax()).isfinite().all():
        raise UserError(
            "The model's outputs are not finite. The graph's features are far outside those it "
            "was trained on; check their units."
        )
