"""What a run of format 1 stored, in today's form. docs/design.md says when to add to this."""

import re
from collections.abc import Collection
from typing import Any

_MOVED_CLASSES = re.compile(r"^gnnscale\.data\.(?=(files|planetoid|public|synthetic)\.)")


def upgraded_config(tree: dict[str, Any]) -> dict[str, Any]:
    """A key that a config lacks takes its class's default, which is how the run behaved."""
    dataset = tree.get("dataset")
    if not isinstance(dataset, dict):
        return tree
    dataset = dict(dataset)
    if "_target_" in dataset:
        dataset["_target_"] = _MOVED_CLASSES.sub("gnnscale.datasets.", str(dataset["_target_"]))
    if "task" not in tree and dataset.get("virtual_edges"):
        dataset["virtual_over_real"] = True
    task = tree.get("task", {"name": "node", "_target_": "gnnscale.tasks.NodeTask"})
    return tree | {"dataset": dataset, "task": task}


def upgraded_schema(record: dict[str, Any]) -> dict[str, Any]:
    about = record["about"]
    return {
        "nodes": about["types"]["starts"][-1] if about["types"] else about["subjects"][1],
        "features": record["features"],
        "classes": about["classes"],
        "label_kind": about["task"],
        "label_scale": about.get("label_scale"),
        "symmetric": about["symmetric"],
        "weighted": about["weighted"],
        "types": about["types"],
        "spec": _spec(about),
        "notes": about["notes"],
        "structure_checksum": about["structure"],
        "checksum": about["content"],
        "structural": record["structural"],
        "landmarks": record.get("landmarks", []),
    }


def _spec(about: dict[str, Any]) -> dict[str, Any]:
    """The columns' encodings were saved, and their roles only in words."""
    if not about["encoding"]:
        forms = "{}_mask", "{}_masks", "{}_idx", "idx_{}", "{}_index"
        parts = "train", "val", "valid", "test"
        return {
            "split": [form.format(part) for form in forms for part in parts],
            "unused": ["edge_attr", "edge_weights"],
            "uses_partial_labels": False,
        }
    lines = (note.strip().partition(": ") for note in about["notes"])
    roles = {role: names.split(", ") for role, _, names in lines}
    return about["encoding"] | {
        "split": roles.get("split", []),
        "decimal": "point",
        "masks_follow_ids": False,
        "uses_partial_labels": False,
    }


def upgraded_weights(weights: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
    """`names` are those of the network's weights, whose three stages were once one."""

    def renamed(name: str) -> str:
        in_head = re.sub(r"^layers\.\d+\.classifier", "head.classifier", name)
        places = (name, f"inputs.{name}", f"encoder.{name}", in_head)
        return next((place for place in places if place in names), name)

    return {renamed(name): value for name, value in weights.items()}


def upgraded_state(
    state: dict[str, Any], names: Collection[str], parameters: Collection[str]
) -> dict[str, Any]:
    if state["format"] > 1:
        return state
    weights = upgraded_weights(state["weights"], names)
    progress = dict(state["progress"])
    timing = {key: progress.pop(key) for key in ("seconds_to_best", "timed_steps", "step_seconds")}
    in_order = [name for name in weights if name in parameters]
    return state | {
        "progress": progress,
        "timing": timing,
        "weights": weights,
        "best": upgraded_weights(state["best"], names),
        "optimizer": dict(zip(in_order, state["optimizer"], strict=True)),
    }
