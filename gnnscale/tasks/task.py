"""What every task is."""

from collections.abc import Callable, Iterator
from typing import ClassVar

from torch import Tensor

from gnnscale import ops
from gnnscale.core.batch import Batch
from gnnscale.core.dataset import Dataset, Examples
from gnnscale.core.options import Options
from gnnscale.core.schema import Schema
from gnnscale.nn.heads import Head, HeadMaker
from gnnscale.store.source import Subject
from gnnscale.tasks.objectives import Judged, Objective, objective_of
from gnnscale.tasks.options import Metric, Positive, Threshold

# From distinct nodes to the encoder's rows for them, in order, a chunk at a time.
Encode = Callable[[Tensor], Iterator[Tensor]]
# From rows and a width to a table, wherever there is room for it.
Allocate = Callable[[int, int], Tensor]


class Task:
    """Stands between examples and the nodes that samplers and encoders work on.

    A run builds it as `Task(schema, **options)`. A batch's targets are examples whose nodes are
    rows of the encoder's output.
    """

    head: HeadMaker
    subject: ClassVar[Subject] = "nodes"
    needs_labels: ClassVar[bool] = True
    # Whether as many examples always give as many seeds, the same ones for the same examples.
    can_replay: ClassVar[bool] = False

    # The run sets these before it asks for the dataset.
    predicts = False  # whether it is only to apply a trained model
    learns_apart = False  # whether edges cannot be hidden from a batch, once they are in the graph
    objective: Objective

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

    @classmethod
    def locate(cls, options: Options) -> Options:
        """The options with their paths made absolute."""
        return options

    def dataset(self, stored: Dataset) -> Dataset:
        """The dataset with this task's examples, and without any edge that they hold out."""
        return stored

    def attach(self, data: Dataset, allocate: Allocate) -> None:
        """Be told of that dataset, before a network is made."""

    def select(self, examples: Examples, items: Tensor, key: ops.Key) -> tuple[Tensor, Examples]:
        """The distinct seeds that the examples numbered `items` need, and those as targets."""
        raise NotImplementedError

    def among(self, examples: Examples, seeds: Tensor, key: ops.Key) -> Examples:
        """The targets within seeds that a sampler chose."""
        raise NotImplementedError

    def as_targets(self, examples: Examples) -> tuple[Tensor, Examples]:
        """The seeds that just these examples need, and those as targets."""
        return self.select(examples, ops.arange(len(examples), examples.nodes), ops.Key.of(0))

    def apply(self, head: Head, h: Tensor, targets: Examples) -> Tensor:
        """The head's output for each target."""
        return head(h, targets.nodes)

    def without_targets(self, batch: Batch, targets: Examples) -> Batch:
        """The batch less whatever would give its targets away."""
        return batch

    def loss(self, head: Head, h: Tensor, targets: Examples, seed_weight: Tensor | None) -> Tensor:
        """The mean over the targets, or the sum by a sampler's weight for each seed."""
        raise NotImplementedError

    def outputs(self, head: Head, encode: Encode, examples: Examples) -> Iterator[Tensor]:
        """The head's output for each example, in order, a chunk at a time."""
        raise NotImplementedError

    def for_epochs(self, val: Examples) -> tuple[Examples, bool] | None:
        """Its own cheaper form of the validation examples, and whether their score is exact."""
        return None

    def baselines(self, data: Dataset) -> dict[str, float | None]:
        """The test scores of what needs no training."""
        objective = self.objective
        assert data.train.labels is not None and data.test.labels is not None
        kept = objective.kept(objective.constant(data.train.labels)[None])
        constant = Judged(kept.expand(len(data.test), -1), data.test.labels, 0)
        return {objective.constant_name: objective.score(objective.metric, constant, None)}

    def settings(self) -> dict[str, object]:
        """For the result."""
        return {}
