"""Scores on labelled examples."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor

from gnnscale.core.dataset import Examples
from gnnscale.engine.infer import Inference
from gnnscale.engine.ranks import Ranks
from gnnscale.tasks import Task
from gnnscale.tasks.objectives import Objective, Scores


class Evaluation(NamedTuple):
    score: float  # in the task's metric
    loss: float
    scores: Scores


def evaluate(
    inference: Inference, task: Task, splits: Sequence[Examples], ranks: Ranks
) -> list[Evaluation]:
    """Each split's scores, from one pass. They must not share an example."""
    assert all(split.labels is not None for split in splits)
    labels = [cast(Tensor, split.labels) for split in splits]
    examples = Examples(torch.cat([split.nodes for split in splits]), torch.cat(labels))
    judged = _judge(inference, task, examples, ranks).split([*map(len, splits)])
    return [_evaluation(task.objective, *pair) for pair in zip(judged, labels, strict=True)]


def _judge(inference: Inference, task: Task, examples: Examples, ranks: Ranks) -> Tensor:
    """Each example's loss, then its decisions. Each rank infers a share."""
    objective = task.objective
    share = examples[ranks.share_of(len(examples))]
    assert share.labels is not None
    judged = torch.empty(0)
    done = 0
    for outputs in inference(task, share) if len(share) else ():
        rows = slice(done, done + len(outputs))
        losses = objective.losses(outputs, share.labels[rows].to(outputs.device))
        part = torch.column_stack([losses, objective.decisions(outputs)])
        if not done:  # one array, since a small one kept from each chunk would fragment the heap
            judged = part.new_empty(len(share), part.shape[1], device=share.labels.device)
        judged[rows] = part
        done = rows.stop
    if ranks.count > 1:
        return torch.cat(ranks.gather(judged.cpu())).to(share.labels.device)
    return judged


def _evaluation(objective: Objective, judged: Tensor, labels: Tensor) -> Evaluation:
    scores = objective.scores(judged[:, 1:], labels)
    score = scores[objective.metric]
    assert score is not None
    return Evaluation(score, float(judged[:, 0].mean()), scores)
