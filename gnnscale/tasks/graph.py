"""One label, several, or numbers for each graph of a collection, or each subgraph of one graph."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, cast

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.dataset import Dataset, Examples
from gnnscale.core.options import Auto, Options, whole
from gnnscale.core.schema import Schema
from gnnscale.errors import UserError
from gnnscale.nn import Head
from gnnscale.nn.pooling import InnerEdges, Pooling, PoolingHead
from gnnscale.runtime.console import track
from gnnscale.tasks.embeddings import Embeddings
from gnnscale.tasks.options import Metric, Positive, Threshold
from gnnscale.tasks.task import Allocate, Encode, Task

RUN_NODES = 2**13  # that are evaluated together, and so stay in cache
SMALL_SET = 64  # nodes, on average

InnerLayers = Annotated[
    int, whole(0, 16), Auto(lambda data, _: 2 * (not data.schema.is_collection))
]


def _pooling(data: Dataset, options: Options) -> list[Pooling]:
    """A large set's sum would swamp the others."""
    sets = data.listed
    is_small = sets is None or len(sets.nodes) <= SMALL_SET * len(sets)
    return ["sum", "mean", "max"] if is_small else ["mean", "max"]


@dataclass(frozen=True, eq=False)
class Sets(Examples):
    """A step's targets."""

    inner: InnerEdges | None = None


class GraphTask(Task):
    """An example's seeds are its members."""

    subject = "graphs"

    def __init__(
        self,
        schema: Schema,
        metric: Metric = None,
        threshold: Threshold = None,
        positive: Positive = None,
        pooling: Annotated[Pooling | list[Pooling], Auto(_pooling)] = "mean",
        head_width: Annotated[int, whole(0, 2**16), Auto(lambda *_: 128)] = 0,
        inner_layers: InnerLayers = 0,
        baselines: bool = True,
    ) -> None:
        super().__init__(schema, metric, threshold, positive, baselines)
        self.poolings = pooling if isinstance(pooling, list) else [pooling]
        if not self.poolings:
            raise UserError("task.pooling is empty. List any of sum, mean and max.")
        self.head_width = head_width
        self.inner_layers = inner_layers
        self.is_collection = schema.is_collection
        self.head = self._new_head

    def _new_head(self, width: int | None, outputs: int) -> Head:
        assert width is not None
        return PoolingHead(width, outputs, self.poolings, self.head_width, self.inner_layers)

    def dataset(self, stored: Dataset) -> Dataset:
        if not stored.schema.sets:
            raise UserError(
                "task=graph needs many graphs, or subgraphs of one. Use dataset=files or "
                "dataset=pyg."
            )
        if self.is_collection and not stored.schema.is_collection:
            raise UserError(
                "The model was trained on separate graphs, but these share nodes or edges. Give "
                "each its own."
            )
        return stored

    def attach(self, data: Dataset, allocate: Allocate) -> None:
        self.graph = data.graph
        self.allocate = allocate

    def select(self, examples: Examples, items: Tensor, key: ops.Key) -> tuple[Tensor, Examples]:
        chosen = examples[items]
        seeds, rows = ops.relabel(chosen.nodes[:0], chosen.nodes, self.graph.nodes)
        return seeds, self._targets(chosen, rows)

    def among(self, examples: Examples, seeds: Tensor, key: ops.Key) -> Examples:
        """Those of which one drawn member is a seed. That stands in for any that are none."""
        indptr = cast(Tensor, examples.indptr)
        drawn = indptr[:-1] + ops.integers(key, len(examples)) % indptr.diff()
        _, stand_ins = ops.relabel(seeds, examples.nodes[drawn], self.graph.nodes)
        places = (stand_ins < len(seeds)).nonzero().squeeze(1)
        chosen = examples[places]
        if not len(chosen):
            return chosen
        _, rows = ops.relabel(seeds, chosen.nodes, self.graph.nodes)
        stand_ins = stand_ins[places].repeat_interleave(cast(Tensor, chosen.indptr).diff())
        return self._targets(chosen, rows.where(rows < len(seeds), stand_ins))

    def _targets(self, sets: Examples, rows: Tensor) -> Sets:
        inner = InnerEdges.of(self.graph, ops.moved(sets, ops.HOST)) if self.inner_layers else None
        return Sets(rows, sets.labels, sets.indptr, inner=inner)

    def loss(self, head: Head, h: Tensor, targets: Examples, seed_weight: Tensor | None) -> Tensor:
        assert targets.labels is not None
        return self.objective.losses(self.apply(head, h, targets), targets.labels).mean()

    def apply(self, head: Head, h: Tensor, targets: Examples) -> Tensor:
        assert isinstance(targets, Sets)
        return head(h, targets.nodes, targets.indptr, targets.inner)

    def outputs(self, head: Head, encode: Encode, examples: Examples) -> Iterator[Tensor]:
        assert isinstance(head, PoolingHead)
        yield from map(head.classifier, self.embeddings(head, encode, examples))

    def embeddings(self, head: PoolingHead, encode: Encode, sets: Examples) -> Iterator[Tensor]:
        device = next(head.parameters()).device
        shared = None
        if not self.is_collection:
            shared = Embeddings(encode, sets.nodes, self.allocate, self.graph.nodes)
        most = RUN_NODES if device == ops.HOST else 32 * RUN_NODES
        for run in track(list(sets.runs(most)), "Evaluating"):
            h = shared.of(run.nodes.cpu(), device) if shared else torch.cat([*encode(run.nodes)])
            targets = ops.moved(self._targets(run, ops.arange(len(h), h)), device)
            yield head.embed(h, targets.nodes, cast(Tensor, targets.indptr), targets.inner)

    def for_epochs(self, val: Examples) -> tuple[Examples, bool] | None:
        return (val, True) if self.is_collection else None
