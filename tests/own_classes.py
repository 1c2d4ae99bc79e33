"""Components as a user would write them, outside the package."""

from dataclasses import replace

import torch

from gnnscale import nn, ops, sampling, tasks
from gnnscale.core.dataset import Examples


class Communities(sampling.SubgraphSampler):
    def __init__(self, data, depth, partition, size: int = 30):
        super().__init__(data, depth, ops.arange(data.graph.nodes, data.train), size)
        self.partition = partition

    def choose(self, items, key):
        return items


class Everyone(sampling.Sampler):
    """Makes every node a seed, those of validation and test too."""

    def __init__(self, data, depth):
        super().__init__(data, depth, ops.arange(1, data.train), 1)

    def batch(self, items, key):
        block = ops.whole(self.graph, self.graph.weighted_degree)
        return sampling.Batch([block] * self.depth, block.own)


class FirstNodes(sampling.Saint):
    def __init__(self, data, depth, below, **options):
        super().__init__(data, depth, **options)
        self.below = below

    def choose(self, items, key):
        return ops.arange(self.below, items)


class ReadsEdges(nn.GCN):
    needs_edge_ids = True


class FailsOnSecondRank(nn.GCN):
    def forward(self, block, h, activation):
        if torch.distributed.get_rank() == 1:
            raise KeyError("only here")
        return super().forward(block, h, activation)


class PairHead(nn.Head):
    def __init__(self, width, outputs):
        super().__init__(width, outputs)
        self.linear = torch.nn.Linear(width, outputs)

    def forward(self, h, rows):
        return self.linear(h[rows[:, 0]] * h[rows[:, 1]])


class SameClass(tasks.Task):
    """Whether two nodes share a class: examples that are not nodes, on the same loop."""

    head = PairHead

    def dataset(self, stored):
        def pairs(split):
            generator = torch.Generator().manual_seed(0)
            ends = torch.randint(len(split), (4 * len(split), 2), generator=generator)
            alike = split.labels[ends[:, 0]] == split.labels[ends[:, 1]]
            return Examples(split.nodes[ends], alike.int())

        splits = {name: pairs(getattr(stored, name)) for name in ("train", "val", "test")}
        return replace(stored, **splits)

    def select(self, examples, items, key):
        chosen = examples[items]
        seeds, rows = chosen.nodes.unique(return_inverse=True)
        return seeds, replace(chosen, nodes=rows)

    def among(self, examples, seeds, key):
        chosen = examples[torch.isin(examples.nodes, seeds).all(1)]
        ascending, order = seeds.sort()
        return replace(chosen, nodes=order[torch.searchsorted(ascending, chosen.nodes)])

    def loss(self, head, h, targets, seed_weight):
        return self.objective.losses(head(h, targets.nodes), targets.labels).mean()

    def outputs(self, head, encode, examples):
        nodes, rows = examples.nodes.unique(return_inverse=True)
        yield head(torch.cat(list(encode(nodes))), rows)
