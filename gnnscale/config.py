"""A run's settings, and every check on them that needs no data."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from gnnscale.errors import UserError
from gnnscale.rules import FILES_RULES, RULES, SYNTHETIC_RULES

FEATURE_WORDS = ("auto", "columns", "fastrp", "node2vec", "random")


@dataclass(frozen=True)
class Train:
    epochs: int
    max_steps: int | None
    lr: float
    weight_decay: float | Literal["auto"]
    patience: int | Literal["auto"] | None
    tensorboard: bool


@dataclass(frozen=True)
class Hardware:
    name: str
    threads: int | None
    precision: str
    memory: str | None
    processes: int
    placement: str
    replay: bool


@dataclass(frozen=True)
class Config:
    """The groups that name a class stay mappings, since a user's class has keys of its own."""

    seed: int
    dataset: dict[str, Any]
    model: dict[str, Any]
    sampler: dict[str, Any]
    hardware: Hardware
    train: Train


def parse(tree: dict[str, Any]) -> Config:
    """Check a resolved config.

    Paths in it are made absolute, so that it can be run from anywhere.
    """
    for group in ("dataset", "model", "sampler", "hardware", "train"):
        if not isinstance(tree.get(group), dict) or (
            group != "train" and "name" not in tree[group]
        ):
            raise UserError(
                f"The config needs a section {group}, as gnnscale --cfg job shows it, with a name."
            )
    rules = RULES | {"synthetic": SYNTHETIC_RULES, "files": FILES_RULES}.get(
        tree["dataset"]["name"], {}
    )
    for key, rule in rules.items():
        group, _, name = key.rpartition(".")
        node = tree[group] if group else tree
        if name in node and not rule.accepts(node[name]):
            raise UserError(f"{key} is {node[name]!r}, but must be {rule.expected}.")
    try:
        typed: dict[str, Any] = {
            "hardware": Hardware(**tree["hardware"]),
            "train": Train(**tree["train"]),
        }
        config = Config(**tree | typed)
    except TypeError as error:
        raise UserError(
            f"The config has a key too many or too few: {error}. See gnnscale --help."
        ) from error
    if "root" in config.dataset:
        config.dataset["root"] = str(Path(config.dataset["root"]).expanduser().absolute())
    if config.dataset.get("_target_") == "gnnscale.data.files.Files":
        _settle_files(config.dataset)
    _check_hardware(config.hardware)
    _check_model(config.model)
    # Models without neighbours take only the batch size from a sampler.
    if config.model["name"] not in ("mlp", "sgc", "sign"):
        _check_pair(config.model, config.sampler)
    return config


def _settle_files(dataset: dict[str, Any]) -> None:
    def settled(key: str, name: Any) -> Any:
        """A file may be named from the current folder, or from the graph's."""
        if isinstance(name, dict):
            return {str(part): settled(key, file) for part, file in name.items()}
        places = [
            Path(str(name)).expanduser(),
            *[Path(str(dataset["path"]), str(name))] * (key != "path"),
        ]
        for place in filter(os.path.exists, reversed(places)):
            return str(place.absolute())
        raise UserError(f"dataset.{key}={name} does not exist. Check the path.")

    if dataset["path"] is None and dataset["edges"] is None:
        raise UserError(
            "dataset=files needs a graph. Add dataset.path=FOLDER_OR_FILE, or dataset.edges=FILE "
            "and dataset.nodes=FILE."
        )
    features = dataset["features"]
    for key in ("path", "edges", "nodes", "features", "split"):
        endings = {"features": (".npy", ".json"), "split": (".npz",)}.get(key, ("",))
        if dataset[key] is not None and str(dataset[key]).endswith(endings):
            dataset[key] = settled(key, dataset[key])
    if (
        isinstance(features, str)
        and not features.endswith((".npy", ".json"))
        and features not in FEATURE_WORDS
    ):
        raise UserError(
            f"dataset.features is '{features}', but must be {', '.join(FEATURE_WORDS)}, an .npy "
            "or .json file, or a list of columns such as [a,b]."
        )
    if dataset["split"] is not None:
        dataset["split"] = str(dataset["split"])


def _check_hardware(hardware: Hardware) -> None:
    for is_set, setting in (
        (hardware.replay, "replay=true"),
        (hardware.precision == "tf32", "precision=tf32"),
    ):
        if is_set and hardware.name != "cuda":
            raise UserError(f"hardware.{setting} is for a GPU. Add hardware=cuda, or remove it.")


def _check_model(model: dict[str, Any]) -> None:
    is_shared = model["layers"] > 1 or model["name"] in ("han", "hgt")
    if "heads" in model and is_shared and model["hidden"] % model["heads"]:
        raise UserError(
            f"model.hidden={model['hidden']} is shared among model.heads={model['heads']}, so it "
            "must be a multiple of that."
        )
    if model.get("per_relation") and model["aggregator"] not in ("mean", "sum"):
        raise UserError(
            "model.per_relation=true works with model.aggregator=mean or sum. Use one of those."
        )


def _check_pair(model: dict[str, Any], sampler: dict[str, Any]) -> None:
    layers = model["layers"]
    for fanouts in [sampler.get("fanouts"), *(sampler.get("relation_fanouts") or {}).values()]:
        if isinstance(fanouts, list) and len(fanouts) != layers and sampler["name"] != "shadow":
            raise UserError(
                f"sampler.fanouts has {len(fanouts)} hops, but model.layers is {layers}. Give "
                f"{layers} fanouts, one number for all hops, or model.layers={len(fanouts)}."
            )
    linear = model["name"] == "gcn" or (
        model.get("aggregator") in ("mean", "sum") and not model.get("per_relation")
    )
    if sampler["name"] == "control_variate" and not linear:
        raise UserError(
            "sampler=control_variate needs one linear aggregate: use model=gcn, or model=sage with "
            "aggregator mean or sum. sampler=gas keeps a history too, and works with every model."
        )
