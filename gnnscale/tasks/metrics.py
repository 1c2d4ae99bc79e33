"""Scores of classes and of rankings."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

CONFUSED_CLASSES = 20


class Counts(NamedTuple):
    """For each class, how many examples were rightly given it, were given it, and have it."""

    hits: Tensor
    said: Tensor
    true: Tensor

    @classmethod
    def of_classes(cls, said: Tensor, true: Tensor, classes: int) -> "Counts":
        return cls(*(each.bincount(minlength=classes) for each in (said[said == true], said, true)))

    @classmethod
    def of_flags(cls, said: Tensor, true: Tensor) -> "Counts":
        return cls((said & true).sum(0), said.sum(0), true.sum(0))

    @property
    def f1(self) -> Tensor:
        """NaN for a class that is neither predicted nor present."""
        return 2 * self.hits.double() / (self.said + self.true)

    @property
    def macro_f1(self) -> float:
        return float(self.f1.nanmean().nan_to_num())

    @property
    def micro_f1(self) -> float:
        return 2 * int(self.hits.sum()) / max(int((self.said + self.true).sum()), 1)

    def by_class(self, names: list[str]) -> dict[str, dict[str, float | None]]:
        return {
            name: {
                "precision": hits / said if said else None,
                "recall": hits / true if true else None,
                "f1": 2 * hits / (said + true) if said + true else None,
                "examples": true,
                "predicted": said,
            }
            for name, hits, said, true in zip(names, *(each.tolist() for each in self), strict=True)
        }


def roc_auc(scores: Tensor, positive: Tensor) -> float | None:
    """The chance that a positive example outranks a negative one, with ties as halves."""
    high = scores[positive]
    low = scores[~positive].sort().values
    beaten = torch.searchsorted(low, high).sum() + torch.searchsorted(low, high, right=True).sum()
    return int(beaten) / (2 * len(high) * len(low)) if len(high) and len(low) else None


def average_precision(scores: Tensor, positive: Tensor) -> float | None:
    """The mean, over the positive examples, of the precision among all that score as high."""
    high = scores[positive].sort().values
    if not len(high):
        return None
    hits = len(high) - torch.searchsorted(high, high)
    flagged = len(scores) - torch.searchsorted(scores.sort().values, high)
    return float((hits.double() / flagged).mean())


def confusion(said: Tensor, true: Tensor, names: list[str]) -> dict[str, Any]:
    """A row for each true class. Past the commonest ones, the others are one."""
    counts = true.bincount(minlength=len(names))
    shown = counts.argsort(descending=True, stable=True)[:CONFUSED_CLASSES].sort().values
    titles = [names[number] for number in shown.tolist()]
    titles += ["(others)"] if len(shown) < len(names) else []
    place = torch.full_like(counts, len(shown))
    place[shown] = torch.arange(len(shown), device=shown.device)
    cells = (place[true] * len(titles) + place[said]).bincount(minlength=len(titles) ** 2)
    return {"classes": titles, "counts": cells.view(len(titles), -1).tolist()}


def precision_recall(scores: Tensor, positive: Tensor) -> dict[str, Any]:
    """At up to a hundred thresholds, from the highest."""
    high = scores[positive].sort().values
    thresholds = high.flip(0)[
        torch.linspace(0, 1, 100).mul(len(high) - 1).long()[: 100 * len(high)]
    ]
    thresholds = thresholds.unique_consecutive()
    hits = len(high) - torch.searchsorted(high, thresholds)
    flagged = len(scores) - torch.searchsorted(scores.sort().values, thresholds)
    curve = {"recall": (hits / len(high)).tolist(), "precision": (hits / flagged).tolist()}
    return curve | {"chance": len(high) / len(scores)}


RANKINGS = {"roc_auc": roc_auc, "average_precision": average_precision}
