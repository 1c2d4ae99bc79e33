"""A matrix that is too large for memory, and so must not be read a row at a time."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from gnnscale.runtime.console import track
from gnnscale.runtime.reading import file_at

BLOCK_BYTES = 2**25  # read at a time
SEEK_BYTES = 2**14  # a sweep reads about so much in the time of one row that is asked for ahead
ASKED_AHEAD = 2**12  # rows


class DiskRows:
    """The rows of a mapped file. It answers as a tensor does for its shape and its place.

    `hold` brings in, with one sweep, as many of the coming requests' rows as fit in `room` bytes.
    """

    device = torch.device("cpu")
    requires_grad = False

    def __init__(self, mapped: Tensor, room: int) -> None:
        file = file_at(mapped.data_ptr())
        assert file is not None and mapped.is_contiguous()
        self.mapped = mapped
        self.room = room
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
        return self.mapped.split(rows)

    def release(self) -> None:
        self._held = self.mapped.new_empty(0, self.shape[1])
        self._slots: Tensor | None = None  # each row's place in `_held`, or -1

    def blocks(self, firsts: Iterable[int] | None = None) -> Iterator[tuple[int, Tensor]]:
        """Runs of rows in order, each with its first row's number, and valid until the next."""
        firsts = list(range(0, len(self), self.block_rows) if firsts is None else firsts)
        spans = [
            (
                self.offset + first * self.row_bytes,
                min(self.block_rows, len(self) - first) * self.row_bytes,
            )
            for first in firsts
        ]
        for first, read in zip(track(firsts, "Reading rows"), self.file.sweep(spans), strict=True):
            yield first, torch.from_numpy(read).view(self.dtype).view(-1, self.shape[1])

    def hold(self, requests: Iterable[Tensor]) -> int:
        """Return how many of the requests, each some rows, are now served from memory.

        That is at least the first.
        """
        wanted = np.zeros(len(self), bool)
        most = self.room // self.row_bytes
        count = served = 0
        for request in requests:
            asked = request.numpy(force=True)
            new = np.unique(asked[~wanted[asked]])
            if served and count + len(new) > most:
                break
            wanted[new] = True
            count += len(new)
            served += 1
        rows = torch.from_numpy(np.flatnonzero(wanted))
        if self._slots is not None and (self._slots[rows] >= 0).all():
            return served
        self._slots = None
        if len(self._held) < count:  # else its pages are used again
            self.release()
            self._held = self.mapped.new_empty(count + count // 64, self.shape[1])
        self._read(rows, self._held[:count])
        slots = torch.full((len(self),), -1, dtype=torch.int32)
        self._slots = slots.index_copy_(0, rows, torch.arange(count, dtype=torch.int32))
        return served

    def take(self, rows: Tensor) -> Tensor:
        if self._slots is not None and ((slots := self._slots.index_select(0, rows)) >= 0).all():
            return self._held.index_select(0, slots)
        ascending, places = rows.long().unique(return_inverse=True)
        out = self.mapped.new_empty(len(ascending), self.shape[1])
        self._read(ascending, out)
        return out if len(rows) == len(out) and ascending.equal(rows.long()) else out[places]

    def _read(self, rows: Tensor, out: Tensor) -> None:
        """Each block that holds enough of the ascending rows is read whole."""
        firsts = torch.arange(0, len(self) + self.block_rows, self.block_rows)
        bounds = torch.searchsorted(rows, firsts)
        counts = bounds.diff()
        is_swept = counts * SEEK_BYTES > self.block_rows * self.row_bytes
        for first, block in self.blocks(firsts[:-1][is_swept].tolist()):
            part = slice(*bounds[first // self.block_rows :][:2].tolist())
            torch.index_select(block, 0, rows[part] - first, out=out[part])
        places = (~is_swept).repeat_interleave(counts).nonzero().squeeze(1).split(ASKED_AHEAD)
        self._ask_for(rows[places[0]])
        for part, following in zip(places, [*places[1:], places[0][:0]], strict=True):
            self._ask_for(rows[following])
            out[part] = self.mapped[rows[part]]

    def _ask_for(self, rows: Tensor) -> None:
        self.file.will_need(self.offset + rows.numpy() * self.row_bytes, self.row_bytes)
