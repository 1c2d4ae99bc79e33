"""Where a run computes, and where it keeps the graph and its tables."""

from dataclasses import dataclass, field, replace
from typing import Literal

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.dataset import Dataset
from gnnscale.ops import buffers
from gnnscale.runtime.memory import Memory
from gnnscale.store.spool import scratch_matrix

HOST = torch.device("cpu")
DEVICE_SHARE = 0.5  # of a GPU's free memory that one thing may take; steps need the rest
HOST_SHARE = 0.25  # likewise of the host's
SMALL_BYTES = 2**24
MOST_DEVICE_CHUNK = 2**27  # floats; larger chunks are no faster


@dataclass(frozen=True)
class Placement:
    """`home` is the device itself, or the host, from which each batch is then staged."""

    device: torch.device = HOST
    home: torch.device = HOST
    memory: Memory = field(default_factory=Memory)  # the host's
    precision: ops.Precision = "fp32"

    def housing(
        self, datasets: list[Dataset], wish: Literal["auto", "device", "host"]
    ) -> "Placement":
        """With the home that these datasets are to have."""
        fits = wish == "auto" and self._fits(sum(map(_bytes_of, datasets)), self.device)
        return replace(self, home=self.device if wish == "device" or fits else HOST)

    def hold(self, data: Dataset) -> Dataset:
        return ops.moved(data, self.home)

    def table(self, rows: int, width: int, dtype: torch.dtype = torch.float32) -> Tensor:
        """Rows to be written: at home if they fit, else in the host's memory, else in a file."""
        size = dtype.itemsize * rows * width
        for place in (self.home, HOST):
            if size < SMALL_BYTES or self._fits(size, place):
                if place == HOST:
                    return buffers.empty(rows, width, dtype)
                return torch.empty(rows, width, dtype=dtype, device=place)
        return torch.from_numpy(scratch_matrix(rows, width, f"i{dtype.itemsize}")).view(dtype)

    def chunk_floats(self) -> int:
        """The size of a chunk of inference, which must fit wherever it passes through."""
        if self.device == HOST:
            return self.memory.chunk_floats
        on_device = max(2**16, min(MOST_DEVICE_CHUNK, self.free_bytes() // 64))
        return min(on_device, self.memory.chunk_floats) if self.home == HOST else on_device

    def spare_floats(self) -> int:
        """How large one more array on the device may be, beside two tables and a chunk."""
        return (self.memory.spare if self.device == HOST else self.free_bytes()) // 24

    def free_bytes(self, device: torch.device | None = None) -> int:
        device = device or self.device
        if device == HOST:
            return self.memory.available()
        free, total = torch.cuda.mem_get_info(device)
        allowed = torch.cuda.get_per_process_memory_fraction(device) * total
        usable = min(free + torch.cuda.memory_reserved(device), allowed)
        return int(usable - torch.cuda.memory_allocated(device))

    def _fits(self, size: int, device: torch.device) -> bool:
        return size < self.free_bytes(device) * (HOST_SHARE if device == HOST else DEVICE_SHARE)


def _bytes_of(data: Dataset) -> int:
    """With what samplers keep beside it: a count for each edge, and a few numbers for each node."""
    graph = data.graph
    arrays = [data.features, graph.indptr, graph.indices, graph.weight, graph.relation]
    arrays += [graph.relation_indptr, data.train.labels, data.val.labels, data.test.labels]
    held = sum(array.nbytes for array in arrays if array is not None)
    return held + 4 * graph.edges + 32 * graph.nodes
