"""How a user's files are to be read. A key that is None is settled by the data, or asked for."""

from dataclasses import dataclass, field
from typing import Literal

from gnnscale.core.options import Name
from gnnscale.store.source import LabelWish, Source, Subject

Paths = Name | list[Name]


@dataclass(kw_only=True)
class ReadOptions(Source):
    """What applies to a graph in any form. docs/your-graph.md says what each field means."""

    directed: bool = False
    label: Name | list[Name] | None = None
    task: LabelWish = "auto"
    minus_one: Literal["class", "unknown"] | None = None
    split: Name | None = None
    weight: Name | bool | None = None
    ignore: list[Name] = field(default_factory=list)
    keep: list[Name] = field(default_factory=list)
    accept_changes: bool = False


@dataclass(kw_only=True)
class FileOptions(ReadOptions):
    path: Name | None = None
    edges: Paths | dict[str, Paths] | None = None
    nodes: Paths | dict[str, Paths] | None = None
    features: str | list[Name] = "auto"
    id: Name | None = None
    source: Name | None = None
    target: Name | None = None
    adjacency: bool | None = None
    bipartite: bool | None = None
    unlisted: Literal["keep", "drop"] | None = None
    numeric: list[Name] = field(default_factory=list)
    categorical: list[Name] = field(default_factory=list)
    lists: Literal["vectors", "sets"] | None = None
    text: Name | None = None
    decimal: Literal["point", "comma"] | None = None
    dates: Literal["day_first", "month_first"] | None = None
    quotes: bool | None = None
    subject: Subject = "nodes"  # the task's, and no key


def listed(setting: object) -> list:
    if setting is None:
        return []
    return setting if isinstance(setting, list) else [setting]
