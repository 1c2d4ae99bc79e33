"""A model's outputs on labelled examples, ready to be scored."""

from collections.abc import Callable, Iterator, Sequence
from typing import cast

import torch
from torch import Tensor

from gnnscale.core.dataset import Examples
from gnnscale.engine.ranks import Ranks
from gnnscale.tasks import Task
from gnnscale.tasks.objectives import Judged

# Each example's output, in order, a chunk at a time.
Outputs = Callable[[Task, Examples], Iterator[Tensor]]


def evaluate(
    outputs: Outputs, task: Task, splits: Sequence[Examples], ranks: Ranks
) -> list[Judged]:
    """From one pass. The splits must not share an example."""
    assert all(split.labels is not None for split in splits)
    labels = [cast(Tensor, split.labels) for split in splits]
    judged = _judge(outputs, task, Examples.joined(splits), ranks).split([*map(len, splits)])
    return [
        Judged(rows[:, 1:], truth, float(rows[:, 0].mean()))
        for rows, truth in zip(judged, labels, strict=True)
    ]


def _judge(outputs: Outputs, task: Task, examples: Examples, ranks: Ranks) -> Tensor:
    """Each example's loss, then what is kept of its output. Each rank infers a share."""
    objective = task.objective
    share = examples[ranks.share_of(len(examples))]
    assert share.labels is not None
    judged = torch.empty(0)
    done = 0
    for chunk in outputs(task, share) if len(share) else ():
        rows = slice(done, done + len(chunk))
        losses = objective.losses(chunk, share.labels[rows].to(chunk.device))
        part = torch.column_stack([losses, objective.kept(chunk)])
        if not done:  # one array, since a small one kept from each chunk would fragment the heap
            judged = part.new_empty(len(share), part.shape[1], device=share.labels.device)
        judged[rows] = part
        done = rows.stop
    if ranks.count > 1:
        return torch.cat(ranks.gather(judged.cpu())).to(share.labels.device)
    return judged
