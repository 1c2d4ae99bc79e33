"""Where a run computes, and where it keeps the graph and its tables."""

import os
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from gnnscale import memory, ops
from gnnscale.data.spool import scratch_file
from gnnscale.graph import Dataset

HOST = torch.device("cpu")
DEVICE_SHARE = 0.5  # of a GPU's free memory that one thing may take; steps need the rest
HOST_SHARE = 0.25  # likewise of the host's
SMALL_BYTES = 2**24


@dataclass(frozen=True)
class Placement:
    """`home` is the device itself, or the host, from which each batch is then staged."""

    device: torch.device = HOST
    home: torch.device = HOST

    @classmethod
    def choose(cls, device: torch.device, wish: str, datasets: list[Dataset]) -> "Placement":
        size = sum(
            data.features.nbytes + data.labels.nbytes + 9 * data.graph.edges + 16 * data.graph.nodes
            for data in datasets
        )
        at_device = wish == "device" or (wish == "auto" and _fits(size, device))
        return cls(device, device if at_device else HOST)

    def hold(self, data: Dataset, spare_node: bool = False) -> Dataset:
        """The dataset at home. A spare node, with no edges, is what a replayed step pads with."""
        if not spare_node:
            return ops.moved(data, self.home)
        features = torch.zeros(len(data.features) + 1, data.features.shape[1], device=self.home)
        features[:-1] = data.features
        graph = replace(data.graph, indptr=torch.cat([data.graph.indptr, data.graph.indptr[-1:]]))
        return ops.moved(replace(data, graph=graph, features=features), self.home)

    def table(self, rows: int, width: int) -> Tensor:
        """Rows to be written: at home if they fit, else in the host's memory, else in a file."""
        size = 4 * rows * width
        for place in (self.home, HOST):
            if size < SMALL_BYTES or _fits(size, place):
                return torch.empty(rows, width, device=place)
        with scratch_file() as file:  # the mapping outlives the file
            os.posix_fallocate(file.fileno(), 0, size)  # a full disk is then an error, not a crash
            return torch.from_numpy(np.memmap(file, np.float32, "r+", shape=(rows, width)))

    def spare_floats(self) -> int:
        """How large one more array on the device may be, beside two tables and a chunk."""
        on_gpu = self.device.type == "cuda"
        return (free_bytes(self.device) if on_gpu else memory.spare_bytes()) // 24

    def synchronize(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)


def free_bytes(device: torch.device) -> int:
    if device.type != "cuda":
        return memory.available_bytes()
    free, total = torch.cuda.mem_get_info(device)
    allowed = torch.cuda.get_per_process_memory_fraction(device) * total
    return int(
        min(free + torch.cuda.memory_reserved(device), allowed)
        - torch.cuda.memory_allocated(device)
    )


def _fits(size: int, device: torch.device) -> bool:
    return size < free_bytes(device) * (DEVICE_SHARE if device.type == "cuda" else HOST_SHARE)
