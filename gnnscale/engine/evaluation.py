"""Scores on a set of labelled nodes."""

import torch
from torch import Tensor

from gnnscale.engine.infer import Inference
from gnnscale.engine.ranks import Ranks
from gnnscale.tasks import Task


def evaluate(
    inference: Inference, task: Task, nodes: Tensor, ranks: Ranks
) -> tuple[dict[str, float | None], float]:
    """The task's scores and the mean loss. Each rank infers a share of the nodes."""
    labels, share = inference.data.labels, nodes.tensor_split(ranks.count)[ranks.rank]
    found, done = torch.empty(0), 0
    for chunk, outputs in inference(share) if len(share) else ():
        losses = task.losses(outputs, labels.index_select(0, chunk).to(outputs.device))
        part = torch.column_stack([losses, task.decisions(outputs)])
        if not done:  # one array, since a small one kept from each chunk would fragment the heap
            found = torch.empty(len(share), part.shape[1], dtype=part.dtype)
        found[done : (done := done + len(chunk))] = part
    found = torch.cat(ranks.gather(found))
    return task.scores(found[:, 1:], labels.index_select(0, nodes).cpu()), float(found[:, 0].mean())
