"""A run's outcome. docs/runs.md says what each field means."""

from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal, TypeVar

FORMAT = 1

Status = Literal["finished", "failed", "out_of_memory", "interrupted", "unfinished", "unreadable"]
Record = TypeVar("Record")


@dataclass
class GraphSize:
    nodes: int | None = None
    edges: int | None = None
    features: int | None = None
    classes: int | None = None
    train: int | None = None
    val: int | None = None
    test: int | None = None
    checksum: str | None = None


@dataclass
class Seconds:
    total: float | None = None
    prepare: float | None = None
    precompute: float | None = None
    train: float | None = None
    evaluate: float | None = None
    to_best: float | None = None
    step: float | None = None


@dataclass
class PeakMemory:
    host: float | None = None
    mapped: float | None = None
    device: float | None = None
    working: float | None = None
    budgeted: float | None = None
    phases: dict[str, dict[str, float]] = field(default_factory=dict)
    ranks: list[dict[str, Any]] = field(default_factory=list)


@dataclass
class Result:
    """Filled in as a run goes, so that one that fails records what it got to."""

    status: Status = "unfinished"
    error: str | None = None
    metric: str | None = None
    val: float | None = None
    test: float | None = None
    best_epoch: int | None = None
    epochs: int | None = None
    steps: int | None = None
    test_scores: dict[str, float | None] = field(default_factory=dict)
    test_by_class: dict[str, dict[str, float | None]] = field(default_factory=dict)
    baselines: dict[str, float | None] = field(default_factory=dict)  # test scores in `metric`
    graph: GraphSize = field(default_factory=GraphSize)
    seconds: Seconds = field(default_factory=Seconds)
    peak_memory_mib: PeakMemory = field(default_factory=PeakMemory)
    task: dict[str, Any] = field(default_factory=dict)
    model: dict[str, Any] = field(default_factory=dict)
    sampler: dict[str, Any] = field(default_factory=dict)
    train: dict[str, Any] = field(default_factory=dict)
    environment: dict[str, Any] = field(default_factory=dict)
    recipe: dict[str, Any] | None = None  # why a model was picked, and the traits that it went by
    auto: str | None = None  # why sampler=auto chose as it did
    findings: dict[str, Any] = field(default_factory=dict)  # a model's own keys

    def to_json(self) -> dict[str, Any]:
        content = asdict(self)
        for key in ("recipe", "auto"):
            if content[key] is None:
                del content[key]
        findings = content.pop("findings")
        return {"format": FORMAT, **content, **findings}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Result":
        result = _record(cls, content)
        result.graph = _record(GraphSize, content["graph"])
        result.seconds = _record(Seconds, content["seconds"])
        result.peak_memory_mib = _record(PeakMemory, content["peak_memory_mib"])
        own = {"format", *(each.name for each in fields(cls))}
        result.findings = {key: value for key, value in content.items() if key not in own}
        return result


def _record(kind: type[Record], content: dict[str, Any]) -> Record:
    names = {each.name for each in fields(kind)}  # type: ignore[arg-type]
    return kind(**{key: value for key, value in content.items() if key in names})
