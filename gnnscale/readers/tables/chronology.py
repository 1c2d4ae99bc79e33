"""When each node's row became known, and the split of examples by their times."""

from pathlib import Path
from typing import Any

import numpy as np

from gnnscale.core.schema import Timeline
from gnnscale.core.time import ALWAYS, NEVER, spelled
from gnnscale.errors import Caveat, UserError
from gnnscale.readers import splits
from gnnscale.readers.names import stem_of
from gnnscale.readers.spec import Spec
from gnnscale.readers.tables.dates import DAY
from gnnscale.readers.tables.edges import KeyEdges
from gnnscale.readers.tables.nodes import Nodes
from gnnscale.readers.tables.structure import Structure
from gnnscale.readers.tables.times import is_later, one_time
from gnnscale.readers.tables.timing import Timing
from gnnscale.store.labels import Split

SHARES = 0.7, 0.85  # of the examples, that come before the validation and before the test
LATER = Caveat("left out as later than their rows")


def date_rows(structure: Structure, timing: Timing) -> None:
    """Give every node table its `time`. One with no date takes the latest that it refers to."""
    for kind, nodes in structure.nodes.items():
        if (column := timing.column(kind, nodes.columns)) is not None:
            nodes.time = timing.read(kind, nodes.take(column, "time"))
    keys = [
        (key[0], key[2], each)
        for key, each in structure.edges.items()
        if isinstance(each, KeyEdges)
    ]
    waiting = {kind for kind, _, _ in keys if structure.nodes[kind].time is None}
    while waiting:
        # In a ring of tables, the first must go without what it refers to.
        free = waiting - {kind for kind, other, _ in keys if other in waiting and other != kind}
        kind = min(free or waiting)
        waiting.remove(kind)
        own = [(each, structure.nodes[other]) for its, other, each in keys if its == kind]
        _inherit(structure.nodes[kind], own, timing)
    for kind, nodes in structure.nodes.items():
        _settle(nodes, any(its == kind for its, _, _ in keys), timing)


def _inherit(nodes: Nodes, keys: list[tuple[KeyEdges, Nodes]], timing: Timing) -> None:
    """The key that is usually the latest dates a row. Where that is null, the time is unknown."""
    times = {
        key.name: np.append(other.time, np.nan)[key.rows.clip(min=-1)]
        for key, other in keys
        if other.time is not None
    }
    if not times:
        return
    latest = np.fmax.reduce(list(times.values()))
    usual = max(times, key=lambda name: np.count_nonzero(times[name] == latest))
    usual = timing.spec.dated_by.setdefault(nodes.kind, usual)
    nodes.time = np.where(np.isnan(times[usual]), np.nan, latest)
    nodes.roles["time"].append(f"that of its {usual}")
    origin = next(other for key, other in keys if key.name == usual)
    is_event = any(role.startswith("key to") for role in origin.roles)
    if not is_event and nodes.rows > origin.rows:
        nodes.remarks.append(
            Caveat(
                f"  WARNING: it has no time of its own, so all its rows for a row of {origin.kind} "
                "are seen at once"
            )
        )


def _settle(nodes: Nodes, has_keys: bool, timing: Timing) -> None:
    """With no time, a row that refers to others may be an event to come. Any other just is."""
    if nodes.time is None:
        if nodes.table:
            nodes.remarks.append(Caveat("  it has no time, so every example sees it as it is now"))
        return
    if timing.are_dates and not timing.options.saved:
        for column in [each for each in nodes.columns if is_later(each, nodes.time)]:
            nodes.take(column, LATER)
    if unknown := int(np.isnan(nodes.time).sum()):
        fate = "are seen by no other" if has_keys else "count as always there"
        nodes.remarks.append(Caveat(f"  {unknown:,} rows have no time, and {fate}"))
        nodes.time = np.where(np.isnan(nodes.time), NEVER if has_keys else ALWAYS, nodes.time)


def check_not_before(nodes: Nodes, rows: np.ndarray, time: np.ndarray, origin: object) -> None:
    """An example or an event reads the row of its own node, which must be there by then."""
    if nodes.time is None:
        return
    own = np.append(nodes.time, ALWAYS)[rows.clip(-1, nodes.rows)]
    is_early = (time < own) & (own < NEVER)
    if is_early.any():
        at = is_early.argmax()
        column = nodes.roles["time"][0].removeprefix("that of its ")
        raise UserError(
            f"{origin} names {nodes.ids.texts[rows[at]]} at a time before that of its row in "
            f"{nodes.path}. If '{column}' is not when a row there became known, say "
            f"dataset.ignore=[{stem_of(nodes.path or Path())}.{column}]; or else correct the time."
        )


def hide_untrained(
    nodes: dict[str, Nodes], until: float, spec: Spec, notes: list[str], is_saved: bool
) -> None:
    """The weights for a table that begins after the training period would be noise."""
    for kind, part in nodes.items():
        if part.time is not None and not is_saved and not (part.time <= until).any():
            spec.untrained.append(kind)
        if kind in spec.untrained:
            part.time = np.full(part.rows, NEVER)
            notes.append(Caveat(f"no example sees {kind}, which has no row in the training period"))


def node_times(structure: Structure) -> np.ndarray:
    """Of all the types in turn. A node with no row is there from its first edge."""
    times = {}
    for kind, nodes in structure.nodes.items():
        own = np.full(nodes.rows, ALWAYS) if nodes.time is None else nodes.time
        times[kind] = np.r_[own, np.full(len(nodes.bare), NEVER)]
    for key, edges in structure.edges.items():
        for chunk in () if isinstance(edges, KeyEdges) else edges.chunks(None):
            time = np.full(len(chunk.sources), ALWAYS) if chunk.times is None else chunk.times
            for kind, ends in zip(key[::2], chunk[:2], strict=True):
                nodes = structure.nodes[kind]
                if chunk.times is not None:
                    check_not_before(nodes, ends, time, edges.path)
                is_bare = ends >= nodes.rows
                np.minimum.at(times[kind], ends[is_bare], time[is_bare])
    return np.concatenate(list(times.values()))


def end_periods(structure: Structure, timing: Timing, training: np.ndarray, own: set[str]) -> None:
    """An event that has only a month is known once that is over; likewise a day, given hours.

    `own` are the tables that the examples are made of.
    """
    spec = timing.spec
    keyed = {key[0] for key, each in structure.edges.items() if isinstance(each, KeyEdges)}
    tables: dict[str, Any] = {kind: structure.nodes[kind] for kind in keyed}
    tables |= {"__".join(key): each for key, each in structure.edges.items()}
    for title, table in tables.items() if timing.are_dates else ():
        if table.time is None or title in own:
            continue
        is_known = np.isfinite(table.time)
        sample = table.time[is_known][:: len(is_known) // 2**20 + 1]
        for unit in () if timing.options.saved else "DM" if (training % DAY).any() else "M":
            if len(np.unique(sample)) > 2 and (_first_moments(sample, unit) == sample).all():
                spec.rounded_to[title] = unit
        if title in spec.rounded_to:
            following = _first_moments(np.where(is_known, table.time, 0), spec.rounded_to[title], 1)
            table.time = np.where(is_known, following - 1e-3, table.time)


def _first_moments(time: np.ndarray, unit: str, later: int = 0) -> np.ndarray:
    """Of each time's day or month, or of one so many later."""
    periods = time.astype(np.int64).astype("datetime64[s]").astype(f"datetime64[{unit}]") + later
    return periods.astype("datetime64[s]").astype(np.int64).astype(np.float64)


def timeline_of(structure: Structure, timing: Timing, training: np.ndarray) -> Timeline:
    """`training` are those examples' times."""
    tables = (*structure.nodes.values(), *structure.edges.values())
    arrays = [each.time for each in tables if each.time is not None]
    last = max((each.max(initial=ALWAYS, where=each < NEVER) for each in arrays), default=ALWAYS)
    last = float(max(last, training.max(initial=ALWAYS)))
    if (saved := timing.options.saved) and saved.timeline:
        last = last if last > ALWAYS else saved.timeline.last
        return Timeline(saved.timeline.are_dates, saved.timeline.period, last)
    events = [each.time for each in structure.edges.values() if each.time is not None] or arrays
    firsts = (each.min(initial=NEVER, where=each > ALWAYS) for each in (*events, training))
    return Timeline(bool(timing.are_dates), float(training.max() - min(firsts)) or 1.0, last)


def unless_drawn(
    origin: str, time: np.ndarray | None, is_known: np.ndarray, timing: Timing, notes: list[str]
) -> Split | None:
    """For files that have no split: one by time, or None where it is to be drawn."""
    if time is None or timing.options.split == "random":
        notes.append(splits.drawn(timing.options))
        return None
    return _split_by_time(origin, time, is_known, timing, notes)


def _split_by_time(
    origin: str, time: np.ndarray, is_known: np.ndarray, timing: Timing, notes: list[str]
) -> Split:
    """Examples of one time stay together."""
    options = timing.options
    step = len(time) // 2**20 + 1
    times, counts = np.unique(time[::step][is_known[::step]], return_counts=True)
    if len(times) < 3:
        raise UserError(
            f"{origin}: the examples have {len(times)} distinct times, too few to split by. Give "
            "the table a split column, or say dataset.split=random."
        )
    order = options.dates or timing.spec.dates
    given = {"dataset.val_from": options.val_from, "dataset.test_from": options.test_from}
    val_from, test_from = (
        None if text is None else one_time(text, key, bool(timing.are_dates), order)
        for key, text in given.items()
    )
    before = (counts.cumsum() - counts) / counts.sum()

    def nearest(share: float, first: int, last: int) -> float:
        return times[np.clip(np.abs(before - share).argmin(), first, last)]

    if test_from is None and val_from is not None:
        first = min(int(times.searchsorted(val_from)), len(times) - 2)
        test_from = nearest((1 + before[first]) / 2, first + 1, len(times) - 1)
    if test_from is None:
        test_from = nearest(SHARES[1], 2, len(times) - 1)
    if val_from is None:
        last = min(int(times.searchsorted(test_from)), len(times) - 1)
        val_from = nearest(before[last] * SHARES[0] / SHARES[1], 1, last - 1)
    spans = (ALWAYS, val_from), (val_from, test_from), (test_from, NEVER)
    parts = (np.flatnonzero(is_known & (time >= low) & (time < high)) for low, high in spans)
    split = Split(*(part.astype(np.int32) for part in parts))
    val, test, first_time, last_time = (
        spelled(each, bool(timing.are_dates)) for each in (val_from, test_from, *times[[0, -1]])
    )
    if not all(map(len, split)):
        raise UserError(
            f"{origin}: validating from {val} and testing from {test} leaves a part empty, since "
            f"the examples run from {first_time} to {last_time}. Change dataset.val_from or "
            "dataset.test_from."
        )
    notes.append(f"the split is by time: val from {val}, and test from {test}")
    return split
