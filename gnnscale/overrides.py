"""Between the command line and Hydra: paths that it would misparse, and errors that it would bury."""

import difflib
import re
from importlib import resources
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString
from omegaconf import OmegaConf

from gnnscale.folders import data_folder

GROUPS = ("dataset", "model", "sampler", "hardware", "experiment")
PATH_KEYS = ("dataset.root", "dataset.path", "hydra.run.dir", "hydra.sweep.dir")

_FOLDER = "outputs/${now:%Y-%m-%d}/${now:%H-%M-%S.%f}"
# Here and not in config.yaml, so that they hold when a run's own config.yaml is the config.
HYDRA_DEFAULTS = {
    "hydra.run.dir": _FOLDER,
    "hydra.sweep.dir": _FOLDER,
    "hydra.output_subdir": "null",
    "hydra/job_logging": "none",
    "hydra/hydra_logging": "none",
}


def register_resolvers() -> None:
    OmegaConf.register_new_resolver("data_folder", lambda: str(data_folder()), replace=True)


def choices(group: str) -> list[str]:
    files = (resources.files("gnnscale.conf") / group).iterdir()
    return sorted(
        file.name.removesuffix(".yaml")
        for file in files
        if re.fullmatch(r"[a-z].*\.yaml", file.name)
    )


def for_hydra(arguments: list[str]) -> list[str]:
    """Flags first, as Hydra needs them; then our defaults; then the overrides, with paths quoted."""
    overrides = [word for word in arguments if re.match(r"~|[^-].*=", word)]
    flags = [word for word in arguments if word not in overrides]
    given = {word.partition("=")[0] for word in overrides}
    defaults = [f"{key}={value}" for key, value in HYDRA_DEFAULTS.items() if key not in given]
    sweeping = "-m" in flags or "--multirun" in flags
    return [*flags, *defaults, *(_quoted(word, sweeping) for word in overrides)]


def _quoted(override: str, sweeping: bool) -> str:
    key, _, value = override.partition("=")
    if key.lstrip("+") not in PATH_KEYS or value[:1] in ("'", '"', "") or value == "null":
        return override
    is_folder = key.startswith(
        "hydra."
    )  # these may use Hydra's ${...}; a user's file is just a name
    several = sweeping and not is_folder and not Path(value).exists()
    paths = [
        re.sub("^~(?=/|$)", lambda _: str(Path.home()), path)
        for path in (value.split(",") if several else [value])
    ]
    quoted = (
        QuotedString(path if is_folder else escape(path), Quote.single).with_quotes()
        for path in paths
    )
    return f"{key}={','.join(quoted)}"


def escape(text: str) -> str:
    """Text that OmegaConf will not interpolate."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def explain(error: Exception) -> str:
    """One of Hydra's errors as a message with the fix."""
    text = str(error)
    if found := re.search(r"Could not find '(\w+)/(.*)'", text):
        group, name = found.groups()
        if group in GROUPS:
            return f"There is no {group}={name}.{_suggestion(name, choices(group))} Choose from: {', '.join(choices(group))}."
    if found := re.search(r"Could not override '(.*)'\.", text):
        key, known = found[1], _keys_beside(error)
        listed = (
            f" With these choices, the keys there are: {', '.join(known)}."
            if known
            else " See gnnscale --help."
        )
        return f"There is no setting {key}.{_suggestion(key.rpartition('.')[2], known)}{listed}"
    if found := re.search(r"Ambiguous value for argument '(.*)'", text):
        return (
            f"{found[1]} has several values. Add -m to sweep over them, or write a list as [a,b]."
        )
    return f"The command line cannot be understood: {text.splitlines()[0]}. Write settings as key=value; see gnnscale --help."


def _keys_beside(error: Exception) -> list[str]:
    parent = getattr(error.__cause__, "parent_node", None)
    return [str(key) for key in parent or () if key not in ("name", "_target_", "hydra")]


def _suggestion(word: str, known: list[str]) -> str:
    close = difflib.get_close_matches(word.lower(), known, 1)
    return f" Did you mean {close[0]}?" if close else ""
