"""What a command line may say: the commands, and what each config key may hold."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from gnnscale.memory import parse_size

COMMANDS = ("inspect", "predict", "report", "resume")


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


def _are_fanouts(value: Any, least: int = 1) -> bool:
    hops = value if type(value) is list and value else [value]
    return all(type(hop) is int and (hop == -1 or whole(least).accepts(hop)) for hop in hops)


FLAG = Rule("true or false", lambda v: type(v) is bool)
TEXT = Rule("text", lambda v: type(v) is str and v != "")
NAMES = Rule(
    "a list of names, such as [a,b]",
    lambda v: type(v) is list and all(type(n) in (str, int) for n in v),
)
POSITIVE = number("a number above 0", lambda v: v > 0)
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
    "hardware.precision": one_of("fp32", "tf32", "bf16"),
    "hardware.memory": Rule("a size with a unit, such as 4GiB", lambda v: bool(parse_size(v))).or_(
        None
    ),
    "hardware.processes": whole(1, 1024),
    "hardware.placement": one_of("auto", "device", "host"),
    "hardware.replay": FLAG,
    "train.tensorboard": FLAG,
    "dataset.half": FLAG,
    "dataset.virtual_node": FLAG,
    "dataset.virtual_edges": whole(0, 1000),
    "dataset.node2vec_p": POSITIVE,
    "dataset.node2vec_q": POSITIVE,
    "dataset.features": Rule(
        "a word, a file or a list of columns", lambda v: TEXT.accepts(v) or NAMES.accepts(v)
    ),
    "dataset.task": one_of("auto", "classes", "multilabel", "regression"),
    "model.per_relation": FLAG,
    "model.metapaths": NAMES.or_(None),
    "model.max_neighbors": whole(1, 2**16),
    "sampler.relation_fanouts": Rule(
        "a map from relations to fanouts",
        lambda v: type(v) is dict and all(_are_fanouts(each, 0) for each in v.values()),
    ).or_(None),
    "dataset.root": TEXT,
    "dataset.directed": FLAG,
    "dataset.inductive": FLAG,
    "dataset.normalize": FLAG,
    "dataset.split_seed": whole(0),
    "model.hidden": whole(1, 2**16),
    "model.layers": whole(1, 1024),
    "model.dropout": RATE.or_("auto"),
    "model.input_dropout": RATE.or_("auto"),
    "model.attention_dropout": RATE.or_("auto"),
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
    "sampler.fanouts": Rule("a positive whole number or -1, or a list of them", _are_fanouts),
    "sampler.parts": whole(1).or_("auto"),
    "sampler.partition": one_of("metis", "random"),
    "sampler.layer_size": whole(1).or_("auto"),
    "sampler.walk_length": whole(1, 1024),
    "sampler.coverage": whole(1, 10_000),
}
# Keys that mean something else to another dataset.
SYNTHETIC_RULES: dict[str, Rule] = {
    "dataset.nodes": whole(8),
    "dataset.degree": number("a number from 0 to 100,000", lambda v: 0 <= v <= 100_000),
    "dataset.width": whole(1, 2**16),
    "dataset.typed": FLAG,
    "dataset.classes": whole(2, 50_000),
    "dataset.homophily": number("a number from 0 to 1", lambda v: 0 <= v <= 1),
    "dataset.train_fraction": number("a number between 0 and 1", lambda v: 0 < v < 1),
    "dataset.seed": whole(0),
}
_COLUMN = Rule("a column's name or number", lambda v: type(v) in (str, int))
_FILES = Rule(
    "a path, or a map from names to paths",
    lambda v: type(v) in (str, int) or (type(v) is dict and len(v) > 0),
)
FILES_RULES: dict[str, Rule] = {
    "dataset.path": _COLUMN._replace(expected="a path").or_(None),
    **dict.fromkeys(("dataset.edges", "dataset.nodes"), _FILES.or_(None)),
    **dict.fromkeys(
        ("dataset.id", "dataset.source", "dataset.target", "dataset.split"), _COLUMN.or_(None)
    ),
    **dict.fromkeys(("dataset.numeric", "dataset.categorical", "dataset.ignore"), NAMES),
    "dataset.label": Rule(
        "a column, or a list of them", lambda v: _COLUMN.accepts(v) or NAMES.accepts(v)
    ).or_(None),
    "dataset.weight": Rule("a column, or false", lambda v: type(v) in (str, int, bool)).or_(None),
    "dataset.decimal": one_of("point", "comma").or_(None),
}
