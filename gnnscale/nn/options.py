"""The types of the keys that models share. A dropout of `auto` is heavy where labels are few."""

from typing import Annotated

from gnnscale.core.dataset import Dataset
from gnnscale.core.options import Auto, Options, Rate, whole

FEW_LABELS = 1000


def _dropout(data: Dataset, options: Options) -> float:
    return 0.8 if len(data.train) <= FEW_LABELS else 0.5


def _attention_dropout(data: Dataset, options: Options) -> float:
    return 0.6 if len(data.train) <= FEW_LABELS else 0.0


def _input_dropout(data: Dataset, options: Options) -> float:
    """Only where there are more features than labels."""
    return _attention_dropout(data, options) if data.features.shape[1] > len(data.train) else 0.0


Width = Annotated[int, whole(1, 2**16)]
Depth = Annotated[int, whole(1, 1024)]
Heads = Annotated[int, whole(1, 1024)]
Dropout = Annotated[Rate, Auto(_dropout)]
AttentionDropout = Annotated[Rate, Auto(_attention_dropout)]
InputDropout = Annotated[Rate, Auto(_input_dropout)]
