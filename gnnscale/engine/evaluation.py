"""Scores on labelled examples."""

from typing import NamedTuple

import torch

from gnnscale.core.dataset import Examples
from gnnscale.engine.infer import Inference
from gnnscale.engine.ranks import Ranks
from gnnscale.tasks import Task
from gnnscale.tasks.objectives import Scores


class Evaluation(NamedTuple):
    score: float  # in the task's metric
    loss: float
    scores: Scores


def evaluate(inference: Inference, task: Task, examples: Examples, ranks: Ranks) -> Evaluation:
    """Each rank infers a share of the examples."""
    objective = task.objective
    share = examples[ranks.share_of(len(examples))]
    assert examples.labels is not None and share.labels is not None
    judged = torch.empty(0)  # each example's loss, then its decisions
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
        judged = torch.cat(ranks.gather(judged.cpu())).to(examples.labels.device)
    scores = objective.scores(judged[:, 1:], examples.labels)
    score = scores[objective.metric]
    assert score is not None
    return Evaluation(score, float(judged[:, 0].mean()), scores)
