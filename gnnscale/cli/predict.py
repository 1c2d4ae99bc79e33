"""`gnnscale predict RUN`: labels, embeddings, each source's best targets, or pairs' scores."""

import argparse
from dataclasses import fields
from pathlib import Path
from typing import Any

from gnnscale.config import overrides
from gnnscale.config.settings import parse
from gnnscale.errors import UserError
from gnnscale.runs.folder import RunFolder
from gnnscale.runtime.console import say
from gnnscale.runtime.environment import allow_own_classes, prepare_environment

# How a graph's files are named and read may change. What the model learned from may not.
_READING = "path edges nodes root features id source target weight _target_"
_READING += " adjacency unlisted decimal dates quotes accept_changes members graph_id"
CHANGEABLE = ("hardware", *(f"dataset.{key}" for key in _READING.split()))


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "gnnscale predict",
        description="Apply a run's best weights to its own graph or a newer one.",
    )
    parser.add_argument("run", type=Path, metavar="RUN", help="a run directory")
    parser.add_argument(
        "changes",
        nargs="*",
        metavar="KEY=VALUE",
        help="dataset.path=... for another graph; hardware=cuda",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help=".csv or .parquet (default: predictions.csv, if there is none yet)",
    )
    parser.add_argument(
        "--nodes",
        metavar="IDS",
        help="only these nodes or graphs: ids joined by commas, or a file with one a line",
    )
    parser.add_argument(
        "--embeddings", action="store_true", help="write the last hidden layer instead"
    )
    parser.add_argument(
        "--top",
        type=int,
        metavar="K",
        help="for links: each source's best new targets (default: 10)",
    )
    parser.add_argument(
        "--pairs", type=Path, metavar="FILE", help="for links or edges: a table of source,target"
    )
    options = parser.parse_intermixed_args(arguments)
    if options.top is not None and options.top < 1:
        raise UserError(f"--top is {options.top}, but must be 1 or more.")
    if options.output is None:
        options.output = Path("predictions.csv")
        if options.output.exists():
            raise UserError("predictions.csv exists. Name that file or another with --output.")
    if options.output.suffix.lower() not in (".csv", ".parquet"):
        raise UserError(f"--output {options.output} must end in .csv or .parquet.")
    folder = RunFolder(options.run)
    tree = folder.read_config()
    schema = folder.read_schema()
    if folder.state.exists() and not folder.best.exists():
        raise UserError(
            f"{folder.best} is missing. This restores it: gnnscale resume {folder.path}"
        )
    if schema is None or not folder.best.exists():
        raise UserError(
            f"{folder.path} has no trained weights yet. Let it finish an epoch: gnnscale resume "
            f"{folder.path}"
        )
    prepare_environment()
    allow_own_classes()
    from gnnscale.jobs.prediction import Question, predict

    config = parse(_changed(tree, [word for word in options.changes if word != "dataset=files"]))
    question = Question(options.nodes, options.embeddings, options.top, options.pairs)
    count = predict(config, folder, schema, options.output, question)
    say(f"wrote {count:,} rows to {options.output}")


def _changed(tree: dict[str, Any], changes: list[str]) -> dict[str, Any]:
    keys = {word.partition("=")[0] for word in changes}
    device = "cuda" if "hardware=cuda" in changes else "cpu"
    tree["hardware"] = overrides.composed([f"hardware={device}"])["hardware"]
    if keys & {"dataset.path", "dataset.edges"} and "path" not in tree["dataset"]:
        tree["dataset"] = _as_files(tree["dataset"])
    if "path" in tree["dataset"]:  # an earlier release's run lacks the later keys
        tree["dataset"] = overrides.composed(["dataset=files"])["dataset"] | tree["dataset"]
    overrides.apply(
        tree, [word for word in changes if not word.startswith("hardware=")], CHANGEABLE
    )
    dataset = tree["dataset"]
    if "path" in dataset and tree["task"]["name"] in ("node", "graph"):
        dataset["split"] = dataset["examples"] = None
    if "dataset.path" in keys:  # the training graph's files must not be mixed into another's
        folder = Path(str(dataset["path"])).expanduser()
        for key, unset in {
            "edges": None,
            "nodes": None,
            "members": None,
            "features": "auto",
        }.items():
            if f"dataset.{key}" not in keys:
                dataset[key] = _alike_in(folder, dataset[key]) or unset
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
    blank = overrides.composed(["dataset=files"])["dataset"]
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
