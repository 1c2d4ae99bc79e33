"""From a config group to the class that it names."""

import inspect
import pkgutil
from functools import partial
from typing import Any

from gnnscale.errors import UserError

_NOT_ARGUMENTS = ("name", "_target_", "inductive", "split_seed")


def maker(group: str, node: dict[str, Any]) -> "partial[Any]":
    """The class that a config group names, with the group's keys as its arguments."""
    options = {key: value for key, value in node.items() if key not in _NOT_ARGUMENTS}
    classes = [_resolve(f"{group}._target_", node["_target_"])]
    if "layer" in options:
        options["layer"] = _resolve(f"{group}.layer", options["layer"])
        classes.append(options["layer"])
    _check_keys(group, options, classes)
    return partial(classes[0], **options)


def _resolve(key: str, name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"{key}={name} cannot be imported: {error}. Name a class as module.Class, where the module "
            "is installed or in the current folder."
        ) from error


def _check_keys(group: str, options: dict[str, Any], classes: list[Any]) -> None:
    """Each class hands the keys that it does not know to the next."""
    parameters = [inspect.signature(kind).parameters for kind in classes]
    if any(p.kind is p.VAR_KEYWORD for p in parameters[-1].values()):
        return
    for key in options:
        if not any(key in known for known in parameters):
            raise UserError(f"{group}.{key} means nothing to {classes[-1].__name__}. Remove it.")
