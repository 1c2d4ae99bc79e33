"""With no model named, a recipe is picked by the graph's traits. Nothing here imports torch.

The networks follow Luo, Shi and Wu (2024). Their settings were chosen on validation scores.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from gnnscale.config.settings import Config
from gnnscale.core.schema import LabelKind

Features = Literal["structure", "words", "table", "vectors"]
Settings = dict[str, Any]

FEW_LABELS = 2_500
ALIKE = 0.3  # the homophily from which neighbours count as alike
SECONDS = 35  # that a full-batch recipe may take on two cores
FEWEST_STEPS = 100  # of full-batch training
REPEATS = 5  # full-batch steps between validations
LIMITS = "epochs", "max_steps", "patience"  # each of which would cut a schedule short
SAMPLED_STEPS = 600
DEEP_BYTES = 2**31  # that a third sampled hop wants to spare
MOST_DEEP_ENTRIES = 2**28  # more features may be on a disk, and a third hop reads ten times as many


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


def pick(survey: Survey, config: Config) -> Recipe:
    """It fits a sampler that is named, and a limit on the training that is given."""
    given = set(config.given or ())
    network, why = _network_for(survey)
    keys = dict(network.keys)
    is_free = not any(key.startswith("sampler") for key in given)
    limits = [getattr(config.train, key) for key in LIMITS if f"train.{key}" in given]
    if "model.aggregator" in given:
        keys["model"] = "sage"
    if is_free and not any(limits) and (training := _full_batch(survey, network)):
        return Recipe(keys | training, f"{why}, so {network.title}, in full batch")

    is_roomy = survey.spare_bytes > DEEP_BYTES and survey.entries <= MOST_DEEP_ENTRIES
    if not is_roomy:
        plain = {"model": "sage", "model.layers": depth_of(config.sampler.tree()) or 2}
        return Recipe(plain, "the graph is large for the memory, so a plain GraphSAGE")
    if not _full_batch(survey, network):
        network, why = _sampled(survey), "the graph is large"
        keys = dict(network.keys)
    # Every sampler can train this one, so that a sweep over them compares one model.
    keys.pop("model.per_relation", None)
    keys["model.layers"] = depth_of(config.sampler.tree()) or min(keys["model.layers"], 3)
    keys["train.lr"] = 0.01
    if is_free and not any(limits):
        epochs = math.ceil(SAMPLED_STEPS / math.ceil(survey.labels / 1024))
        keys |= _one_cycle(min(max(epochs, 3), 100))
    how = "by neighbour sampling" if is_free else "as any sampler can train it"
    return Recipe(keys, f"{why}, so {network.title}, {how}")


def _network_for(survey: Survey) -> tuple[Network, str]:
    is_alike = survey.homophily is None or survey.homophily >= ALIKE
    if survey.is_typed:
        return _typed(survey), "the graph is typed"
    if survey.features == "structure":
        return _shallow(survey), "the features come from the graph"
    if survey.features == "table":
        return _deep(survey), "the features are a table's columns"
    if not is_alike:
        return _plain(survey), f"neighbours' labels are unlike (homophily {survey.homophily:.2f})"
    if survey.features == "vectors":
        return _smooth(survey), "neighbours are alike, and the features dense"
    if survey.labels <= FEW_LABELS:
        return _regularised(survey), "labels are few for so many features"
    return _wide(survey), "neighbours are alike, and labels many"


def _model(name: str, lr: float = 0.01, **keys: Any) -> Settings:
    return {"model": name, "train.lr": lr, **{f"model.{key}": value for key, value in keys.items()}}


_BLOCK = {"projection": True, "learned_residual": True, "classifier": True}


def _regularised(survey: Survey) -> Network:
    keys = _model("gcn", 0.02, layers=2, hidden=256, dropout=0.7, input_dropout=0.7)
    return Network("a GCN with heavy dropout", keys, 200)


def _wide(survey: Survey) -> Network:
    keys = _model(
        "gcn", layers=3, hidden=128, dropout=0.5, input_dropout=0.4, norm="layer", **_BLOCK
    )
    title = "a GCN with a projection, norms and residuals"
    return Network(title, keys | {"model.residual": True}, 300)


def _deep(survey: Survey) -> Network:
    """Twice as many layers as the hops that reach the whole graph, unless labels are few."""
    hops = math.log(survey.nodes) / math.log(max(survey.degree, 3))
    is_few = survey.labels <= FEW_LABELS
    layers = 2 if is_few else min(max(round(2 * hops), 2), 10)
    dropout = 0.5 if is_few else 0.25
    keys = _model("gcn", 0.02, layers=layers, hidden=64, dropout=dropout, norm="batch", **_BLOCK)
    title = "a narrow GCN with norms and learned residuals, on their quantiles"
    return Network(title, keys | _quantiles(survey), 150 if is_few else 60 * layers)


def _smooth(survey: Survey) -> Network:
    keys = _model("gcn", layers=3, hidden=128, dropout=0.5, learned_residual=True)
    return Network("a GCN of three layers with learned residuals", keys, 100)


def _plain(survey: Survey) -> Network:
    keys = _model("sage", layers=2, hidden=128, dropout=0.5)
    return Network("GraphSAGE, which keeps a node apart from them", keys, 200)


def _shallow(survey: Survey) -> Network:
    keys = _model("sage", layers=2, hidden=256, dropout=0.5, input_dropout=0.4)
    return Network("a wide GraphSAGE", keys, 300)


def _typed(survey: Survey) -> Network:
    dropout = 0.7 if survey.labels <= FEW_LABELS else 0.4
    keys = _model("sage", layers=2, hidden=128, dropout=dropout, per_relation=True)
    return Network("GraphSAGE", keys, 100)


def _sampled(survey: Survey) -> Network:
    layers = 2 if survey.is_typed else 3  # there, each relation has a fanout
    keys = _model("sage", layers=layers, hidden=128, dropout=0.3, norm="layer")
    return Network("GraphSAGE with norms", keys | _quantiles(survey), FEWEST_STEPS)


def _quantiles(survey: Survey) -> Settings:
    if survey.features != "table":
        return {}
    # An inductive run trains on other degrees than it is tested on.
    return {"model.quantiles": True, "model.degree": not survey.is_inductive}


def _full_batch(survey: Survey, network: Network, seconds: float = SECONDS) -> Settings | None:
    """None if that would not fit the memory, or the time."""
    keys: Settings = network.keys | {"sampler": "full", "sampler.repeats": REPEATS}
    epochs = min(network.steps // REPEATS, int(seconds / epoch_seconds(survey, keys)))
    rows = survey.nodes * keys["model.hidden"] * (keys["model.layers"] + 3)
    working = 16 * (rows + survey.edges) + 8 * survey.entries
    if epochs * REPEATS < min(network.steps, FEWEST_STEPS) or working > survey.spare_bytes / 2:
        return None
    return {"sampler": "full", "sampler.repeats": REPEATS, **_one_cycle(epochs)}


def _one_cycle(epochs: int) -> Settings:
    return {"train.epochs": epochs, "train.schedule": "one_cycle", "train.patience": None}


def depth_of(sampler: Mapping[str, Any]) -> int | None:
    """The layers that its fanouts are listed for. ShaDow's say how far its subgraphs reach."""
    lists = [sampler.get("fanouts"), *(sampler.get("relation_fanouts") or {}).values()]
    depths = [len(fanouts) for fanouts in lists if isinstance(fanouts, list)]
    return depths[0] if depths and sampler["name"] != "shadow" else None


def epoch_seconds(survey: Survey, settings: Settings) -> float:
    """Roughly, on two cores. It goes by counts, so that a recipe is the same on any machine."""
    hidden = settings.get("model.hidden", 128)
    layers = settings.get("model.layers", 2)
    is_attention = settings.get("model") in ("gat", "hgt", "han")

    def layer(rows: float, edges: float) -> float:
        floats = hidden * (rows * (hidden / 50 + 1.5) + edges * (0.4 if is_attention else 0.13))
        return 1e-9 * floats + 8e-4

    inputs = (
        3e-11 * hidden * survey.entries * (4 if survey.entries < survey.nodes * survey.width else 1)
    )
    whole = inputs + layers * layer(survey.nodes, survey.edges)
    if settings.get("sampler") == "full":
        return whole * (settings.get("sampler.repeats", 1) + 0.4)
    if settings.get("sampler") == "cluster":
        return 1.5 * whole
    fanout = settings.get("sampler.fanouts", 10)
    fanout = min(fanout if isinstance(fanout, int) and fanout > 0 else 10, survey.degree)
    seeds = min(survey.labels, 1024)
    rows = [min(survey.nodes, seeds * (1 + fanout) ** hop) for hop in range(layers)]
    step = inputs * rows[-1] / survey.nodes + sum(
        layer(count, 2 * count * fanout) for count in rows
    )
    return 1.1 * step * survey.labels / seeds


def samplers(survey: Survey) -> list[str]:
    """Those worth a search."""
    fits = _full_batch(survey, _plain(survey), 4 * SECONDS)
    return ["full", "neighbor"] if fits else ["neighbor", "cluster"]


def contenders(survey: Survey) -> Iterator[Settings]:
    """Where a search starts: the default with what it leaves out, larger, and the other recipes."""
    first, _ = _network_for(survey)
    if not _full_batch(survey, first):
        first = _sampled(survey)
    keys = first.keys
    changes: list[Settings] = [
        {"model.labels": True},
        {"model.hidden": min(2 * keys["model.hidden"], 512), "model.dropout": 0.6},
        {"model.smoothing": 0.5},
        {"model.layers": keys["model.layers"] + 1},
        {"model": "gat"},
    ]
    networks = [first._replace(keys=keys | change) for change in changes]
    networks += [kind(survey) for kind in (_wide, _deep, _regularised, _plain, _smooth)]
    for network in networks:
        sampled = {"sampler": "neighbor", "sampler.fanouts": 10, **_one_cycle(10)}
        training = _full_batch(survey, network, 4 * SECONDS) or sampled
        yield {"train.weight_decay": min(5e-4, 0.07 / survey.labels), **network.keys, **training}
