"""What every task is."""

from collections.abc import Callable, Iterator
from typing import ClassVar

from torch import Tensor

from gnnscale import ops
from gnnscale.core.dataset import Dataset, Examples
from gnnscale.core.schema import Schema
from gnnscale.nn import Head
from gnnscale.tasks.objectives import objective_of
from gnnscale.tasks.options import Metric, Positive, Threshold

# From distinct nodes to the encoder's rows for them, in order, a chunk at a time.
Encode = Callable[[Tensor], Iterator[Tensor]]


class Task:
    """Stands between examples and the nodes that samplers and encoders work on.

    A run builds it as `Task(schema, **options)`. A batch's targets are examples whose nodes are
    rows of the encoder's output.
    """

    head: ClassVar[type[Head]]
    needs_labels: ClassVar[bool] = True
    # Whether as many examples always give as many seeds, the same ones for the same examples.
    can_replay: ClassVar[bool] = False

    def __init__(
        self,
        schema: Schema,
        metric: Metric = None,
        threshold: Threshold = None,
        positive: Positive = None,
        baselines: bool = False,
    ) -> None:
        names = {name.lower(): name for name in schema.classes}  # Hydra reads True as true
        if positive is not None and str(positive) not in schema.classes:
            positive = names.get(str(positive).lower(), positive)
        positive = None if positive is None else str(positive)
        self.objective = objective_of(schema, metric, threshold, positive)
        self.has_baselines = baselines

    def dataset(self, stored: Dataset) -> Dataset:
        """The dataset with this task's examples, and without any edge that they hold out."""
        return stored

    def select(self, examples: Examples, items: Tensor, key: ops.Key) -> tuple[Tensor, Examples]:
        """The distinct seeds that the examples numbered `items` need, and those as targets."""
        raise NotImplementedError

    def among(self, examples: Examples, seeds: Tensor, key: ops.Key) -> Examples:
        """The targets within seeds that a sampler chose."""
        raise NotImplementedError

    def loss(self, outputs: Tensor, targets: Examples, seed_weight: Tensor | None) -> Tensor:
        """The mean over the targets, or the sum by a sampler's weight for each seed."""
        raise NotImplementedError

    def outputs(self, head: Head, encode: Encode, examples: Examples) -> Iterator[Tensor]:
        """The head's output for each example, in order, a chunk at a time."""
        raise NotImplementedError
