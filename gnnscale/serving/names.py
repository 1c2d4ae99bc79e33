"""Between the user's ids and the graph's numbers."""

from functools import cached_property
from pathlib import Path
from typing import cast

import numpy as np
import pyarrow as pa

from gnnscale.core.dataset import Dataset
from gnnscale.core.links import Links
from gnnscale.errors import UserError
from gnnscale.readers.reading import reading
from gnnscale.readers.tables.ids import Ids
from gnnscale.serving.request import file_of
from gnnscale.store.ids import read_ids, read_set_ids


class Named:
    """The nodes of one type, or the graphs of a collection."""

    def __init__(self, ids: pa.ChunkedArray, start: int, kind: str) -> None:
        self.ids = Ids(ids)
        self.span = range(start, start + len(ids))
        self.kind = kind

    @cached_property
    def _texts(self) -> pa.Array:
        return self.ids.texts.cast(pa.large_string()).combine_chunks()

    def __call__(self, numbers: np.ndarray) -> pa.Array:
        return self._texts.take(numbers - self.span.start)

    def numbers(self, listing: str | list[str] | None) -> np.ndarray:
        """Of the distinct ids that are listed, or of all."""
        if listing is None:
            return np.arange(self.span.start, self.span.stop, dtype=np.int32)
        is_file = file_of(listing) is not None
        wanted = list(
            dict.fromkeys(_typed(listing, is_file) if isinstance(listing, str) else listing)
        )
        rows = self.ids.find(pa.chunked_array([wanted], pa.string()))
        # A file of ids may start with a header.
        if is_file and len(rows) and rows[0] < 0 and wanted[0].lower().endswith(("id", "node")):
            wanted = wanted[1:]
            rows = rows[1:]
        if not len(rows) or rows.min() < 0:
            unknown = "It lists no id"
            if len(rows) and is_file:
                unknown = f"{listing} has '{wanted[rows.argmin()]}', which is no {self.kind}'s id"
            elif len(rows):
                unknown = f"'{wanted[rows.argmin()]}' is neither a {self.kind}'s id nor a file"
            raise UserError(f"--nodes: {unknown}. Give ids as they are in the graph's tables.")
        return np.array(list(dict.fromkeys(rows.tolist())), np.int32) + np.int32(self.span.start)


def _typed(listing: str, is_file: bool) -> list[str]:
    with reading(Path(listing), "UTF-8 text with an id on each line"):
        words = Path(listing).read_text("utf-8-sig").splitlines() if is_file else listing.split(",")
    return list(filter(None, (word.strip().removeprefix('"').removesuffix('"') for word in words)))


class Names:
    def __init__(self, data: Dataset) -> None:
        self.data = data

    @cached_property
    def types(self) -> list[Named]:
        types = self.data.schema.types
        if types is None:
            return [Named(read_ids(self.data), 0, "node")]
        numbered = enumerate(zip(types.starts, types.names, strict=False))
        return [Named(read_ids(self.data, kind), *each) for kind, each in numbered]

    @cached_property
    def subject(self) -> Named:
        """What `--nodes` lists: labelled nodes, graphs, or the sources of edges."""
        schema = self.data.schema
        if schema.sets:
            return Named(read_set_ids(self.data), 0, "graph")
        return self.ends[0] if self.data.links else self._spanning(schema.labelled_nodes)

    @cached_property
    def ends(self) -> list[Named]:
        links = cast(Links, self.data.links)
        return [self._spanning(links.sources), self._spanning(links.targets)]

    def of_pairs(self, sources: np.ndarray, targets: np.ndarray) -> dict[str, pa.Array]:
        return {"source": self.ends[0](sources), "target": self.ends[1](targets)}

    def _spanning(self, nodes: range) -> Named:
        """A virtual node has no id."""
        return next(each for each in self.types if each.span.start == nodes.start and each.span)
