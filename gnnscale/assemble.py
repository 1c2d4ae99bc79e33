"""From a config group to the objects that it names."""

import inspect
import pkgutil
from dataclasses import fields
from functools import partial
from typing import Any

from gnnscale.data import store
from gnnscale.data.source import STRUCTURAL, Source
from gnnscale.errors import UserError
from gnnscale.graph import Dataset
from gnnscale.nn import Layer, Network
from gnnscale.sampling import Neighbor, Sampler

FEW_LABELS = 1000
_BASES = {"dataset": Source, "model": Network, "sampler": Sampler}
# Keys of every dataset, which apply once it is prepared.
_AFTERWARDS = ("features", "inductive", "node2vec_p", "node2vec_q", "virtual_edges", "virtual_node")


def maker(group: str, node: dict[str, Any]) -> "partial[Any]":
    """The class that a config group names, with the group's keys as its arguments."""
    options = {key: value for key, value in node.items() if key not in ("name", "_target_")}
    classes = [_resolve(f"{group}._target_", node.get("_target_"), _BASES[group])]
    if "layer" in options:
        options["layer"] = _resolve(f"{group}.layer", options["layer"], Layer)
        classes.append(options["layer"])
    # Each class hands the keys that it does not know to the next.
    known = [inspect.signature(kind).parameters for kind in classes]
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in known[-1].values()):
        for key in options.keys() - {"per_relation"}.union(*known):
            raise UserError(f"{group}.{key} means nothing to {classes[-1].__name__}. Remove it.")
    return partial(classes[0], **options)


def make_network(node: dict[str, Any], data: Dataset) -> Network:
    """A dropout of `auto` is heavy where labels are few; on features, only if they are many."""
    few, width = len(data.train) <= FEW_LABELS, data.features.shape[1]
    auto = {
        "dropout": 0.8 if few else 0.5,
        "attention_dropout": 0.6 * few,
        "input_dropout": 0.6 * (few and width > len(data.train)),
    }
    rates = {key: rate for key, rate in auto.items() if node.get(key) == "auto"}
    return maker("model", node | rates)(data.features.shape[1], len(data.classes), data.graph.types)


def make_sampler(node: dict[str, Any], network: Network, data: Dataset) -> Sampler:
    """A network that reads no edges takes only a batch size from the config's sampler."""
    sampler = maker("sampler", node)(data, network.depth)
    if network.uses_edges:
        return sampler
    return Neighbor(data, network.depth, sampler.seeds_per_step, -1)


def _resolve(key: str, name: Any, base: type | None = None) -> Any:
    """Only a subclass is ever called, so a config cannot name any function it likes."""
    try:
        found = pkgutil.resolve_name(str(name))
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"{key}={name} cannot be imported: {error}. Name a class as module.Class, where the "
            "module is installed or in the current folder."
        ) from error
    if base and not _is_a(found, base):
        raise UserError(f"{key}={name} must be a subclass of {base.__module__}.{base.__name__}.")
    return found


def _is_a(found: Any, base: type) -> bool:
    return isinstance(found, type) and issubclass(found, base)


def make_source(node: dict[str, Any], trained_on: dict[str, Any] | None = None) -> Source:
    target = _resolve("dataset._target_", node.get("_target_"))
    options = {key: value for key, value in node.items() if key not in _AFTERWARDS} | {
        "trained_on": trained_on
    }
    if not _is_a(target, Source):
        from gnnscale.data.pyg import PyG

        return PyG.configured(target, options)
    if "features" in [field.name for field in fields(target)]:
        options["features"] = node["features"]
    elif node.get("features", "auto") not in ("auto", *STRUCTURAL):
        raise UserError(
            f"dataset.features={node['features']} is for tables. This dataset takes auto, "
            f"{', '.join(STRUCTURAL)}."
        )
    return maker("dataset", options)()


def load_dataset(node: dict[str, Any], trained_on: dict[str, Any] | None = None) -> Dataset:
    """The prepared graph, as it was read."""
    return store.load(make_source(node, trained_on))


def structural_kind(node: dict[str, Any], data: Dataset) -> str | None:
    """Which features are to be made from the graph itself, if any."""
    asked = node.get("features")
    return asked if asked in STRUCTURAL else None if data.features.shape[1] else "fastrp"


def augmented(node: dict[str, Any], data: Dataset) -> Dataset:
    """The dataset with the features and edges that are made from its graph."""
    kind, virtual = (
        structural_kind(node, data),
        (node.get("virtual_node", False), node.get("virtual_edges", 0)),
    )
    if node.get("inductive") and (kind or any(virtual)):
        raise UserError(
            f"With dataset.inductive=true, {f'{kind} features' if kind else 'virtual edges'} "
            "would show training the validation and test nodes. Use the graph's own features and "
            "edges, or dataset.inductive=false."
        )
    if kind:
        from gnnscale.data.structural import with_structural_features

        data = with_structural_features(
            data, kind, node.get("node2vec_p", 1), node.get("node2vec_q", 1)
        )
    if any(virtual):
        from gnnscale.data.virtual import with_virtual_edges

        data = with_virtual_edges(data, *virtual)
    return data
