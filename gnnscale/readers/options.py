"""How a user's files are to be read."""

from dataclasses import dataclass, field
from typing import Literal

from gnnscale.core.options import Name
from gnnscale.store.source import LabelWish, Source


@dataclass
class FileOptions(Source):
    """docs/your-graph.md says what each field means."""

    path: Name | None = None
    edges: Name | dict[str, Name] | None = None
    nodes: Name | dict[str, Name] | None = None
    directed: bool = False
    label: Name | list[Name] | None = None
    task: LabelWish = "auto"
    split: Name | None = None
    features: str | list[Name] = "auto"
    id: Name | None = None
    source: Name | None = None
    target: Name | None = None
    weight: Name | bool | None = None
    numeric: list[Name] = field(default_factory=list)
    categorical: list[Name] = field(default_factory=list)
    ignore: list[Name] = field(default_factory=list)
    decimal: Literal["point", "comma"] | None = None
