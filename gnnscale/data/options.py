"""How a user's files are to be read."""

from dataclasses import dataclass, field

from gnnscale.data.source import Source


@dataclass
class FileOptions(Source):
    """docs/your-graph.md says what each field means."""

    path: str | None = None
    edges: str | dict[str, str] | None = None
    nodes: str | dict[str, str] | None = None
    directed: bool = False
    label: str | list[str] | None = None
    task: str = "auto"
    split: str | None = None
    features: str | list[str] = "auto"
    id: str | None = None
    source: str | None = None
    target: str | None = None
    weight: str | bool | None = None
    numeric: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    ignore: list[str] = field(default_factory=list)
    decimal: str | None = None
