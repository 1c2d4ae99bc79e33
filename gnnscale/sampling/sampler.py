"""What every sampler is."""

from typing import Any, Literal, TypeVar

from torch import Tensor

from gnnscale import ops
from gnnscale.batch import Batch
from gnnscale.graph import Dataset

Auto = Literal["auto"]
Value = TypeVar("Value")


def pick(setting: Value | Auto, default: Value) -> Value:
    return default if setting == "auto" else setting


class Sampler:
    """An epoch shuffles `items` and makes a batch of each `batch_size` of them.

    A run builds it as `Sampler(data, depth, **options)`, which only settles sizes. Anything
    slow belongs in `prepare`. A batch depends on nothing but its items and its key.
    """

    uses_history = False  # whether a block's table holds rows that the layer before did not make
    evaluates_itself = False  # whether evaluation must use its batches too, and not the whole graph

    def __init__(self, data: Dataset, depth: int, items: Tensor, batch_size: int) -> None:
        self.data, self.graph, self.depth = data, data.graph, depth
        self.items, self.batch_size = items, batch_size

    def prepare(self) -> None:
        """Compute, or load from the cache, what batches are drawn from."""

    def batch(self, items: Tensor, key: ops.Key) -> Batch:
        raise NotImplementedError

    @property
    def steps(self) -> int:
        return -(-len(self.items) // self.batch_size)

    @property
    def seeds_per_step(self) -> int:
        """How many training nodes a batch holds, on average unless they are what it draws."""
        return -(-len(self.data.train) // self.steps)

    @property
    def is_bounded(self) -> bool:
        """Whether every batch fits arrays of one size, so that a GPU can replay the step."""
        return False

    def epoch(self, key: ops.Key, rank: int = 0, ranks: int = 1) -> list[Tensor]:
        """The items of each step. Every rank gets as many steps, though its last may be empty."""
        items = self.items
        if self.steps > 1:
            items = items[ops.integers(key, len(items)).argsort(stable=True)]
        return [shared.tensor_split(ranks)[rank] for shared in items.split(self.batch_size * ranks)]

    def settings(self) -> dict[str, Any]:
        """The sizes in use, with every `auto` settled."""
        return {"batch_size": self.batch_size}
