"""A run's settings. Nothing here imports torch; `plan.py` checks the groups that name a class."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

from gnnscale.config.components import Component
from gnnscale.core.options import Auto, Count, NotNegative, Options, Positive, Rule, check, whole
from gnnscale.errors import UserError
from gnnscale.runs.upgrade import upgraded_config
from gnnscale.runtime.memory import parse_size

CHOICES = ("dataset", "task", "model", "sampler")

Size = Annotated[str, Rule("a size with a unit, such as 4GiB", lambda v: bool(parse_size(v)))]


def _weight_decay(data: Any, options: Options) -> float:
    """A fixed prior on the weights, 5e-4 at Cora's 140 labels, counts for less as labels grow."""
    return min(5e-4, 0.07 / len(data.train))


def _patience(data: Any, options: Options) -> int:
    return min(50, max(10, 100_000 // len(data.train)))


@dataclass(frozen=True)
class Train:
    epochs: Count
    max_steps: Count | None
    lr: NotNegative
    weight_decay: Annotated[NotNegative, Auto(_weight_decay)]
    patience: Annotated[Annotated[int, whole(0)] | None, Auto(_patience)]
    tensorboard: bool
    schedule: Literal["cosine", "one_cycle"] | None = None
    clip: Positive | None = None
    validation: Literal["auto", "exact", "sampled"] = "exact"


@dataclass(frozen=True)
class Hardware:
    name: Literal["cpu", "cuda"]
    threads: Count | None
    precision: Literal["fp32", "tf32", "bf16"]
    memory: Size | None
    processes: Annotated[int, whole(1, 1024)]
    placement: Literal["auto", "device", "host", "disk"]
    replay: bool | Literal["auto"]

    def __post_init__(self) -> None:
        if not self.on_gpu and (self.replay is True or self.precision == "tf32"):
            setting = "replay=true" if self.replay is True else "precision=tf32"
            raise UserError(f"hardware.{setting} is for a GPU. Add hardware=cuda, or remove it.")

    @property
    def on_gpu(self) -> bool:
        return self.name == "cuda"

    @property
    def budget(self) -> int | None:
        return parse_size(self.memory)


@dataclass(frozen=True)
class Choice:
    """One choice of a group that names a class."""

    name: str
    target: str | None
    options: Options

    @classmethod
    def parse(cls, group: str, node: Any) -> "Choice":
        if not isinstance(node, dict) or "name" not in node:
            raise UserError(
                f"The config needs a section {group}, as gnnscale --cfg job shows it, with a name."
            )
        options = {key: value for key, value in node.items() if key not in ("name", "_target_")}
        return cls(node["name"], node.get("_target_"), options)

    def tree(self) -> dict[str, Any]:
        target = {} if self.target is None else {"_target_": self.target}
        return {"name": self.name, **target, **self.options}


@dataclass(frozen=True)
class Config:
    seed: int
    train: Train
    dataset: Choice
    task: Choice
    model: Choice
    sampler: Choice
    hardware: Hardware
    given: list[str] | None = None  # until a recipe is picked: the keys that it must leave alone

    @property
    def awaits_recipe(self) -> bool:
        return self.model.name == "auto"

    def tree(self) -> dict[str, Any]:
        """As config.yaml holds it."""
        choices = {group: getattr(self, group).tree() for group in CHOICES}
        tree = asdict(self) | choices
        return {key: node for key, node in tree.items() if node is not None}


def parse(tree: dict[str, Any]) -> Config:
    tree = upgraded_config(tree)
    if unknown := tree.keys() - {"seed", "train", "hardware", "given", *CHOICES}:
        raise UserError(f"There is no setting {min(unknown)}. See gnnscale --help.")
    check("seed", tree.get("seed"), Annotated[int, whole(0, 2**63 - 1)])
    check("given", tree.get("given"), list[str] | None)
    return Config(
        given=tree.get("given"),
        seed=tree["seed"],
        train=_section("train", Train, tree),
        hardware=_section("hardware", Hardware, tree),
        **{group: Choice.parse(group, tree.get(group)) for group in CHOICES},
    )


def _section(group: str, kind: type, tree: dict[str, Any]) -> Any:
    if not isinstance(tree.get(group), dict):
        raise UserError(f"The config needs a section {group}, as gnnscale --cfg job shows it.")
    return Component.checked(group, kind, tree[group])()
