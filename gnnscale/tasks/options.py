"""The types of the keys that tasks with labels share, and what `auto` makes of them."""

from typing import Annotated, Literal

from torch import Tensor

from gnnscale.core.dataset import Dataset
from gnnscale.core.options import Auto, Name, Options, number
from gnnscale.tasks.objectives import objective_of

RARE = 0.05  # of the labels
FEW_CLASSES = 6  # among more, a small class is no surprise
DOMINANT = 2 / 3


def _shares(data: Dataset) -> Tensor:
    assert data.train.labels is not None
    return data.train.labels.bincount(minlength=len(data.schema.classes)) / len(data.train)


def _metric(data: Dataset, options: Options) -> str:
    """Accuracy rewards a model that never names a rare class."""
    if data.schema.label_kind != "classes" or not data.schema.classes:
        return objective_of(data.schema).metric
    shares = _shares(data)
    if len(shares) == 2:
        assert data.val.labels is not None
        return "roc_auc" if data.val.labels.min() < data.val.labels.max() else "macro_f1"
    has_rare = len(shares) <= FEW_CLASSES and shares.min() < RARE
    return "macro_f1" if has_rare or shares.max() > DOMINANT else "accuracy"


def _positive(data: Dataset, options: Options) -> str | None:
    """The later class, unless that is the usual one by far."""
    classes = data.schema.classes
    if data.schema.label_kind != "classes" or len(classes) != 2:
        return None
    return classes[0] if _shares(data)[1] > DOMINANT else classes[1]


MetricName = Literal[
    "accuracy", "macro_f1", "micro_f1", "roc_auc", "average_precision", "r2", "mae", "rmse"
]
Metric = Annotated[MetricName | None, Auto(_metric)]
Positive = Annotated[Name | bool | None, Auto(_positive)]
Chance = Annotated[float, number("a number between 0 and 1", lambda value: 0 < value < 1)]
Threshold = Chance | Literal["auto"] | None
