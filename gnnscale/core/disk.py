"""A matrix that is too large for memory, and so must not be read a row at a time."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from gnnscale.runtime.console import track
from gnnscale.runtime.reading import file_at
from gnnscale.runtime.threads import map_ahead

BLOCK_BYTES = 2**25  # the most that is read at a time
CELL_BYTES = 2**18  # the least
SEEK_BYTES = 2**14  # a sweep reads about so much in the time of one row that is asked for ahead
ASKED_AHEAD = 2**12  # rows
ASKERS = 2  # threads, since asking for a row takes as long as the disk does


class DiskRows:
    """The rows of a mapped file. It answers as a tensor does for its shape and its place.

    `hold` brings in, with one sweep, as many of the coming requests' rows as fit in `room` bytes.
    """

    device = torch.device("cpu")
    requires_grad = False

    def __init__(self, mapped: Tensor, room: int, places: Tensor | None = None) -> None:
        """`places` has each row's place in the file, if it holds them in another order."""
        file = file_at(mapped.data_ptr())
        assert file is not None and mapped.is_contiguous()
        self.mapped = mapped
        self.room = room
        self.places = places
        self.shape = mapped.shape
        self.dtype = mapped.dtype
        self.nbytes = mapped.nbytes
        self.file = file
        self.offset = mapped.data_ptr() - file.address
        self.row_bytes = mapped.shape[1] * mapped.itemsize
        self.block_rows = max(1, BLOCK_BYTES // self.row_bytes)
        self.release()

    def __len__(self) -> int:
        return len(self.mapped)

    def split(self, rows: int) -> tuple[Tensor, ...]:
        """Read in order, the mapping itself is fast."""
        assert self.places is None
        return self.mapped.split(rows)

    def release(self) -> None:
        self._held = self.mapped.new_empty(0, self.shape[1])
        self._count = 0
        self._slots: Tensor | None = None  # for each place in the file, that in `_held` or -1

    def blocks(self) -> Iterator[tuple[int, Tensor]]:
        """All the rows in order: each block's first row's number, and its rows until the next."""
        assert self.places is None
        firsts = range(0, len(self), self.block_rows)
        return self._sweep([(first, min(first + self.block_rows, len(self))) for first in firsts])

    def hold(self, requests: Iterable[Tensor]) -> int:
        """Return how many of the requests, each some rows, are now served from memory.

        That is at least the first. What was held before stays, if there is room for both.
        """
        most = min(self.room // self.row_bytes, len(self))
        wanted, served = self._union(requests, most)
        if self._slots is None:
            self._slots = torch.full((len(self),), -1, dtype=torch.int32)
        missing = wanted[self._slots[wanted] < 0]
        if self._count + len(missing) > len(self._held):
            missing = wanted
            self._slots.fill_(-1)
            self._count = 0
        if len(missing) > len(self._held):  # only the pages that are filled take memory
            self._held = self.mapped.new_empty(max(most, len(missing)), self.shape[1])
        end = self._count + len(missing)
        self._read(missing, self._held[self._count : end])
        self._slots[missing] = torch.arange(self._count, end, dtype=torch.int32)
        self._count = end
        return served

    def serving(
        self, parts: list[Tensor], rows_of: Callable[[Tensor], Tensor], description: str
    ) -> Iterator[Tensor]:
        """Each part, once the rows that it reads are held."""
        held = 0
        for number, part in enumerate(track(parts, description)):
            if number == held:
                held += self.hold(map(rows_of, parts[number:]))
            yield part

    def take(self, rows: Tensor) -> Tensor:
        places = self._places_of(rows)
        if self._slots is not None and ((slots := self._slots.index_select(0, places)) >= 0).all():
            return self._held.index_select(0, slots)
        ascending, order = places.long().unique(return_inverse=True)
        out = self.mapped.new_empty(len(ascending), self.shape[1])
        self._read(ascending, out)
        return out if ascending.equal(places.long()) else out[order]

    def _places_of(self, rows: Tensor) -> Tensor:
        return rows if self.places is None else self.places.index_select(0, rows)

    def _union(self, requests: Iterable[Tensor], most: int) -> tuple[Tensor, int]:
        """The ascending places of the first requests' rows, and how many requests those are."""
        is_wanted = np.zeros(len(self), bool)
        count = served = 0
        for request in requests:
            places = self._places_of(request.cpu()).numpy()
            new = np.sort(places[~is_wanted[places]])
            count += int(np.count_nonzero(np.diff(new, prepend=-1)))
            if served and count > most:
                break
            is_wanted[new] = True
            served += 1
        return torch.from_numpy(np.flatnonzero(is_wanted)), served

    def _read(self, places: Tensor, out: Tensor) -> None:
        """Each cell of the file that holds enough of the ascending places is read whole."""
        cell_rows = max(1, CELL_BYTES // self.row_bytes)
        cells, counts = (places // cell_rows).unique_consecutive(return_counts=True)
        is_swept = counts * SEEK_BYTES > cell_rows * self.row_bytes
        firsts = (cells[is_swept] * cell_rows).numpy()
        # Cells that follow each other within a block make one read.
        is_apart = (np.diff(firsts) > cell_rows) | (np.diff(firsts // self.block_rows) > 0)
        runs = np.split(firsts, np.flatnonzero(is_apart) + 1) if len(firsts) else []
        spans = [(int(run[0]), min(int(run[-1]) + cell_rows, len(self))) for run in runs]
        for first, rows in self._sweep(spans):
            part = slice(*places.numpy().searchsorted([first, first + len(rows)]))
            torch.index_select(rows, 0, places[part] - first, out=out[part])
        parts = (~is_swept).repeat_interleave(counts).nonzero().squeeze(1).split(ASKED_AHEAD)
        asked = map_ahead(lambda part: self._ask_for(places[part]), parts, ASKERS)
        for part, _ in zip(parts, asked, strict=True):
            out.index_copy_(0, part, self.mapped.index_select(0, places[part]))

    def _sweep(self, spans: list[tuple[int, int]]) -> Iterator[tuple[int, Tensor]]:
        size = self.row_bytes
        reads = self.file.sweep([(self.offset + a * size, (b - a) * size) for a, b in spans])
        for (first, _), read in zip(track(spans, "Reading rows"), reads, strict=True):
            yield first, torch.from_numpy(read).view(self.dtype).view(-1, self.shape[1])

    def _ask_for(self, places: Tensor) -> None:
        self.file.will_need(self.offset + places.numpy() * self.row_bytes, self.row_bytes)
