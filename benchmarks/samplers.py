"""Inside a step: making the batch, and the floor of its matrix products.

samplers.py SMALL.npz LARGE.npz
"""

import sys
import time
from statistics import median

from gnnscale.runtime.environment import prepare_environment

prepare_environment()

import graphs
import torch
from common import SAMPLERS, header, row

from gnnscale import ops
from gnnscale.ops import cpu

STEPS = 12
ROWS = [
    *(f"sampler={name}" for name in SAMPLERS if name != "full"),
    *(f"model={name}" for name in ("mlp", "sgc", "sign")),
]


def learner_for(dataset, *settings):
    few_trials = ["sampler.coverage=2"] if any("saint" in word for word in settings) else []
    network = "model.layers=3", "model.hidden=256", "train.lr=0.003"
    return graphs.built(*dataset, *network, *settings, *few_trials).learner


def steps_of(learner):
    items = [items for epoch in range(STEPS) for items in learner.sampler.epoch(ops.Key.of(epoch))]
    return [(items[step], ops.Key.of(step)) for step in range(STEPS)]


def seconds(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def batch_costs(learner):
    """Seconds for a batch, and for each of its edges."""
    timed = [seconds(learner.draw, *step) for step in steps_of(learner)]
    edges = [sum(len(block.sources) for block in set(batch.blocks)) for _, (batch, _) in timed]
    spent = median(spent for spent, _ in timed)
    return spent, spent / max(median(edges), 1)


def multiply_adds(learner, step):
    """In the dense products of one step."""
    counted, transform = [], cpu.transform

    def counting(mixing, table, finish, precision, weight=None, operand=None, groups=1, **rest):
        inner = mixing.rows * mixing.width(table.shape[1]) // groups
        counted.append(
            inner
            * (
                (0 if weight is None else groups * weight.shape[2])
                + (0 if operand is None else operand.shape[1])
            )
        )
        return transform(
            mixing, table, finish, precision, weight=weight, operand=operand, groups=groups, **rest
        )

    cpu.transform = counting
    learner.step(*step)
    cpu.transform = transform
    return sum(counted)


def best_rate():
    """Multiply-adds a second: the best of MKL, oneDNN and our kernel, all in cache."""
    rows, weight = torch.randn(4608, 512), torch.randn(1, 512, 256)
    image, kernel = (
        rows[None, :, None].permute(0, 3, 1, 2),
        weight[0].T.contiguous()[:, :, None, None],
    )
    ways = (
        lambda: rows @ weight[0],
        lambda: torch.conv2d(image, kernel),
        lambda: ops.linear(rows, weight),
    )
    return rows.numel() * 256 / min(median(seconds(way)[0] for _ in range(9)) for way in ways)


def main(small, large):
    small, large = (("dataset=files", f"dataset.path={path}") for path in (small, large))
    typed = [
        ("dataset.typed=true", f"dataset.nodes={nodes}", "dataset.degree=6")
        for nodes in (200_000, 2_000_000)
    ]
    header(
        "Setting", "Step ms", "Floor ms", "Batch's share", "Batch, graph x10", "An edge, graph x10"
    )
    cases = [(setting, small, large) for setting in ROWS] + [
        (f"model=hgt sampler={name}", *typed) for name in ("neighbor", "hgt_budget")
    ]
    for setting, small, large in cases:
        learner = learner_for(small, *setting.split())
        learner.start_epoch()
        step = median(seconds(learner.step, *step)[0] for step in steps_of(learner))
        floor = multiply_adds(learner, steps_of(learner)[0]) / best_rate()
        costs, growth = batch_costs(learner), ["", ""]
        if learner.network.uses_edges:
            larger = batch_costs(learner_for(large, *setting.split()))
            growth = [f"x{after / before:.1f}" for before, after in zip(costs, larger, strict=True)]
        row(
            f"`{setting}`",
            f"{1000 * step:.1f}",
            f"{1000 * floor:.1f}",
            f"{costs[0] / step:.0%}",
            *growth,
        )
    header("Two hops from 1,024 seeds", "Nodes touched", "Error of the second layer's aggregate")
    for setting in (
        "sampler=neighbor",
        "sampler=labor",
        "sampler=neighbor sampler.fanouts=2",
        "sampler=control_variate",
    ):
        row(
            f"`{setting}`",
            *reach_and_error(
                learner_for(cases[0][1], "model.layers=2", "model.dropout=0", *setting.split())
            ),
        )


def reach_and_error(learner):
    """After some steps, so that a history is stale.

    The error is relative to the exact aggregate of exact rows.
    """
    data, (*earlier, last) = learner.data, steps_of(learner)
    learner.start_epoch()
    for step in earlier:
        learner.step(*step)
    batch, whole = learner.draw(*last)[0], ops.whole(data.graph, data.graph.weighted_degree)
    with torch.no_grad():
        exact, (first, second) = (
            learner.network.encoder.apply_layer(0, whole, data.features),
            batch.blocks,
        )
        table = (
            learner.history(1, second, exact[first.own]) if learner.history else exact[first.own]
        )
        truth = ops.aggregate(whole, exact, "mean")[batch.seeds]
        error = (ops.aggregate(second, table, "mean") - truth).norm() / truth.norm()
    return f"{len(torch.cat([first.own, first.sources]).unique()):,}", f"{error:.1%}"


if __name__ == "__main__":
    main(*sys.argv[1:])
