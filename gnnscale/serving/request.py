"""A run, the graph to apply it to, and what it is asked. Nothing here imports torch."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

from gnnscale.config import overrides
from gnnscale.config.groups import choice_tree
from gnnscale.config.settings import Config, parse
from gnnscale.core.schema import Schema
from gnnscale.errors import UserError
from gnnscale.runs.folder import RunFolder

# How a graph's files are named and read may change. What the model learned from may not.
_READING = "path edges nodes examples root features id source target weight _target_"
_READING += " adjacency unlisted decimal dates quotes accept_changes members graph_id"
CHANGEABLE = ("hardware", *(f"dataset.{key}" for key in _READING.split()))
USUAL_TOP = 10


class Request(NamedTuple):
    folder: RunFolder
    trained: Schema
    config: Config
    names_examples: bool  # whether the changes do

    @classmethod
    def of(cls, run: Path, changes: list[str]) -> "Request":
        folder = RunFolder(run)
        tree = folder.read_config()
        schema = folder.read_schema()
        if folder.state.exists() and not folder.best.exists():
            raise UserError(
                f"{folder.best} is missing. This restores it: gnnscale resume {folder.path}"
            )
        if schema is None or not folder.best.exists():
            raise UserError(
                f"{folder.path} has no trained weights yet. Let it finish an epoch: gnnscale "
                f"resume {folder.path}"
            )
        changes = [word for word in changes if word != "dataset=files"]
        names_examples = any(word.startswith("dataset.examples=") for word in changes)
        return cls(folder, schema, parse(_changed(tree, changes)), names_examples)


@dataclass(frozen=True)
class Question:
    """The commands' flags."""

    nodes: str | list[str] | None = None  # ids; as a text, joined by commas or in a file
    embeddings: bool = False
    top: int | None = None
    pairs: Path | None = None
    time: str | None = None

    def __post_init__(self) -> None:
        if self.top is not None and self.top < 1:
            raise UserError(f"--top is {self.top}, but must be 1 or more.")

    @property
    def files(self) -> list[Path]:
        return [path for path in (file_of(self.nodes), self.pairs) if path and path.is_file()]

    def check_for_prediction(self, subject: str) -> None:
        flags = [f"--{name}" for name, value in vars(self).items() if value and name != "time"]
        if subject not in ("links", "edges") and (self.top or self.pairs):
            raise UserError(f"{flags[-1]} is for a run with task=link or task=edge. Remove it.")
        if self.top and subject == "edges":
            raise UserError("--top is for a run with task=link. Name the pairs with --pairs.")
        if (self.pairs and len(flags) > 1) or (self.top and self.embeddings):
            raise UserError(f"{' and '.join(flags)} do not go together. Give one of them.")
        if subject == "edges" and flags == ["--nodes"]:
            raise UserError("A run with task=edge predicts for pairs. Name them with --pairs.")


def file_of(nodes: str | list[str] | None) -> Path | None:
    """The file that `--nodes` names, if it does. A long list of ids is no path at all."""
    is_file = isinstance(nodes, str) and len(nodes) < 256 and Path(nodes).is_file()
    return Path(str(nodes)) if is_file else None


def _changed(tree: dict[str, Any], changes: list[str]) -> dict[str, Any]:
    keys = {word.partition("=")[0] for word in changes}
    device = "cuda" if "hardware=cuda" in changes else "cpu"
    tree["hardware"] = choice_tree("hardware", device)
    if keys & {"dataset.path", "dataset.edges"} and "path" not in tree["dataset"]:
        tree["dataset"] = _as_files(tree["dataset"])
    if "path" in tree["dataset"]:  # an earlier release's run lacks the later keys
        tree["dataset"] = choice_tree("dataset", "files") | tree["dataset"]
    overrides.apply(
        tree, [word for word in changes if not word.startswith("hardware=")], CHANGEABLE
    )
    dataset = tree["dataset"]
    if "path" not in dataset:
        return tree
    if "dataset.path" in keys:  # the training graph's files must not be mixed into another's
        folder = Path(str(dataset["path"])).expanduser()
        for key in ("edges", "nodes", "members", "examples", "features"):
            if f"dataset.{key}" not in keys:
                unset = "auto" if key == "features" else None
                dataset[key] = _alike_in(folder, dataset[key]) or unset
    # Neither is needed, so neither may be missed.
    is_other_graph = any(key.startswith("dataset.") for key in keys)
    for key in ("split", "examples"):
        name = dataset[key]
        is_file = isinstance(name, str) and Path(name).is_absolute()
        if is_file and f"dataset.{key}" not in keys:
            is_stale = is_other_graph and (key == "split" or "dataset.path" not in keys)
            dataset[key] = None if is_stale or not Path(name).exists() else name
    return tree


def _as_files(dataset: dict[str, Any]) -> dict[str, Any]:
    """dataset=files, with all that the run did to a named dataset's graph."""
    from gnnscale.transforms.augmentation import Augmentation

    if dataset.get("normalize"):
        raise UserError(
            f"The run scaled {dataset['name']}'s features, which other files would not be. Train "
            "with dataset.normalize=false."
        )
    kept = {"directed", "half", *(field.name for field in fields(Augmentation))}
    blank = choice_tree("dataset", "files")
    return blank | {key: value for key, value in dataset.items() if key in kept}


def _alike_in(folder: Path, setting: Any) -> Any:
    """The setting with its files replaced by those of the same names in the folder, or None if one
    is missing.
    """
    if isinstance(setting, dict):
        files = {name: _alike_in(folder, file) for name, file in setting.items()}
        return files if all(files.values()) else None
    if isinstance(setting, list):
        names = [_alike_in(folder, name) for name in setting]
        return names if all(names) else None
    if not isinstance(setting, str) or not Path(setting).is_absolute():
        return setting
    return str(folder / Path(setting).name) if (folder / Path(setting).name).exists() else None
