"""A run's settings, and every check on them that needs no data."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from gnnscale.errors import UserError


@dataclass(frozen=True)
class Train:
    epochs: int
    max_steps: int | None
    lr: float
    weight_decay: float | Literal["auto"]
    patience: int | Literal["auto"] | None


@dataclass(frozen=True)
class Hardware:
    name: str
    threads: int | None
    precision: str


@dataclass(frozen=True)
class Config:
    """The groups that name a class stay mappings, since a user's class has keys of its own."""

    seed: int
    dataset: dict[str, Any]
    model: dict[str, Any]
    sampler: dict[str, Any]
    hardware: Hardware
    train: Train


class Rule(NamedTuple):
    expected: str
    accepts: Callable[[Any], bool]

    def or_(self, *words: str | None) -> "Rule":
        names = " or ".join("null" if word is None else word for word in words)
        return Rule(f"{self.expected}, or {names}", lambda v: v in words or self.accepts(v))


def whole(least: int, most: int = 2**31 - 2) -> Rule:
    return Rule(
        f"a whole number from {least:,} to {most:,}",
        lambda v: type(v) is int and least <= v <= most,
    )


def number(expected: str, accepts: Callable[[float], bool]) -> Rule:
    return Rule(expected, lambda v: type(v) in (int, float) and math.isfinite(v) and accepts(v))


def one_of(*choices: str) -> Rule:
    return Rule(f"one of {', '.join(choices)}", lambda v: v in choices)


def _is_fanout(value: Any) -> bool:
    return whole(-1).accepts(value) and value != 0


FLAG = Rule("true or false", lambda v: type(v) is bool)
TEXT = Rule("text", lambda v: type(v) is str and v != "")
RATE = number("a number from 0 up to, but not including, 1", lambda v: 0 <= v < 1)
NOT_NEGATIVE = number("a number, 0 or more", lambda v: v >= 0)

RULES: dict[str, Rule] = {
    "seed": whole(0, 2**63 - 1),
    "train.epochs": whole(1),
    "train.max_steps": whole(1).or_(None),
    "train.lr": NOT_NEGATIVE,
    "train.weight_decay": NOT_NEGATIVE.or_("auto"),
    "train.patience": whole(0).or_("auto", None),
    "hardware.name": one_of("cpu", "cuda"),
    "hardware.threads": whole(1).or_(None),
    "hardware.precision": one_of("fp32"),
    "dataset.root": TEXT,
    "dataset.directed": FLAG,
    "dataset.inductive": FLAG,
    "dataset.normalize": FLAG,
    "dataset.split_seed": whole(0),
    "model.hidden": whole(1, 2**16),
    "model.layers": whole(1, 1024),
    "model.dropout": RATE,
    "model.input_dropout": RATE,
    "model.attention_dropout": RATE,
    "model.activation": one_of("relu", "elu"),
    "model.norm": one_of("batch", "layer").or_(None),
    "model.residual": FLAG,
    "model.normalize": FLAG,
    "model.aggregator": one_of("mean", "sum", "max", "pool", "lstm"),
    "model.heads": whole(1, 1024),
    "model.output_heads": whole(1, 1024),
    "model.layer": TEXT,
    "model.conv": TEXT,
    "sampler.batch_size": whole(1).or_("auto"),
    "sampler.fanouts": Rule(
        "a positive whole number or -1, or a list of them",
        lambda v: _is_fanout(v) or (type(v) is list and len(v) > 0 and all(map(_is_fanout, v))),
    ),
    "sampler.parts": whole(1).or_("auto"),
    "sampler.partition": one_of("metis", "random"),
    "sampler.layer_size": whole(1).or_("auto"),
    "sampler.walk_length": whole(1, 1024),
    "sampler.coverage": whole(1, 10_000),
}
# Keys that mean something else to another dataset.
SYNTHETIC_RULES: dict[str, Rule] = {
    "dataset.nodes": whole(4),
    "dataset.degree": number("a number from 0 to 100,000", lambda v: 0 <= v <= 100_000),
    "dataset.features": whole(1, 2**16),
    "dataset.classes": whole(2, 50_000),
    "dataset.homophily": number("a number from 0 to 1", lambda v: 0 <= v <= 1),
    "dataset.train_fraction": number("a number between 0 and 1", lambda v: 0 < v < 1),
    "dataset.seed": whole(0),
}


def parse(tree: dict[str, Any]) -> Config:
    """Check a resolved config. Paths in it are made absolute, so that it can be run from anywhere."""
    rules = RULES | (SYNTHETIC_RULES if tree["dataset"]["name"] == "synthetic" else {})
    for key, rule in rules.items():
        group, _, name = key.rpartition(".")
        node = tree[group] if group else tree
        if name in node and not rule.accepts(node[name]):
            raise UserError(f"{key} is {node[name]!r}, but must be {rule.expected}.")
    try:
        config = Config(
            **tree | {"hardware": Hardware(**tree["hardware"]), "train": Train(**tree["train"])}
        )
    except TypeError as error:
        raise UserError(
            f"The config has a key too many or too few: {error}. See gnnscale --help."
        ) from error
    _settle_paths(config.dataset)
    _check_model(config.model)
    _check_pair(config.model, config.sampler)
    return config


def _settle_paths(dataset: dict[str, Any]) -> None:
    if "path" in dataset and dataset["path"] is None:
        raise UserError("dataset=files needs a graph. Add dataset.path=graph.npz.")
    for key in ("root", "path"):
        if key in dataset:
            dataset[key] = str(Path(str(dataset[key])).expanduser().absolute())
    if "path" in dataset and not Path(dataset["path"]).exists():
        raise UserError(f"dataset.path={dataset['path']} does not exist. Check the path.")


def _check_model(model: dict[str, Any]) -> None:
    if "heads" in model and model["layers"] > 1 and model["hidden"] % model["heads"]:
        raise UserError(
            f"model.hidden={model['hidden']} is shared among model.heads={model['heads']}, so it must be a multiple of that."
        )


def _check_pair(model: dict[str, Any], sampler: dict[str, Any]) -> None:
    if model["name"] in ("mlp", "sgc", "sign"):  # of a sampler they take only the batch size
        return
    fanouts, layers = sampler.get("fanouts"), model["layers"]
    if isinstance(fanouts, list) and len(fanouts) != layers and sampler["name"] != "shadow":
        raise UserError(
            f"sampler.fanouts has {len(fanouts)} hops, but model.layers is {layers}. Give {layers} "
            f"fanouts, one number for all hops, or model.layers={len(fanouts)}."
        )
    linear = model["name"] == "gcn" or model.get("aggregator") in ("mean", "sum")
    if sampler["name"] == "control_variate" and not linear:
        raise UserError(
            "sampler=control_variate needs a linear aggregate: use model=gcn, or model=sage with "
            "aggregator mean or sum. sampler=gas keeps a history too, and works with every model."
        )
