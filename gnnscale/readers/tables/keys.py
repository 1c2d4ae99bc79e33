"""A database's keys: proposed from the names of columns, and checked against their values."""

from functools import cached_property

import numpy as np

from gnnscale.errors import UserError
from gnnscale.readers.names import position, some, words
from gnnscale.readers.options import FileOptions
from gnnscale.readers.tables.columns import Column, is_missing, matches
from gnnscale.readers.tables.encoders import MOST_CATEGORIES
from gnnscale.readers.tables.ids import Ids
from gnnscale.readers.tables.kinds import KEY_WORDS
from gnnscale.readers.tables.nodes import Nodes
from gnnscale.readers.tables.times import holds_times, may_hold_times
from gnnscale.readers.tables.timing import names_of

LEAST_FOUND = 0.9  # of a key's cells, among the rows of the table that it refers to


def _spellings(table: str) -> set[str]:
    """`order_items` is also `orderitem`."""
    name = "".join(words(table))
    return {name, name.removesuffix("s"), name.removesuffix("es"), name.replace("ies", "y")}


def _stem(column: str) -> list[str] | None:
    """The words before `id`, if it ends in such a word. `userid` is one too."""
    *rest, last = words(column)
    if last in (*KEY_WORDS, "code", "no", "number"):
        return rest
    return [*rest, last[:-2]] if last.endswith("id") and len(last) > 4 else None


def names_table(column: str, table: str, key: str) -> bool:
    """As `customer_id` and `old_customer_id` do for `customers`, or for a table with that key."""
    stem = _stem(column)
    if any("".join((stem or [])[first:]) in _spellings(table) for first in range(len(stem or []))):
        return True
    own = words(key)
    is_telling = "".join(own) not in (*KEY_WORDS, "code", "name") and not key.isdecimal()
    return is_telling and (words(column)[-len(own) :] == own or position([column], key) == 0)


class Keyed:
    """A table, and the column that its rows are known by, if any."""

    def __init__(self, nodes: Nodes, options: FileOptions) -> None:
        self.nodes = nodes
        self.name = nodes.kind
        named = [
            column
            for column in nodes.columns
            if (stem := _stem(column.name)) is not None
            and ("".join(stem) in _spellings(self.name) or (not stem and _is_distinct(column)))
        ]
        named.sort(key=lambda column: words(column.name)[-1] not in KEY_WORDS)
        firsts = [each for each in nodes.columns[:2] if words(each.name) != ["column", "1"]][:1]
        firsts = [each for each in firsts if _stem(each.name) is not None or not _are_numbers(each)]
        is_time = {each: holds_times(each) or may_hold_times(each) for each in firsts}
        firsts = [
            each for each in firsts if not (is_time[each] or each.is_among(names_of(options)))
        ]
        wish = options.id.get(self.name) if isinstance(options.id, dict) else None
        self.is_named = bool(named) or wish is not None
        self.key = next(
            iter([*filter(_is_distinct, named), *named, *filter(_is_distinct, firsts)]), None
        )
        if wish is not None:
            self.key = nodes.require(wish, "dataset.id")

    @cached_property
    def ids(self) -> Ids:
        assert self.key is not None
        return Ids(self.key.texts)

    def share_of(self, column: Column) -> float:
        sample = column.sample()
        return float((self.ids.find(sample.texts) >= 0).mean()) if len(sample) else 1.0


def _is_distinct(column: Column) -> bool:
    is_flat = not hasattr(column.cells.type, "value_type")
    return (
        is_flat and len(column.cells.unique()) == len(column) and not is_missing(column.cells).any()
    )


def _are_numbers(column: Column) -> bool:
    return bool(matches(column.sample(1000).texts, r"^-?[\d.]+$").all())


def propose_keys(tables: dict[str, Keyed], options: FileOptions) -> dict[str, dict[str, str]]:
    """For each table, the table that each of its keys refers to."""
    given = _given_keys(tables, options)
    keys: dict[str, dict[str, str]] = {name: {} for name in tables}
    for name, table in tables.items():
        for column in table.nodes.columns:
            if column.is_among([*options.ignore, *options.categorical]):
                continue
            other = given[column] if column in given else _referred(table, column, tables)
            if other is not None:
                keys[name][column.name] = other.name
    return keys


def _given_keys(tables: dict[str, Keyed], options: FileOptions) -> dict[Column, Keyed | None]:
    def table_named(name: object, key: str = "dataset.keys") -> Keyed:
        if (at := position(list(tables), name)) is None:
            raise UserError(
                f"{key} names the table '{name}', but the tables are: {some(list(tables), 30)}."
            )
        return list(tables.values())[at]

    for name in options.id if isinstance(options.id, dict) else ():
        table_named(name, "dataset.id")
    given = {}
    for name, target in options.keys.items() if isinstance(options.keys, dict) else ():
        table, _, column_name = str(name).partition(".")
        column = table_named(table).nodes.require(column_name, "dataset.keys, as TABLE.COLUMN")
        other = given[column] = None if target is None else table_named(target)
        if other and other.key is None:
            raise UserError(
                f"{other.nodes.path}: which column do other tables refer to? Name it, as in "
                f"dataset.id={{{other.name}:COLUMN}}."
            )
        if other and not other.share_of(column):
            raise column.sample().error(
                0, f"and like all its cells, that is no key of {other.name}. Correct dataset.keys."
            )
    return given


def _referred(table: Keyed, column: Column, tables: dict[str, Keyed]) -> Keyed | None:
    keyed = [(each, each.key) for each in tables.values() if each.key is not None]
    named = [each for each, key in keyed if names_table(column.name, each.name, key.name)]
    named.sort(key=lambda each: (not each.is_named, each is not table, -each.nodes.rows))
    if column is table.key:  # it may also be that of another table, whose rows these extend
        owner = max(named, key=lambda each: (each.is_named, each.nodes.rows), default=table)
        is_extension = owner is not table and owner.share_of(column) >= LEAST_FOUND
        return owner if is_extension and _agree(table, column, owner) else None
    if named:
        other = next((each for each in named if each.share_of(column) >= LEAST_FOUND), None)
        is_own_number = named == [table] and not table.share_of(column)  # as `order_number` is
        if other is None and _stem(column.name) is not None and not is_own_number:
            share = named[0].share_of(column)
            raise _question(
                table, column, named[:1], f"only {share:.0%} of its cells are keys there"
            )
        return other
    is_key = words(column.name)[-1] in KEY_WORDS
    is_hinted = any("".join(words(column.name)) in _spellings(name) for name in tables)
    if not (is_key or is_hinted) or not len(column.sample(1)):
        return None
    if not _are_numbers(column):
        fitting = [each for each, _ in keyed if each.share_of(column) >= LEAST_FOUND]
        if len(fitting) > 1:
            raise _question(table, column, fitting, "its cells are keys of each")
        return next(iter(fitting), None)
    # Small numbers are among the keys of any table that counts its rows.
    count = len(column.sample().cells.unique())
    fitting = [
        each
        for each, _ in keyed
        if (count > MOST_CATEGORIES or 2 * count > each.nodes.rows) and each.share_of(column) == 1
    ]
    if fitting and is_key:
        raise _question(table, column, fitting, "its cells fit, but its name does not say")
    return None


def _agree(table: Keyed, key: Column, other: Keyed) -> bool:
    """Two tables that each count their own rows have different keys in rows of one number."""
    rows = other.ids.find(key.texts)
    for column in table.nodes.columns:
        twin = other.nodes.find(column.name)
        if column is not key and twin is not None and _stem(column.name):
            theirs = np.asarray(twin.texts.take(rows[rows >= 0]))
            if (np.asarray(column.texts.filter(rows >= 0)) == theirs).mean() < LEAST_FOUND:
                return False
    return True


def _question(table: Keyed, column: Column, others: list[Keyed], why: str) -> UserError:
    name = f"{table.name}.{column.name}"
    return UserError(
        f"{table.nodes.path}: does '{column.name}' refer to "
        f"{' or '.join(each.name for each in others)}? {why.capitalize()}. Say "
        f"dataset.keys={{{name}:{others[0].name}}}, or dataset.keys={{{name}:null}}."
    )
