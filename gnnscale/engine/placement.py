"""Where a run computes, and where it keeps the graph and its tables."""

from dataclasses import dataclass, field, replace
from typing import Literal, cast

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.dataset import Dataset, Examples
from gnnscale.core.disk import DiskRows
from gnnscale.core.table import Table
from gnnscale.ops import buffers
from gnnscale.runtime.memory import Memory
from gnnscale.runtime.reading import file_at
from gnnscale.store.spool import scratch_matrix

HOST = torch.device("cpu")
DEVICE_SHARE = 0.5  # of a GPU's free memory that one thing may take; steps need the rest
HOST_SHARE = 0.25  # likewise of the host's
SMALL_BYTES = 2**24
MOST_DEVICE_CHUNK = 2**27  # floats; larger chunks are no faster

Wish = Literal["auto", "device", "host", "disk"]


@dataclass(frozen=True)
class Placement:
    """`home` is the device itself, or the host, from which each batch is then staged."""

    device: torch.device = HOST
    home: torch.device = HOST
    memory: Memory = field(default_factory=Memory)  # the host's
    precision: ops.Precision = "fp32"
    room: int = 0  # bytes for the rows that are brought in from a table on disk
    prefers_disk: bool = False  # whether every table goes there, whatever its size

    def housing(self, datasets: list[Dataset], wish: Wish, processes: int = 1) -> "Placement":
        """With the home that these datasets are to have."""
        fits = wish == "auto" and self._fits(sum(map(_bytes_of, datasets)), self.device)
        is_timed = datasets[0].graph.clock is not None  # which is searched on the host
        return replace(
            self,
            home=self.device if (wish == "device" or fits) and not is_timed else HOST,
            room=self.memory.room_for_rows(datasets[0].graph.nodes, processes),
            prefers_disk=wish == "disk",
        )

    def hold(self, data: Dataset) -> Dataset:
        data = ops.moved(data, self.home)
        return replace(data, features=self.readable(data.features, _bytes_of(data)))

    def at_home(self, examples: Examples) -> Examples:
        return ops.moved(examples, self.home)

    def readable(self, table: Table, in_use: int) -> Table:
        """A mapped table is swept, and not gathered from, unless all that is `in_use` fits."""
        is_mapped = isinstance(table, Tensor) and table.is_cpu and file_at(table.data_ptr())
        if is_mapped and (self.prefers_disk or not self.memory.holds(in_use)):
            return DiskRows(cast(Tensor, table), self.room)
        return table

    def goes_to_disk(self, size: int) -> bool:
        return self._place_of(size) is None

    def _place_of(self, size: int) -> torch.device | None:
        if self.prefers_disk and size:
            return None
        places = (self.home, HOST)
        return next((p for p in places if size < SMALL_BYTES or self._fits(size, p)), None)

    def table(self, rows: int, width: int, dtype: torch.dtype = torch.float32) -> Tensor:
        """Rows to be written: at home if they fit, else in the host's memory, else in a file."""
        place = self._place_of(dtype.itemsize * rows * width)
        if place is None:
            return torch.from_numpy(scratch_matrix(rows, width, f"i{dtype.itemsize}")).view(dtype)
        if place == HOST:
            return buffers.empty(rows, width, dtype)
        return torch.empty(rows, width, dtype=dtype, device=place)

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
    arrays += [graph.edge_rows, graph.edge_table]
    held = sum(array.nbytes for array in arrays if array is not None)
    return held + 4 * graph.edges + 32 * graph.nodes
