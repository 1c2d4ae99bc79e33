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
    labels, share, parts = inference.data.labels, nodes.tensor_split(ranks.count)[ranks.rank], []
    for chunk, outputs in inference(share) if len(share) else ():
        losses = task.losses(outputs, labels.index_select(0, chunk).to(outputs.device))
        parts.append(torch.column_stack([losses, task.decisions(outputs)]).cpu())
    found = torch.cat([part for shared in ranks.gather(parts) for part in shared])
    return task.scores(found[:, 1:], labels.index_select(0, nodes).cpu()), float(found[:, 0].mean())
