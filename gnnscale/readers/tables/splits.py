"""A node table's split: in a column, in flag columns, or in files of its own."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gnnscale.errors import UserError
from gnnscale.readers import splits
from gnnscale.readers.names import plain, some, words
from gnnscale.readers.options import FileOptions
from gnnscale.readers.reading import read_npy
from gnnscale.readers.spec import Spec
from gnnscale.readers.tables.columns import MISSING, Column
from gnnscale.readers.tables.ids import numbered
from gnnscale.readers.tables.nodes import ID_NAMES, Nodes
from gnnscale.readers.tables.numbers import parse, spelling
from gnnscale.readers.tables.table import as_text, open_table
from gnnscale.store.labels import Split

_IN_NO_PART = {*MISSING.to_pylist(), "unlabelled", "unlabeled", "unused", "unknown"}
_PLAIN_NAMES = ("split", "data_split", "splits")

Parts = dict[str, np.ndarray]


def read_split(
    nodes: Nodes, files: list[Path], options: FileOptions, spec: Spec, time: np.ndarray | None
) -> Split | None:
    """Whatever holds a split is taken out of the columns, whether or not it is the one used."""
    wish = None if options.split is None else str(options.split)
    is_file = wish is not None and any(wish == str(path) for path in files)
    named = nodes.find(wish) if wish and not is_file else None
    flags = _flag_columns(nodes, options, spec)
    others = (column for column in nodes.columns if column not in flags)
    columns = [column for column in others if column is named or holds_split(column, spec)]
    for column in (*columns, *flags):
        nodes.take(column, "split")
    if spec.split is not None and not is_file:
        files = [path for path in files if path.name in spec.split]
    spec.split = [*(each.name for each in (*columns, *flags)), *(p.name for p in files)]
    origin = str(nodes.path)
    is_by_time = time is not None and named is None and splits.goes_by_time(options)
    if wish == "random" or is_by_time or not (spec.split or wish):
        return None
    if named is not None:
        parts = parts_of_column(named)
    elif columns and not is_file:
        columns.sort(key=lambda column: plain(column.name) not in _PLAIN_NAMES)
        names = [column.name for column in columns]
        parts = parts_of_column(columns[splits.choose(origin, names, wish, nodes.remarks)])
    elif flags and not is_file:
        by_name = {column.name: column for column in flags}
        several = splits.numbered_parts(by_name)
        chosen = list(several.values())[splits.choose(origin, list(several), wish, nodes.remarks)]
        parts = _parts_of_flags({part: by_name[name] for part, name in chosen.items()})
    elif files:
        origin = str(files[0])
        parts = _parts_of_files(nodes, files, None if is_file else wish, options, spec)
    elif wish == "time":
        raise UserError(
            "dataset.split=time needs the examples' times. Name them with dataset.time."
        )
    else:
        raise UserError(f"{origin} has no column '{wish}' (dataset.split). Name one, or a file.")
    return splits.complete(origin, {part: rows for part, rows in parts.items() if len(rows)}, time)


def holds_split(column: Column, spec: Spec) -> bool:
    if spec.split is not None:
        return column.name in spec.split
    if plain(column.name) in _PLAIN_NAMES:
        return True
    if column.cells.type != pa.string() or len(column.cells[:200].unique()) > 20:
        return False
    found = pc.ascii_lower(column.cells.unique()[:100]).to_pylist()
    parts = {splits.PART_OF.get(word) for word in found if len(word) > 2}
    is_named_so = plain(column.name) in ("set", "subset", "partition", "mask", "role")
    is_spelled_short = {"tr", "te"} <= set(found) and len(found) < 5
    return ("train" in parts and (len(parts - {None}) > 1 or is_named_so)) or is_spelled_short


def parts_of_column(column: Column) -> Parts:
    cells = pc.ascii_lower(column.texts)
    is_understood = np.asarray(pc.is_in(cells, pa.array([*splits.PART_OF, *_IN_NO_PART])))
    if not is_understood.all():
        raise column.error(
            is_understood.argmin(),
            "but a split is train, val, test or empty. Correct it, or list the column in "
            "dataset.ignore.",
        )
    spellings = {
        part: pa.array([word for word, its in splits.PART_OF.items() if its == part])
        for part in Split._fields
    }
    return {part: np.flatnonzero(pc.is_in(cells, each)) for part, each in spellings.items()}


def _flag_columns(nodes: Nodes, options: FileOptions, spec: Spec) -> list[Column]:
    if spec.split is not None:
        named = [column for column in nodes.columns if column.name in spec.split]
    else:
        kept = [
            nodes.find(name) for name in (*options.keep, *options.numeric, *options.categorical)
        ]
        named = [column for column in nodes.columns if column not in kept]
    several = splits.numbered_parts(column.name for column in named).values()
    names = {name for parts in several for name in parts.values()}
    flags = [
        column
        for column in named
        if column.name in names
        and spelling(column) in ("point", "comma")
        and np.isin(_flags(column.sample()), (0, 1)).all()
    ]
    if len(flags) == 1 and spec.split is None:
        (column,) = flags
        if len(words(column.name)) == 1 or splits.part_named(column.name) not in ("train", "test"):
            raise UserError(
                f"{column.origin}: the flag '{column.name}' may mark a split, but is alone. Add a "
                f"column of train, val and test, or say dataset.keep=[{column.name}] if it is a "
                "feature."
            )
    return flags


def _flags(column: Column) -> np.ndarray:
    return parse(column, "point", "A mask holds 0 or 1.")[:, 0]


def _parts_of_flags(columns: dict[str, Column]) -> Parts:
    """Where only the training or the test nodes are flagged, the rest are the others."""
    masks = {part: _flags(column) > 0 for part, column in columns.items()}
    rest = ~np.any(list(masks.values()), 0)
    masks.setdefault("test" if "train" in masks else "train", rest)
    return {part: np.flatnonzero(mask) for part, mask in masks.items()}


def _parts_of_files(
    nodes: Nodes, files: list[Path], wish: str | None, options: FileOptions, spec: Spec
) -> Parts:
    """From a file for each part, or from one of several that each hold every part."""
    by_part = {part: path for path in files if (part := splits.part_of_file(path))}
    if by_part:
        arrays = {
            part: _listed_in(path, nodes.roles["id"][0], options) for part, path in by_part.items()
        }
        chosen = list(by_part.values())
    else:
        is_choice = len(files) > 1
        names = [path.name for path in files]
        number = splits.choose(str(files[0].parent), names, wish, nodes.remarks) if is_choice else 0
        chosen = [files[number]]
        wish = None if is_choice else wish
        arrays, *more = folds = splits.splits_in(files[number])
        if more:
            names = list(map(str, range(len(folds))))
            arrays = folds[splits.choose(str(files[number]), names, wish, nodes.remarks)]
            wish = None
    origin = str(chosen[0])
    nodes.remarks.append(f"the split is that of {some([path.name for path in chosen])}")
    arrays = splits.one_of_several(origin, arrays, nodes.rows, wish, nodes.remarks)
    masks = {part: array for part, array in arrays.items() if splits.is_mask(array)}
    lists = {part: array for part, array in arrays.items() if part not in masks}
    parts = _rows_of_masks(origin, nodes, masks, spec.masks_follow_ids) if masks else {}
    return parts | (_rows_of_lists(origin, nodes, lists) if spec.masks_follow_ids else lists)


def _rows_of_masks(origin: str, nodes: Nodes, masks: Parts, follows_ids: bool) -> Parts:
    """Entry i is the node whose id is i, if those are the ids; otherwise row i."""
    entries = {
        part: splits.nodes_in(origin, part, mask, nodes.rows) for part, mask in masks.items()
    }
    if follows_ids and ((row_of := nodes.ids.find(numbered(nodes.rows))) >= 0).all():
        return {part: row_of[each] for part, each in entries.items()}
    return entries


def _rows_of_lists(origin: str, nodes: Nodes, lists: Parts) -> Parts:
    """They hold ids, or else, if they are numbers and no id is, the rows' numbers."""
    texts = {part: pa.chunked_array([as_text(pa.array(ids))]) for part, ids in lists.items()}
    found = {part: nodes.ids.find(each) for part, each in texts.items()}
    for part, rows in found.items():
        if (rows < 0).any():
            are_numbers = all(ids.dtype.kind in "iu" for ids in lists.values())
            if are_numbers and all((each < 0).mean() > 0.5 for each in found.values()):
                return lists
            raise UserError(
                f"{origin}: the {part} part names '{texts[part][(rows < 0).argmax()]}', which is "
                f"not an id in {nodes.path}. Correct it, or add the node."
            )
    return found


def _listed_in(path: Path, id_name: str, options: FileOptions) -> np.ndarray:
    if path.suffix == ".npy":
        return read_npy(path)
    expected = {plain(name) for name in (id_name, *ID_NAMES) if not name.isdecimal()}
    table = open_table(path, expected, options.quotes)
    return np.asarray(table.whole()[table.find(id_name, *ID_NAMES) or 0])
