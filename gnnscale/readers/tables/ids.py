"""Ids as different files spell them: `7`, `7.0`, `7e+00`, `007`; `U7` and `u7`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gnnscale.readers.tables.columns import matches
from gnnscale.store.ids import IdIndex

ABSENT = -1
AMBIGUOUS = -2
SCOPE_MARK = "::"

Spelling = Callable[[Any], Any]
Index = tuple[IdIndex, np.ndarray, np.ndarray]  # with each id's number, and each number's place


def as_whole(texts: Any) -> Any:
    """A whole number that was written as a float, as it was before."""
    texts = pc.replace_substring_regex(texts, r"^(-?\d+)[.,]0$|^(-?\d+)\.0*$", r"\1\2")
    is_scientific = matches(texts, r"^-?\d(\.\d+)?[eE]\+\d\d?$")
    if not is_scientific.any():
        return texts
    values = np.asarray(pc.if_else(is_scientific, texts, "0").cast(pa.float64()))
    is_whole = is_scientific & (values % 1 == 0) & (np.abs(values) < 2**53)
    whole = pa.array(np.where(is_whole, values, 0).astype(np.int64)).cast(pa.string())
    return pc.if_else(is_whole, whole, texts)


def loosely(texts: Any) -> Any:
    bare = pc.utf8_lower(pc.utf8_trim(as_whole(texts), " \u00a0\u200b\ufeff'"))
    bare = pc.if_else(
        matches(bare, r"^\d{1,3}(,\d{3})+$"), pc.replace_substring(bare, ",", ""), bare
    )
    return pc.replace_substring_regex(bare, r"^\+?0*(\d+)$", r"\1")


def scoped(graphs: Any, ids: Any) -> Any:
    """Where each graph numbers its own nodes, an id is both. A missing one stays so."""
    both = pc.binary_join_element_wise(as_whole(graphs), as_whole(ids), SCOPE_MARK)
    return pc.if_else(pc.equal(ids, ""), "", both)


def numbered(count: int, first: int = 0) -> pa.ChunkedArray:
    return pa.chunked_array([np.arange(first, first + count)]).cast(pa.string())


class Ids:
    """Some ids, which are found by their exact spelling or else by a looser one."""

    def __init__(self, texts: pa.ChunkedArray) -> None:
        self.texts = texts
        self._indexes: dict[Spelling, Index] = {}

    def repeated(self) -> tuple[int, int] | None:
        """The first place whose id an earlier one has, and that one."""
        _, numbers, _ = self._index(_exactly)
        is_repeat = numbers != np.arange(len(numbers))
        return (int(is_repeat.argmax()), numbers[is_repeat.argmax()]) if is_repeat.any() else None

    def find(self, wanted: pa.ChunkedArray) -> np.ndarray:
        """Each one's place, ABSENT, or AMBIGUOUS if only a looser spelling finds it, twice."""
        places = np.full(len(wanted), ABSENT, np.int32)
        for spelling in (_exactly, as_whole, loosely):
            is_absent = places == ABSENT
            if not is_absent.any():
                break
            index, _, place_of = self._index(spelling)
            absent = wanted if is_absent.all() else wanted.filter(is_absent)
            places[is_absent] = place_of[index.find(spelling(absent))]
        return places

    def _index(self, spelling: Spelling) -> Index:
        if spelling not in self._indexes:
            self._indexes[spelling] = self._build(spelling)
        return self._indexes[spelling]

    def _build(self, spelling: Spelling) -> Index:
        index = IdIndex(len(self.texts))
        numbers = index.add(spelling(self.texts))
        place_of = np.full(len(index) + 1, ABSENT, np.int32)
        place_of[numbers] = np.arange(len(numbers), dtype=np.int32)
        if spelling is not _exactly:
            place_of[np.flatnonzero(np.bincount(numbers) > 1)] = AMBIGUOUS
        return index, numbers, place_of


def _exactly(texts: Any) -> Any:
    return texts
