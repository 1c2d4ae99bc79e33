"""One label, several, or a number for each node."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.dataset import Examples
from gnnscale.core.time import seeds_at
from gnnscale.nn.heads import Head, NodeHead
from gnnscale.tasks.task import Encode, Task


class NodeTask(Task):
    """An example is its own seed. Without times, a split's nodes are distinct and ascending."""

    head = NodeHead
    can_replay = True

    def select(self, examples: Examples, items: Tensor, key: ops.Key) -> tuple[Tensor, Examples]:
        chosen = examples[items]
        return seeds_at(chosen.nodes, chosen.time), replace(
            chosen, nodes=ops.arange(len(items), items)
        )

    def among(self, examples: Examples, seeds: Tensor, key: ops.Key) -> Examples:
        places = torch.searchsorted(examples.nodes[:-1], seeds)
        rows = ops.select(ops.arange(len(seeds), seeds), examples.nodes[places] == seeds)
        return replace(examples[places[rows]], nodes=rows)

    def loss(self, head: Head, h: Tensor, targets: Examples, seed_weight: Tensor | None) -> Tensor:
        assert targets.labels is not None
        losses = self.objective.losses(head(h, targets.nodes), targets.labels)
        if seed_weight is None:
            return losses.mean()
        return torch.dot(losses, seed_weight.index_select(0, targets.nodes))

    def outputs(self, head: Head, encode: Encode, examples: Examples) -> Iterator[Tensor]:
        for rows in encode(seeds_at(examples.nodes, examples.time)):
            yield head(rows, ops.arange(len(rows), rows))
