"""How a user's files are to be read. A key that is None is settled by the data, or asked for."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal

from gnnscale.core.options import Name, whole
from gnnscale.errors import UserError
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
    edge_features: bool | list[Name] | None = None
    folds: Annotated[int, whole(2, 1000)] | None = None
    fold: int = 0  # no key: with `folds`, it is what `split` says
    subject: Subject = "nodes"  # the task's, and no key
    relation: Name | None = None  # likewise

    def __post_init__(self) -> None:
        if self.folds and self.split != "random":
            if self.split is not None and str(self.split) not in map(str, range(self.folds)):
                raise UserError(
                    f"With dataset.folds={self.folds}, dataset.split is a fold's number, from 0 "
                    f"to {self.folds - 1}, and not {self.split}."
                )
            self.fold = int(self.split or 0)
            self.split = "random"

    def label_names(self, usual: Sequence[str]) -> Sequence[Name]:
        """A table that has a column of one of these names is the labelled one."""
        return listed(self.label)[:1] or usual


@dataclass(kw_only=True)
class FileOptions(ReadOptions):
    path: Name | None = None
    edges: Paths | dict[str, Paths] | None = None
    nodes: Paths | dict[str, Paths] | None = None
    features: str | list[Name] = "auto"
    id: Name | dict[str, Name] | None = None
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
    examples: Name | None = None
    members: Name | None = None
    graph_id: Name | None = None
    keys: Literal["auto"] | dict[str, Name | None] | None = None
    time: Name | list[Name] | bool | None = None
    val_from: Name | float | None = None
    test_from: Name | float | None = None
    past_labels: bool | None = None


def listed(setting: object) -> list:
    if setting is None:
        return []
    return setting if isinstance(setting, list) else [setting]
