"""Between the command line and Hydra: paths it would misparse, and errors it would bury."""

import difflib
import functools
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from importlib import resources
from itertools import pairwise
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from gnnscale.config.groups import key_of, noting_given, with_task_defaults
from gnnscale.errors import UserError
from gnnscale.runs.folder import escape
from gnnscale.runtime.folders import data_folder

GROUPS = ("dataset", "task", "model", "sampler", "hardware", "experiment")
PATH_KEYS = ("dataset.path", "dataset.root")
HYDRA_FLAGS = (
    "-m",
    "--multirun",
    "-c",
    "--cfg",
    "--resolve",
    "-p",
    "--package",
    "-cp",
    "--config-path",
    "-cn",
    "--config-name",
    "-cd",
    "--config-dir",
    "-i",
    "--info",
    "--hydra-help",
    "-sc",
    "--shell-completion",
)
FOLDER_KEYS = ("hydra.run.dir", "hydra.sweep.dir")
# Here and not in config.yaml, so that they hold when a run's own config.yaml is the config.
HYDRA_DEFAULTS = {
    "hydra.output_subdir": "null",
    "hydra/job_logging": "none",
    "hydra/hydra_logging": "none",
}


def new_directory() -> str:
    return f"outputs/{datetime.now():%Y-%m-%d/%H-%M-%S.%f}"


def choices(group: str) -> list[str]:
    files = (resources.files("gnnscale.conf") / group).iterdir()
    return sorted(
        file.name.removesuffix(".yaml")
        for file in files
        if re.fullmatch(r"[a-z].*\.yaml", file.name)
    )


@functools.cache
def _file_keys() -> set[str]:
    """The keys of dataset=files that are unset by default: each is a path or a column's name."""
    keys = yaml.safe_load((resources.files("gnnscale.conf") / "dataset/files.yaml").read_text())
    return {f"dataset.{key}" for key, value in keys.items() if value is None}


def _is_text(key: str) -> bool:
    """Whether its value may hold anything."""
    return (
        key in ("dataset.root", "dataset.url", "dataset.features", "task.negatives")
        or key in _file_keys()
    )


def is_sweep(arguments: list[str]) -> bool:
    words = {word.lower().lstrip("+") for word in arguments}
    return not words.isdisjoint({"-m", "--multirun", "hydra.mode=multirun"})


def settings_of(arguments: list[str]) -> list[str]:
    """For a command that takes no flags but --config-dir. Of a key's values, the last wins."""
    words = {}
    for before, word in pairwise(["", *arguments]):
        if before in ("-cd", "--config-dir"):
            folder = QuotedString(f"file://{Path(word).absolute()}", Quote.single).with_quotes()
            word = f"hydra.searchpath=[{folder}]"
        if _is_override(word):
            words[key_of(word)] = word
        elif word not in ("-cd", "--config-dir"):
            raise UserError(f"'{word}' is no setting. Write settings as key=value.")
    return list(words.values())


def spelled(value: Any) -> str:
    """As it would be typed."""
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def run_directory(override: str) -> str:
    """The value of `hydra.run.dir`, for a command that Hydra does not start."""
    with explained(), hydra.initialize_config_module("gnnscale.conf", version_base="1.3"):
        return str(hydra.compose("config", [quoted(override)], True).hydra.run.dir)


def _is_override(word: str) -> bool:
    return bool(re.match(r"~|[+\w][\w./@+]*=", word))


def for_hydra(arguments: list[str], commands: tuple[str, ...]) -> list[str]:
    """Flags first, as Hydra needs them; then our defaults and the overrides. The last wins."""
    overrides = [word for word in arguments if _is_override(word)]
    flags = [word for word in arguments if word not in overrides]
    for before, word in pairwise(["", *flags]):
        if not (word.partition("=")[0] in HYDRA_FLAGS or before in HYDRA_FLAGS[2:]):
            hint = _suggestion(word, list(commands))
            raise UserError(
                f"'{word}' is no command or flag.{hint} Write settings as key=value; see gnnscale "
                "--help."
            )
    defaults = HYDRA_DEFAULTS | dict.fromkeys(FOLDER_KEYS, new_directory())
    if "hydra/sweeper=optuna" in overrides:  # its own default would seek the worst score
        defaults["hydra.sweeper.direction"] = "maximize"
    words = {
        word.partition("=")[0]: word for word in [*map("=".join, defaults.items()), *overrides]
    }
    return [*flags, *(quoted(word, is_sweep(arguments)) for word in words.values())]


def quoted(override: str, sweeping: bool = False) -> str:
    key, _, value = override.partition("=")
    is_folder = key in FOLDER_KEYS  # these may use Hydra's ${...}; a user's file is just a name
    is_literal = (
        re.fullmatch(r"'.*'|\".*\"|\[.*\]|\{.*\}|[\d_,]*|null|[Tt]rue|[Ff]alse|range\(.*\)", value)
        and not is_folder
    )
    if key.lstrip("+") in PATH_KEYS and value[:1].isdigit():  # a name such as 2024_01
        is_literal = False
    if not (is_folder or _is_text(key.lstrip("+"))) or is_literal or value[:1] in ("'", '"'):
        return override
    several = sweeping and not is_folder and not os.path.exists(value)  # noqa: PTH110 (never raises)
    paths = [
        re.sub("^~(?=/|$)", lambda _: str(Path.home()), path)
        for path in (value.split(",") if several else [value])
    ]
    return f"{key}=" + ",".join(
        QuotedString(path if is_folder else escape(path), Quote.single).with_quotes()
        for path in paths
    )


def resolved(config: DictConfig, typed: Sequence[str] = ()) -> Any:
    OmegaConf.register_new_resolver("data_folder", lambda: str(data_folder()), replace=True)
    with explained():
        tree: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    return with_task_defaults(noting_given(tree, typed), typed)


def composed(arguments: list[str]) -> Any:
    """The config that these overrides give, outside a run."""
    with explained(), hydra.initialize_config_module("gnnscale.conf", version_base="1.3"):
        return resolved(hydra.compose("config", [quoted(word) for word in arguments]), arguments)


def apply(tree: dict[str, Any], changes: list[str], allowed: tuple[str, ...]) -> None:
    """Change a saved config, in keys that start as one of `allowed` does."""
    with explained():
        parsed = OverridesParser.create().parse_overrides([quoted(word) for word in changes])
        values = [
            resolved(OmegaConf.create({"value": change.value()}))["value"] for change in parsed
        ]
    for change, value in zip(parsed, values, strict=True):
        group, _, name = change.key_or_group.partition(".")
        if not change.key_or_group.startswith(allowed) or name not in tree.get(group, ()):
            raise UserError(
                f"{change.key_or_group} cannot be changed here. These can, where the run has "
                f"them: {', '.join(allowed).replace('.,', '.*,')}."
            )
        tree[group][name] = value


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise UserError(_explain(error)) from error


def _explain(error: Exception) -> str:
    text = str(error)
    if match := re.search(r"Could not find '([\w/]+)/(.*)'", text):
        group, name = match.groups()
        if group in ("hydra/launcher", "hydra/sweeper"):
            kind = group.removeprefix("hydra/")
            package = f"hydra-{name.partition('_')[0]}-{kind}"
            return f"The {kind} {name} is not installed: pip install {package}."
        if group in GROUPS:
            known = choices(group)
            return (
                f"There is no {group}={name}.{_suggestion(name, known)} Choose from: "
                f"{', '.join(known)}."
            )
    if match := re.search(r"Could not override '(.*)'\.", text):
        key = match[1]
        known = _keys_beside(error)
        listed = (
            f"With these choices, the keys there are: {', '.join(known)}."
            if known
            else "See gnnscale --help."
        )
        if key.startswith("tune."):
            return f"{key} is for a search. Begin the command with gnnscale tune."
        if key in _file_keys():
            return f"{key} is for a graph of your own. Add dataset=files."
        if group := _group_with(key, error):
            return f"There is no setting {key}. Did you mean {group}.{key}?"
        return f"There is no setting {key}.{_suggestion(key.rpartition('.')[2], known)} {listed}"
    if match := re.search(r"Ambiguous value for argument '(.*)'", text):
        return (
            f"{match[1]} has several values. Add -m to sweep over them, or write a list as [a,b]."
        )
    if match := re.search(r"Missing mandatory value.*full_key: (\S+)", text, re.DOTALL):
        return f"{match[1]} needs a value. Add {match[1]}=..."
    reason = text.splitlines()[0].rstrip(".")
    return (
        f"The command line cannot be understood: {reason}. Write settings as key=value; see "
        "gnnscale --help."
    )


def _keys_beside(error: Exception) -> list[str]:
    parent = getattr(error.__cause__, "parent_node", None)
    return [str(key) for key in parent or () if key not in ("name", "_target_", "hydra")]


def _group_with(key: str, error: Exception) -> str | None:
    parent = getattr(error.__cause__, "parent_node", None)
    tree = OmegaConf.to_container(parent) if isinstance(parent, DictConfig) else {}
    groups = tree.items() if isinstance(tree, dict) else ()
    having = (name for name, node in groups if isinstance(node, dict) and key in node)
    return next((str(name) for name in having if name != "hydra"), None)


def _suggestion(word: str, known: list[str]) -> str:
    close = difflib.get_close_matches(word.lower(), known, 1)
    return f" Did you mean {close[0]}?" if close else ""
