"""A node table's labels."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gnnscale.errors import Caveat, UserError
from gnnscale.readers.labels import is_minus_one_a_class, task_of
from gnnscale.readers.options import FileOptions, listed
from gnnscale.readers.spec import Spec
from gnnscale.readers.tables.columns import Column, matches
from gnnscale.readers.tables.kinds import FEW_VALUES
from gnnscale.readers.tables.nodes import LABEL_NAMES, Nodes
from gnnscale.readers.tables.numbers import parse, spelling
from gnnscale.store.labels import MOST_CLASSES, Labels, Split

# Fewer words than for a number: a class may well be called "None" or "-".
_UNLABELLED = ["", "na", "n/a", "#n/a", "nan", "null", "\\n", "?", "unlabelled", "unlabeled"]
_FIX = "Correct the cell, or say dataset.task=classes."
_MOST_FLAGS = 2**33  # nodes times labels


def label_columns(nodes: Nodes, options: FileOptions, spec: Spec) -> list[Column]:
    """The named ones; else one with a usual name, or the last of a table with no header."""
    if names := listed(options.label) or spec.label:
        columns = [nodes.require(name, "dataset.label") for name in names]
    else:
        # Beside an x, y is a coordinate.
        usual = [name for name in LABEL_NAMES if name != "y" or nodes.find("x") is None]
        column = nodes.find(*usual)
        if column is None and nodes.table and not nodes.table.has_header:
            column = nodes.find(len(nodes.table.names))
        columns = [] if column is None or _names_nodes(column, options.task) else [column]
    spec.label = [column.name for column in columns]
    return [nodes.take(column, "label") for column in columns]


def _names_nodes(column: Column, task: str) -> bool:
    if task != "auto" or spelling(column):
        return False
    texts = _known(column, task).drop_null()
    return len(texts.unique()) > max(FEW_VALUES, len(texts) // 2) and not _lists_labels(texts)


def _known(column: Column, task: str, classes: Collection[str] = ()) -> pa.ChunkedArray:
    """`classes` are a saved run's."""
    words = [""] if task == "classes" else _UNLABELLED
    unknown = pa.array([word for word in words if word not in classes])
    return pc.if_else(pc.is_in(pc.ascii_lower(column.texts), unknown), None, column.texts)


def read_labels(
    columns: list[Column], split: Split | None, options: FileOptions, notes: list[str]
) -> Labels:
    task = task_of(options)
    column = columns[0]
    if len(columns) > 1:
        values = np.hstack([parse(each, spelling(each) or "point", _FIX) for each in columns])
        return Labels.of_columns(column.origin, values, task, [each.name for each in columns])
    origin = f"{column.origin}, column '{column.name}'"
    texts = _known(column, options.task, options.saved.classes if options.saved else ())
    words = column.texts.filter(pc.and_(texts.is_null(), pc.not_equal(column.texts, "")))
    if len(words):
        notes.append(
            Caveat(
                f"  {len(words):,} labels such as '{words[0]}' are read as unknown; "
                "dataset.task=classes keeps them"
            )
        )
    if _holds_flags(texts):
        return Labels.of_array(origin, parse(column, "list", _FIX), task)
    if task == "multilabel" or (task == "auto" and _lists_labels(texts.drop_null())):
        return _several(origin, texts)
    if task == "regression" or (task == "auto" and _is_quantity(column)):
        values = parse(column, spelling(column) or "point", _FIX)
        names = [column.name] if values.shape[1] == 1 else list(map(str, range(values.shape[1])))
        return Labels.of_quantities(origin, values, names)
    if _names_nodes(column, task):
        raise UserError(
            f"{origin} hardly ever repeats, so it names nodes and not classes. Choose another "
            "with dataset.label."
        )
    numbers, names = _number(texts)
    keys = [_class_key(name) for name in names]
    codes = np.array([*(np.nan if is_text else code for is_text, code, _ in keys), np.nan])[numbers]
    if (codes == -1).any() and not is_minus_one_a_class(origin, codes, split, options, False):
        numbers, names = _number(pc.if_else(codes == -1, None, texts))
    return Labels.of_classes(origin, numbers, names)


def _is_quantity(column: Column) -> bool:
    written = spelling(column)
    if written is None:
        return False
    distinct = column.texts.unique()
    has_fractions = matches(distinct, r"\d\.\d" if written == "list" else r"\d[.,]\d").any()
    if written == "list" or (len(distinct) <= FEW_VALUES and not has_fractions):
        return written == "list" and bool(has_fractions)  # a handful of classes may include words
    return Labels.kind_of(parse(column, written, _FIX)[:, 0], "auto") == "regression"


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
