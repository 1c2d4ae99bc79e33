"""The user's node ids: numbered while a graph is read, and stored to be given back."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gnnscale.core.dataset import Dataset
from gnnscale.ops.cpu.texts import fingerprints, look_up


class IdIndex:
    """Numbers texts as they first appear.

    A text is known by a 96-bit hash, so that a look-up touches one cache line. Among a hundred
    million ids, the chance that two share one is about 1e-13.
    """

    def __init__(self, expected: int = 0) -> None:
        self.slots = np.zeros((16, 2), np.int64)
        self.count = 0
        self.texts: list[pa.Array] = []
        self._make_room(expected)

    def __len__(self) -> int:
        return self.count

    def find(self, texts: pa.Array) -> np.ndarray:
        """Each text's number, or -1."""
        if isinstance(texts, pa.ChunkedArray):
            return np.concatenate([np.empty(0, np.int32), *map(self.find, texts.chunks)])
        return look_up(self.slots, hashes(texts), -1)

    def add(self, texts: pa.Array) -> np.ndarray:
        """Each text's number, which is the next one for a text that is new."""
        if isinstance(texts, pa.ChunkedArray):
            return np.concatenate([np.empty(0, np.int32), *map(self.add, texts.chunks)])
        prints = hashes(texts)
        numbers = look_up(self.slots, prints, -1)
        new = np.flatnonzero(numbers < 0)
        if len(new):
            self._make_room(len(new))
            numbers[new] = fresh = look_up(self.slots, prints[new], self.count)
            firsts = new[np.diff(np.maximum.accumulate(fresh), prepend=self.count - 1) > 0]
            self.texts.append(texts if len(firsts) == len(texts) else texts.take(firsts))
            self.count += len(firsts)
        return numbers

    def ids(self) -> pa.ChunkedArray:
        return pa.chunked_array(self.texts, pa.string())

    def _make_room(self, more: int) -> None:
        if 3 * (self.count + more) > 2 * len(self.slots):
            self.slots = np.zeros((1 << (3 * (self.count + more) // 2).bit_length(), 2), np.int64)
            count = 0
            for texts in self.texts:
                look_up(self.slots, hashes(texts), count)
                count += len(texts)


def hashes(texts: pa.Array) -> np.ndarray:
    """Two words for each text. An accent is the same, composed or not."""
    if not len(texts):
        return np.empty((0, 2), np.int64)
    if np.frombuffer(texts.buffers()[2] or b"", np.uint8).max(initial=0) > 127:
        texts = pc.utf8_normalize(texts, "NFC")
    _, offsets, content = texts.buffers()
    starts = np.frombuffer(offsets, np.int32)[texts.offset : texts.offset + len(texts) + 1]
    return fingerprints(starts, np.frombuffer(content or b"", np.uint8))


def write_ids(folder: Path, ids: Any) -> None:
    table = pa.table({"id": ids})
    with pa.ipc.new_file(folder / "ids.arrow", table.schema) as writer:
        writer.write_table(table)


def read_ids(data: Dataset) -> pa.ChunkedArray:
    """The id of each node that can be predicted: its number, if the user gave none."""
    assert data.store is not None
    if (data.store / "ids.arrow").exists():
        return pa.ipc.open_file(pa.memory_map(str(data.store / "ids.arrow"))).read_all()["id"]
    return pa.chunked_array([np.arange(len(data.schema.labelled_nodes))]).cast(pa.string())
