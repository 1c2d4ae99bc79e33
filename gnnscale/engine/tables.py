"""Tables with a row for each node, which may be too large for memory."""

import tempfile

import numpy as np
import torch
from torch import Tensor

from gnnscale.folders import cache_folder
from gnnscale.memory import available_bytes

SMALL_BYTES = 2**26


def node_table(rows: int, width: int) -> Tensor:
    """Zeros: in memory if they take under a quarter of what is free, else in a mapped file."""
    size = 4 * rows * width
    if size < SMALL_BYTES or size < available_bytes() // 4:
        return torch.zeros(rows, width)
    cache_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=cache_folder()) as file:  # the mapping outlives the file
        return torch.from_numpy(np.memmap(file, np.float32, "w+", shape=(rows, width)))
