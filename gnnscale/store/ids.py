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


def write_ids(folder: Path, ids: Any, kind: int | str | None = None) -> None:
    table = pa.table({"id": ids})
    with pa.ipc.new_file(_path(folder, kind), table.schema) as writer:
        writer.write_table(table)


def _path(folder: Path, kind: int | str | None) -> Path:
    return folder / ("ids.arrow" if kind is None else f"ids_{kind}.arrow")


def has_ids(data: Dataset) -> bool:
    return data.store is not None and _path(data.store, None).exists()


def read_ids(data: Dataset, kind: int | None = None) -> pa.ChunkedArray:
    """The id of each node of a type, by default the labelled one: its number, if it has none."""
    types = data.schema.types
    if types is None or kind is None or kind == types.labelled:
        kind = None
        count = len(data.schema.labelled_nodes)
    else:
        count = types.starts[kind + 1] - types.starts[kind]
    return _stored_ids(data, kind, count)


def read_set_ids(data: Dataset) -> pa.ChunkedArray:
    return _stored_ids(data, "sets", data.schema.sets)


def _stored_ids(data: Dataset, kind: int | str | None, count: int) -> pa.ChunkedArray:
    if data.store and _path(data.store, kind).exists():
        return pa.ipc.open_file(pa.memory_map(str(_path(data.store, kind)))).read_all()["id"]
    return pa.chunked_array([np.arange(count)]).cast(pa.string())


def ids_of(data: Dataset, nodes: range) -> pa.ChunkedArray:
    """Of all the nodes of one type."""
    types = data.schema.types
    kinds = range(len(types.names)) if types else ()
    return read_ids(
        data, next((kind for kind in kinds if types and types.nodes_of(kind) == nodes), None)
    )


def node_hashes(data: Dataset) -> np.ndarray:
    """A word for each node, by which to know it in another graph. A virtual node's is 0."""
    kinds = range(len(data.schema.types.names) if data.schema.types else 1)
    words = [hashes(chunk)[:, 0] ^ kind for kind in kinds for chunk in read_ids(data, kind).chunks]
    return np.concatenate([*words, np.zeros(data.graph.nodes - data.schema.nodes, np.int64)])
