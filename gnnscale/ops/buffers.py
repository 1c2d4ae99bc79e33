"""Room for a step's largest arrays."""

import torch
from torch import Tensor

from gnnscale.runtime.pool import pool

POOLED = 2**20  # bytes, from which arrays that differ a little in size would riddle the heap


def empty(rows: int, width: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """On the host."""
    size = rows * width * dtype.itemsize
    if size < POOLED or not pool.most_spare:
        return torch.empty(rows, width, dtype=dtype, device="cpu")
    # Detached, since autograd lets no view be changed in place.
    return torch.from_numpy(pool.take(size)).view(dtype).view(rows, width).detach()
