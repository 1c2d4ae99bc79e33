"""What every sampler is."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.batch import Batch, Scope
from gnnscale.core.dataset import Dataset
from gnnscale.core.graph import Graph
from gnnscale.core.options import Count, Options, check
from gnnscale.core.table import Table
from gnnscale.core.traits import ModelTraits
from gnnscale.errors import UserError
from gnnscale.runtime.memory import Memory
from gnnscale.transforms.features import dense_features


@dataclass(frozen=True, eq=False)
class Unlabelled:
    """What a sampler is given of a dataset: no label is among it."""

    graph: Graph
    table: Table  # the features, in the form that the network reads
    train: Tensor  # the distinct nodes of the training examples, ascending
    examples: int  # how many of those there are
    folder: Path | None = None  # where what is derived from the graph is cached
    memory: Memory = field(default_factory=Memory)
    is_collection: bool = False  # whether each example is a whole graph

    @cached_property
    def features(self) -> Tensor:
        features = dense_features(self.table, self.folder)
        return features.float() if features.dtype == torch.bfloat16 else features

    @classmethod
    def of(cls, data: Dataset, memory: Memory) -> "Unlabelled":
        nodes = ops.ascending(data.train.nodes.flatten())
        return cls(
            data.graph,
            data.features,
            nodes,
            len(data.train),
            data.folder,
            memory,
            data.schema.is_collection,
        )


class Sampler:
    """An epoch shuffles `items` and makes a batch of each `batch_size` of them.

    A run builds it as `Sampler(data, depth, **options)`, which only settles sizes. Anything
    slow belongs in `prepare`. A batch depends on nothing but its items and its key.
    """

    # Whether `items` number the training examples, and `batch` is given their seeds instead.
    takes_seeds: ClassVar[bool] = False
    # Whether a block's table holds rows that the layer before did not make.
    uses_history: ClassVar[bool] = False
    # Whether a node sees only its `scopes` in evaluation too, and not the whole graph.
    has_scopes: ClassVar[bool] = False
    # Whether a batch, once some edges are taken out of it, bears no trace of them.
    forgets_edges: ClassVar[bool] = False

    def __init__(self, data: Unlabelled, depth: int, items: Tensor, batch_size: int) -> None:
        check("sampler.batch_size", batch_size, Count)
        self.data = data
        self.graph = data.graph
        self.depth = depth
        self.items = items
        self.batch_size = batch_size

    @classmethod
    def check(cls, options: Options, model: ModelTraits) -> None:
        """Refuse options or a model that cannot work, before the graph is read."""
        if cls.uses_history and model.reads_labels:
            raise UserError(
                "A history would give a node's own label back to it. Use model.labels=false, or a "
                "sampler without one, such as neighbor or cluster."
            )

    def prepare(self) -> None:
        """Compute, or load from the cache, what batches are drawn from."""

    def batch(self, items: Tensor, key: ops.Key) -> Batch:
        raise NotImplementedError

    def scopes(self, nodes: Tensor) -> Iterator[Scope]:
        """The graphs that these nodes are evaluated on, for a run of them each."""
        raise NotImplementedError

    def node_order(self) -> Tensor | None:
        """An order of all the nodes in which each batch is a few runs, if there is one."""
        return None

    def fixed_rows(self) -> list[int] | None:
        """Each layer's rows, if every batch can be made to fit arrays of one size."""
        return None

    def fix_shapes(self) -> None:
        """Make batches so from now on, without reading a size back from a GPU."""
        raise NotImplementedError

    @property
    def steps(self) -> int:
        return -(-len(self.items) // self.batch_size)

    def steps_on(self, ranks: int) -> int:
        return -(-self.steps // ranks)

    @property
    def examples_per_step(self) -> int:
        """On average, unless examples are what it draws."""
        return self.batch_size if self.takes_seeds else -(-self.data.examples // self.steps)

    def epoch(self, key: ops.Key, rank: int = 0, ranks: int = 1) -> list[Tensor]:
        """The items of each step. Every rank gets as many steps, though its last may be empty."""
        items = self.shuffled(key) if len(self.items) > self.batch_size else self.items
        return [shared.tensor_split(ranks)[rank] for shared in items.split(self.batch_size * ranks)]

    def shuffled(self, key: ops.Key) -> Tensor:
        return self.items[ops.integers(key, len(self.items)).argsort(stable=True)]

    def settings(self) -> dict[str, Any]:
        """The sizes in use, for the user to read."""
        return {"batch_size": self.batch_size}
