"""Which node each id in the edges is: the id column is proposed, then checked against them all."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gnnscale.errors import UserError
from gnnscale.readers.names import plain, position, words
from gnnscale.readers.options import FileOptions, listed
from gnnscale.readers.tables.columns import Column, is_missing, joined
from gnnscale.readers.tables.edges import Edges
from gnnscale.readers.tables.ids import ABSENT, AMBIGUOUS, Ids, as_whole, loosely, numbered
from gnnscale.readers.tables.nodes import ID_NAMES, SCREENED, Nodes
from gnnscale.store.ids import IdIndex

ROW_NUMBERS = ("rows_from_0", "rows_from_1")
# How much a column's name and place suggest that it is the id.
UNLIKELY, FRAME_INDEX, FIRST, KEY_NAME, ID_NAME = range(5)
NULL = -3  # an end that stands for no node
DROPPED = -4
PLAIN_LIKENESS = 8  # standard errors


@dataclass
class Named:
    """The distinct spellings at the edges' ends that are of one node type."""

    texts: pa.ChunkedArray
    ends: list[tuple[Edges, int]]

    def __post_init__(self) -> None:
        self.ids = Ids(self.texts)
        self.is_used = np.zeros((len(self.ends), len(self.texts)), bool)  # at each end
        for used, (edges, end) in zip(self.is_used, self.ends, strict=True):
            for part in edges.parts():
                used[part[end]] = True
        self.is_real = self.is_used.any(0) & ~is_missing(self.texts)


@dataclass
class Reading:
    """One way to give the rows ids."""

    name: str
    ids: Ids
    rows: np.ndarray  # of each spelling
    strangers: int
    rank: int
    column: Column | None = None


def number_rows(nodes: Nodes, named: Named, options: FileOptions, saved: str | None) -> np.ndarray:
    """Give the table's rows their ids, and return each spelling's row."""
    wish = options.id if nodes.kind == "node" or nodes.find(options.id) is not None else None
    if isinstance(options.id, dict):
        wish = options.id.get(nodes.kind)
    if wish is None and saved and (saved in ROW_NUMBERS or nodes.find(saved) is not None):
        wish = saved
    if wish in ROW_NUMBERS:
        reading = _by_number(nodes, named, ROW_NUMBERS.index(wish))
    elif wish is not None:
        reading = _by_column(nodes, named, nodes.require(wish, "dataset.id"))
    else:
        reading = _propose(nodes, named, options)
    if reading.column is None:
        nodes.ids = reading.ids
        nodes.roles["id"].append(reading.name)
        return reading.rows
    rows = nodes.rows
    nodes.number_by(reading.column, reading.ids)
    return reading.rows if nodes.rows == rows else nodes.ids.find(named.texts)


def _reading(name: str, ids: Ids, named: Named, rank: int, column: Column | None) -> Reading:
    rows = ids.find(named.texts)
    return Reading(name, ids, rows, int((named.is_real & (rows == ABSENT)).sum()), rank, column)


def _by_number(nodes: Nodes, named: Named, first: int) -> Reading:
    return _reading(ROW_NUMBERS[first], Ids(numbered(nodes.rows, first)), named, UNLIKELY, None)


def _by_column(nodes: Nodes, named: Named, column: Column) -> Reading:
    return _reading(column.name, Ids(column.texts), named, rank_as_id(nodes, column), column)


def rank_as_id(nodes: Nodes, column: Column) -> int:
    if position([column.name], *ID_NAMES, f"{nodes.kind}_id", nodes.kind) is not None:
        return ID_NAME
    if plain(column.name) in ("column_1", "unnamed:_0", "index"):
        return FRAME_INDEX
    if words(column.name)[-1] in ("id", "key", "uuid", "name"):
        return KEY_NAME
    firsts = [each for each in nodes.columns[:2] if plain(each.name) != "column_1"]
    return FIRST if column is firsts[0] else UNLIKELY


def _propose(nodes: Nodes, named: Named, options: FileOptions) -> Reading:
    real = int(named.is_real.sum())
    spoken_for = [nodes.find(name) for name in listed(options.label)]
    columns = [column for column in nodes.columns if rank_as_id(nodes, column) == ID_NAME]
    columns += [each for each in nodes.distinct_columns() if each not in (*columns, *spoken_for)]
    columns.sort(key=lambda column: -rank_as_id(nodes, column))
    readings: list[Reading] = []
    for column in columns:
        if not readings or (named.ids.find(column.sample(SCREENED).texts) != ABSENT).any():
            readings.append(_by_column(nodes, named, column))
            if readings[0].rank == ID_NAME and not readings[0].strangers:
                return readings[0]
    fitting = [each for each in readings if 2 * (real - each.strangers) >= min(real, nodes.rows)]
    by_number = [_by_number(nodes, named, first) for first in (0, 1)]
    if not real:
        return readings[0] if readings and readings[0].rank else by_number[0]
    # Against a column that fits, the rows' numbers must fit perfectly.
    most_strangers = 0 if fitting else real // 2
    fitting += [each for each in by_number if each.strangers <= most_strangers]
    if not fitting:
        return readings[0] if readings else by_number[0]  # for `check_strangers` to ask about
    fewest = min(each.strangers for each in fitting)
    rivals: list[Reading] = []
    for each in fitting:
        is_close = each.strangers <= fewest + (real // 50 if each.rank >= FIRST else 0)
        if is_close and not any(np.array_equal(each.rows, rival.rows) for rival in rivals):
            rivals.append(each)
    first, *others = rivals
    is_plain = first.strangers == fewest and all(
        first.rank > max(FRAME_INDEX, each.rank) for each in others
    )
    return first if not others or is_plain else _confirmed(nodes, named, rivals)


def _confirmed(nodes: Nodes, named: Named, rivals: list[Reading]) -> Reading:
    """The one under which linked nodes are plainly alike, as they are not under a wrong one."""
    within = [edges for edges, end in named.ends if end == 0 and (edges, 1) in named.ends]
    taken = [rival.column for rival in rivals]
    columns = [column for column in nodes.columns if column not in taken]
    if within:
        found = [likeness(within[0], rival.rows, columns) for rival in rivals]
        second, best = sorted(found)[-2:]
        if best > max(PLAIN_LIKENESS, 3 * second):
            return rivals[found.index(best)]
    keys = " or ".join(f"dataset.id={rival.name}" for rival in rivals)
    raise UserError(
        f"{nodes.path}: the edges' ids fit the rows in more than one way. Say which: {keys}."
    )


def likeness(edges: Edges, rows: np.ndarray, columns: list[Column]) -> float:
    """The largest correlation of a column across edges, in standard errors."""
    sources, targets = (rows[end[:: len(end) // 100_000 + 1]] for end in edges.ends)
    is_link = (sources >= 0) & (targets >= 0) & (sources != targets)
    sources, targets = sources[is_link], targets[is_link]
    count = min(len(np.unique(sources)), len(np.unique(targets)))
    if count < 3 or not columns:
        return 0
    ranks = (
        np.asarray(pc.rank(joined(column.texts), tiebreaker="dense"), np.float64)
        for column in dict.fromkeys([*columns[:10], *columns[-10:]])
    )
    with np.errstate(all="ignore"):
        found = [np.corrcoef(column[sources], column[targets])[0, 1] for column in ranks]
    return float(np.abs(np.nan_to_num(found)).max() * count**0.5)


def check_strangers(
    nodes: Nodes, named: Named, rows: np.ndarray, options: FileOptions, may_add: bool
) -> None:
    """Edges may name nodes that have no row, unless that shows the tables not to match."""
    is_unsure = named.is_real & (rows == AMBIGUOUS)
    if is_unsure.any():
        raise UserError(
            f"{said(named, is_unsure)}, which may be either of two ids in {nodes.path}. Write it "
            "as it is there."
        )
    is_stranger = named.is_real & (rows == ABSENT)
    if not nodes.rows or not is_stranger.any() or options.unlisted == "drop":
        return
    if not may_add:
        raise UserError(
            f"{said(named, is_stranger)}, which is not among the {nodes.rows:,} nodes that have a "
            "row of features. Correct the edge, add the node, or say dataset.unlisted=drop."
        )
    for used in named.is_used & named.is_real:
        met = (used & (rows >= 0)).sum()
        is_one_sided = len(named.ends) > 1 and not met and used.sum() > 10 and not options.saved
        all_met = (named.is_real & (rows >= 0)).sum()
        is_mismatch = 2 * all_met < min(nodes.rows, named.is_real.sum())
        if (is_mismatch or is_one_sided) and used.any() and not options.unlisted:
            raise UserError(
                f"{said(named, is_stranger)}, and like most of the ids in its column, that is not "
                f"an id in {nodes.path} ({nodes.roles['id'][0]}). Name the right column with "
                "dataset.id, or write the ids alike in both. If those nodes have no rows, say "
                "dataset.unlisted=keep or dataset.unlisted=drop."
            )


def said(named: Named, is_meant: np.ndarray) -> str:
    """The first edge with one of these spellings."""
    for (edges, end), used in zip(named.ends, named.is_used, strict=True):
        if (used & is_meant).any():
            row = int(is_meant[edges.ends[end]].argmax())
            return f"{edges.path}: data row {row + 1} names '{named.texts[edges.ends[end][row]]}'"
    raise AssertionError("no edge has them")


def add_bare_nodes(
    nodes: Nodes, named: Named, rows: np.ndarray, options: FileOptions
) -> np.ndarray:
    """Each spelling's node, once those with no row are nodes too; or NULL, or DROPPED."""
    node_of = np.where(rows >= 0, rows, np.where(named.is_real, DROPPED, NULL)).astype(np.int32)
    is_bare = node_of == DROPPED
    if not is_bare.any() or (options.unlisted == "drop" and nodes.rows):
        return node_of
    texts = as_whole(named.texts.filter(is_bare))
    index = IdIndex()
    numbers = index.add(loosely(texts) if _is_respelled(nodes, named, rows) else texts)
    nodes.bare = texts.take(np.unique(numbers, return_index=True)[1])
    node_of[is_bare] = nodes.rows + numbers
    return node_of


def _is_respelled(nodes: Nodes, named: Named, rows: np.ndarray) -> bool:
    """Whether the files spell one id in several ways, so that `007` is not a node beside `7`."""
    if nodes.rows:
        return len(np.unique(rows[rows >= 0])) < (rows >= 0).sum()
    if len(named.ends) < 2:
        return False
    one, other = (named.texts.filter(used) for used in named.is_used[:2])
    alike = (named.is_used[0] & named.is_used[1]).sum()
    return 2 * alike < min(len(one), len(other)) and 2 * alike < (Ids(one).find(other) >= 0).sum()
