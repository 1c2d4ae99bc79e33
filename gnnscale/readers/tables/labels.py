"""A node table's label and split columns."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gnnscale.errors import UserError
from gnnscale.readers.arrays import complete_split
from gnnscale.readers.tables.features import FEW_VALUES, Reader
from gnnscale.readers.tables.numbers import Column, is_missing, parse
from gnnscale.readers.tables.table import as_text
from gnnscale.store.labels import MOST_CLASSES, Labels, Split, is_quantity

SPLIT_WORDS = {
    "train": ["train", "training", "tr"],
    "val": ["val", "valid", "validation", "dev", "va"],
    "test": ["test", "testing", "te"],
}
# Fewer words than for a number: a class may well be called "None" or "?".
_UNLABELLED = pa.array(["", "na", "n/a", "#n/a", "nan", "null", "\\n", "unlabelled", "unlabeled"])
_FIX = "Correct the cell, or say dataset.task=classes."
_MOST_FLAGS = 2**33  # nodes times labels


def read_labels(columns: list[Column], reader: Reader, task: str) -> Labels:
    column = columns[0]
    origin = f"{columns[0].origin}, column '{columns[0].name}'"
    if len(columns) > 1:
        flags = np.hstack([parse(each, "point", "Each must hold 0 or 1.") for each in columns])
        return Labels.of_flags(column.origin, flags, [each.name for each in columns])
    texts = as_text(column.cells)
    unknown = _UNLABELLED[:1] if task == "classes" else _UNLABELLED
    texts = pc.if_else(pc.is_in(pc.ascii_lower(texts), unknown), None, texts)
    if _holds_flags(texts):
        return Labels.of_array(origin, parse(column, "list", _FIX), task)
    if task == "multilabel" or (task == "auto" and _lists_labels(texts.drop_null())):
        return _several(origin, texts)
    written = reader.spelling(column) if task != "classes" else None
    if task == "regression" or (written and _is_mostly_quantity(column, written)):
        return Labels.of_quantity(
            origin, parse(column, written or "point", _FIX)[:, 0], column.name
        )
    numbers, names = _number(texts)
    if task == "auto" and len(names) > max(FEW_VALUES, (numbers >= 0).sum() // 2):
        raise NotLabels(
            f"{origin} hardly ever repeats, so it names nodes and not classes. Choose another "
            "with dataset.label."
        )
    return Labels.of_classes(origin, numbers, names)


class NotLabels(UserError):
    """Of a column that was only guessed to hold the labels, this is no error."""


def _is_mostly_quantity(column: Column, written: str) -> bool:
    distinct = column.cells.unique() if written != "list" else []
    if written == "list" or (
        len(distinct) <= FEW_VALUES
        and not pc.any(pc.match_substring_regex(as_text(distinct), r"\d[.,]\d")).as_py()
    ):
        return False  # a handful of classes, some of which may be words
    return is_quantity(parse(column, written, _FIX)[:, 0])


def _number(texts: pa.ChunkedArray) -> tuple[np.ndarray, list[str]]:
    """Spellings that differ only in letter case, or as 3 and 3.0, are one class, under the
    commonest.
    """
    found = texts.drop_null().value_counts()
    if len(found) > 4 * MOST_CLASSES:
        return np.zeros(len(texts), np.int32), found.field(0).to_pylist()
    spellings = (
        found.field(0).take(np.argsort(-found.field(1).to_numpy(), kind="stable")).to_pylist()
    )
    keys = [_class_key(spelling) for spelling in spellings]
    names = dict(zip(reversed(keys), reversed(spellings), strict=True))
    order = {key: number for number, key in enumerate(sorted(names))}
    places = np.asarray(pc.index_in(texts, pa.array(spellings, pa.string())).fill_null(-1))
    return np.array([*map(order.get, keys), -1])[places], [names[key] for key in order]


def _class_key(spelling: str) -> tuple[int, float, str]:
    whole = spelling.removesuffix(".0")
    is_number = whole.removeprefix("-").isdecimal() and len(whole) < 16 and str(int(whole)) == whole
    return (0, int(whole), "") if is_number else (1, 0, spelling.casefold())


def _holds_flags(texts: pa.ChunkedArray) -> bool:
    """Whether each cell is a list of 0 and 1, all of one length."""
    distinct = texts.drop_null().unique()
    lists = pc.match_substring_regex(distinct, r"^\[?[01](\.0?)?([,; ]+[01](\.0?)?)+\]?$")
    return 0 < lists.true_count == len(distinct) and len(pc.utf8_length(distinct).unique()) == 1


def _lists_labels(texts: pa.ChunkedArray) -> bool:
    """Whether cells join words that also occur in other company, or with commas, that also stand
    alone.
    """
    distinct = pc.ascii_trim(texts.unique(), "[]")
    if pc.any(pc.match_substring_regex(texts.unique(), r"[;|]|^\[.*,.*\]$")).as_py():
        pieces = pc.ascii_trim(pc.split_pattern_regex(distinct, "[;|,]").flatten(), "'\" ")
        return len(pieces.unique()) < len(pieces)
    joined = distinct.filter(pc.match_substring_regex(distinct, r"\D,|,\D"))
    pieces = pc.ascii_trim_whitespace(pc.split_pattern(joined, ",").flatten())
    return pc.is_in(pieces, distinct).true_count > 0


def _several(origin: str, texts: pa.ChunkedArray) -> Labels:
    mark = "[;|]" if pc.any(pc.match_substring_regex(texts, "[;|]")).as_py() else ","
    lists = pc.split_pattern_regex(texts.combine_chunks(), mark)
    pieces = pc.ascii_trim(lists.flatten(), "[]'\" ")
    numbers, names = _number(pa.chunked_array([pc.if_else(pc.equal(pieces, ""), None, pieces)]))
    Labels.of_classes(origin, numbers, names)  # for its check on the count
    if len(texts) * len(names) > _MOST_FLAGS:
        raise UserError(
            f"{origin} has {len(names):,} labels for {len(texts):,} nodes; their product may be "
            f"{_MOST_FLAGS:,} at most. Drop the rare ones."
        )
    flags = np.zeros((len(texts), len(names)), np.uint8)
    flags[pc.list_parent_indices(lists).to_numpy()[numbers >= 0], numbers[numbers >= 0]] = 1
    return Labels("multilabel", flags, np.asarray(texts.is_valid()), names)


def is_split(column: Column) -> bool:
    words = pa.array(SPLIT_WORDS["train"] + SPLIT_WORDS["test"])
    return (
        column.cells.type == pa.string()
        and pc.is_in(pc.ascii_lower(column.cells[:10_000]), words).combine_chunks().true_count > 0
    )


def read_split(column: Column) -> Split:
    words = pc.ascii_lower(as_text(column.cells))
    masks = {
        part: np.asarray(pc.is_in(words, pa.array(names))) for part, names in SPLIT_WORDS.items()
    }
    understood = np.any(
        [*masks.values(), is_missing(words), np.asarray(pc.is_in(words, _UNLABELLED))], 0
    )
    if not understood.all():
        raise column.error(
            int(understood.argmin()),
            "but a split is train, val, test or empty. Correct it, or list the column in "
            "dataset.ignore.",
        )
    return complete_split(
        column.origin, {part: np.flatnonzero(mask) for part, mask in masks.items() if mask.any()}
    )


def read_masks(columns: dict[str, Column]) -> Split:
    """A column of flags for each part."""
    flags = {
        part: parse(column, "point", "A mask holds 0 or 1.")[:, 0]
        for part, column in columns.items()
    }
    return complete_split(
        next(iter(columns.values())).origin,
        {part: np.flatnonzero(mask > 0) for part, mask in flags.items()},
    )
