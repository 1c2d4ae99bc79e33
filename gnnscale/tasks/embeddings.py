"""The encoder's rows for some nodes, kept for examples that share them."""

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.tasks.task import Allocate, Encode


class Embeddings:
    def __init__(self, encode: Encode, nodes: Tensor, allocate: Allocate, bound: int) -> None:
        distinct = ops.ascending(nodes.flatten())
        self.row_of = ops.places_of(distinct.cpu(), bound)
        done = 0
        for rows in encode(distinct):
            if not done:
                self.table = allocate(len(distinct), rows.shape[1])
            self.table[done : done + len(rows)] = rows
            done += len(rows)

    def of(self, nodes: Tensor, device: torch.device) -> Tensor:
        return ops.fetch_rows(self.table, self.row_of[nodes], device)
