"""The packaged choices as plain trees, and which of their keys a user has set."""

import functools
from collections.abc import Iterable, Mapping
from importlib import resources
from typing import Any

import yaml

Tree = dict[str, Any]
# Keys as they are typed: "model" for a group's choice, "model.hidden" for a key in it.
Settings = Mapping[str, Any]

GRAPHS = 64  # in a batch


@functools.cache
def _file(name: str) -> Tree:
    return yaml.load(
        (resources.files("gnnscale.conf") / f"{name}.yaml").read_bytes(), yaml.CSafeLoader
    )


def choice_tree(group: str, name: str) -> Tree:
    """For a choice that builds only on others of its group. Hydra is slow to load."""
    own = dict(_file(f"{group}/{name}"))
    tree: Tree = {}
    for base in own.pop("defaults", ["_self_"]):
        tree |= own if base == "_self_" else choice_tree(group, base)
    return tree


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def noting_given(tree: Tree, typed: Iterable[str]) -> Tree:
    """Where a recipe is to be picked, with the keys that it must leave alone.

    Those were typed, or changed by a config file. A model's key with no model named means `sage`.
    """
    model = tree.get("model")
    if not isinstance(model, dict) or model.get("name") != "auto" or "given" in tree:
        return tree
    usual = {
        "model": choice_tree("model", "auto"),
        "sampler": choice_tree("sampler", "neighbor"),
        "train": _file("config")["train"],
    }
    given = {key for key in map(key_of, typed) if key.partition(".")[0] in (*usual, "task")}
    for group, keys in usual.items():
        node = tree.get(group)
        values = node.items() if isinstance(node, dict) else ()
        given |= {f"{group}.{key}" for key, value in values if keys.get(key, ...) != value}
    if "model" not in given and any(key.startswith("model.") for key in given):
        return tree | {"model": model | {"name": "sage"}}
    return tree | {"given": sorted(given)}


def with_task_defaults(tree: Tree, typed: Iterable[str]) -> Tree:
    """A graph is many nodes, so a batch has fewer graphs than it would have nodes."""
    keys = set(map(key_of, typed))
    is_chosen = "task" in keys and tree["task"]["name"] == "graph"
    if not is_chosen or "sampler.batch_size" in keys:
        return tree
    is_by_example = tree["sampler"].get("batch_size", "auto") in (None, 256, 1024)
    return tree | {"sampler": tree["sampler"] | {"batch_size": GRAPHS}} if is_by_example else tree


def with_settings(tree: Tree, settings: Settings) -> Tree:
    """The tree with these choices and keys, but for those that it lists as given."""
    given = tree.get("given") or ()
    changed = {key: dict(node) if isinstance(node, dict) else node for key, node in tree.items()}
    changed.pop("given", None)
    for key, value in settings.items():
        group, _, name = key.partition(".")
        if not name:
            changed[group] = choice_tree(group, value)
        elif key not in given:
            changed[group][name] = value
    for group, _, name in (key.partition(".") for key in given):
        if name in tree[group] and group in settings:
            changed[group][name] = tree[group][name]
    return changed
