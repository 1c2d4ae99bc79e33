"""What recipes go by, what they are made of, and what they cost."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from gnnscale.config.settings import Config
from gnnscale.core.schema import LabelKind

Features = Literal["structure", "words", "table", "vectors"]
Settings = dict[str, Any]

SECONDS = 35  # that a full-batch recipe may take on two cores
LIMITS = "epochs", "max_steps", "patience"  # each of which would cut a schedule short


@dataclass(frozen=True)
class Survey:
    nodes: int
    edges: int
    labels: int  # for training
    label_kind: LabelKind
    features: Features
    width: int
    entries: int  # of the feature matrix, as it is stored
    homophily: float | None  # 0 by chance, at most 1, and None where too few edges tell
    is_typed: bool
    is_inductive: bool
    spare_bytes: int
    task: str = "node"
    is_bipartite: bool = False
    edge_width: int = 0
    members: int = 0  # of the training graphs or subgraphs, in all
    is_collection: bool = False
    is_timed: bool = False

    @property
    def degree(self) -> float:
        return self.edges / self.nodes


class Network(NamedTuple):
    title: str
    keys: Settings  # "model", its keys, and the optimiser's
    steps: int  # that it wants in full batch


class Recipe(NamedTuple):
    settings: Settings
    reason: str


def model_keys(name: str, lr: float = 0.01, **keys: Any) -> Settings:
    return {"model": name, "train.lr": lr, **{f"model.{key}": value for key, value in keys.items()}}


def one_cycle(epochs: int) -> Settings:
    return {"train.epochs": epochs, "train.schedule": "one_cycle", "train.patience": None}


def depth_of(sampler: Mapping[str, Any]) -> int | None:
    """The layers that its fanouts are listed for. ShaDow's say how far its subgraphs reach."""
    lists = [sampler.get("fanouts"), *(sampler.get("relation_fanouts") or {}).values()]
    depths = [len(fanouts) for fanouts in lists if isinstance(fanouts, list)]
    return depths[0] if depths and sampler["name"] != "shadow" else None


def is_free(config: Config) -> bool:
    """Whether the user has left both the sampler and the length of training to the recipe."""
    given = config.given or ()
    limits = (getattr(config.train, key) for key in LIMITS if f"train.{key}" in given)
    return not any(limits) and not any(key.startswith("sampler") for key in given)


def fits_whole(survey: Survey, keys: Settings) -> bool:
    """Whether a step on the whole graph takes under half the memory."""
    rows = survey.nodes * keys["model.hidden"] * (keys["model.layers"] + 3)
    return 16 * (rows + survey.edges) + 8 * survey.entries <= survey.spare_bytes / 2


def epoch_seconds(survey: Survey, settings: Settings) -> float:
    """Roughly, on two cores. It goes by counts, so that a recipe is the same on any machine."""
    hidden = settings.get("model.hidden", 128)
    layers = settings.get("model.layers", 2)
    model = settings.get("model")
    row_cost = 1.5 + (0 if model == "lightgcn" else hidden / 50)
    row_cost *= 1.6 if model == "gin" else 1
    edge_cost = 0.4 if model in ("gat", "hgt", "han") else 0.13

    def layer(rows: float, edges: float) -> float:
        return 1e-9 * hidden * (rows * row_cost + edges * edge_cost) + 8e-4

    is_sparse = survey.entries < survey.nodes * survey.width
    inputs = (1.2e-10 if is_sparse else 3e-11) * hidden * survey.entries
    if model == "lightgcn" and not settings.get("model.projection"):
        inputs = 0
    whole = inputs + layers * layer(survey.nodes, survey.edges)
    sampler = settings.get("sampler")
    if sampler == "cluster":
        return 1.5 * whole
    usual = survey.labels if sampler == "full" else 1024
    batch = min(survey.labels, settings.get("sampler.batch_size") or usual)
    steps = math.ceil(survey.labels / batch)
    pairs = 0 if survey.task == "node" else 5e-6 * batch + 2e-3
    if survey.is_collection:
        return 1.15 * whole * survey.members / survey.nodes + steps * (1e-3 + layers * 8e-4)
    if sampler == "full":
        return (whole + pairs) * steps * (settings.get("sampler.repeats") or 1) + 0.4 * whole
    fanout = settings.get("sampler.fanouts", 10)
    fanout = min(fanout if isinstance(fanout, int) and fanout > 0 else 10, survey.degree)
    seeds = batch * (1 if survey.task == "node" else survey.members / survey.labels or 3)
    rows = [min(survey.nodes, seeds * (1 + fanout) ** hop) for hop in range(layers)]
    # LightGCN projects even the outermost neighbours, where other layers first aggregate them.
    projected = min(survey.nodes, rows[-1] * (1 + fanout * (model == "lightgcn")))
    step = inputs * projected / survey.nodes + sum(layer(each, 2 * each * fanout) for each in rows)
    return 1.1 * (step + pairs) * survey.labels / batch
