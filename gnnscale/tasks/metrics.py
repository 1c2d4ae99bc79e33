"""Scores of classes and of rankings."""

from typing import NamedTuple

import torch
from torch import Tensor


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


RANKINGS = {"roc_auc": roc_auc, "average_precision": average_precision}
