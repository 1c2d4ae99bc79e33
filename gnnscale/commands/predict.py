"""`gnnscale predict RUN`: a label or an embedding for each node."""

import argparse
import sys
from pathlib import Path
from typing import Any

from gnnscale import overrides
from gnnscale.config import parse
from gnnscale.console import console
from gnnscale.environment import prepare_environment
from gnnscale.errors import UserError
from gnnscale.records import RunFolder

# How a graph's files are named and read may change. What the model learned from may not.
CHANGEABLE = (
    "hardware",
    *(
        f"dataset.{key}"
        for key in (
            "path",
            "edges",
            "nodes",
            "root",
            "features",
            "id",
            "source",
            "target",
            "weight",
            "decimal",
            "_target_",
        )
    ),
)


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
        "--nodes", metavar="IDS", help="only these: ids joined by commas, or a file with one a line"
    )
    parser.add_argument(
        "--embeddings", action="store_true", help="write the last hidden layer instead"
    )
    options = parser.parse_intermixed_args(arguments)
    if options.output is None:
        options.output = Path("predictions.csv")
        if options.output.exists():
            raise UserError("predictions.csv exists. Name that file or another with --output.")
    if options.output.suffix.lower() not in (".csv", ".parquet"):
        raise UserError(f"--output {options.output} must end in .csv or .parquet.")
    folder = RunFolder(options.run)
    config = parse(
        _changed(
            folder.read_config(), [word for word in options.changes if word != "dataset=files"]
        )
    )
    record = folder.read_dataset()
    if record is None or not folder.best.exists():
        raise UserError(
            f"{folder.path} has no trained weights yet. Let it finish an epoch: gnnscale resume "
            f"{folder.path}"
        )
    prepare_environment()
    sys.path.append(str(Path.cwd()))
    from gnnscale.prediction import predict

    count = predict(config, folder, record, options.output, options.nodes, options.embeddings)
    console.print(f"wrote {count:,} rows to {options.output}")


def _changed(tree: dict[str, Any], changes: list[str]) -> dict[str, Any]:
    keys, dataset = {word.partition("=")[0] for word in changes}, tree["dataset"]
    device = "cuda" if "hardware=cuda" in changes else "cpu"
    tree["hardware"] = overrides.composed([f"hardware={device}"])["hardware"]
    if keys & {"dataset.path", "dataset.edges"} and "path" not in dataset:
        if dataset.get("normalize"):
            raise UserError(
                f"The run scaled {dataset['name']}'s features, which other files would not be. "
                "Train with dataset.normalize=false."
            )
        blank = overrides.composed(["dataset=files"])["dataset"]
        tree["dataset"] = dataset = blank | {
            key: dataset[key]
            for key in ("directed", "features", "virtual_node", "virtual_edges")
            if key in dataset
        }
    overrides.apply(
        tree, [word for word in changes if not word.startswith("hardware=")], CHANGEABLE
    )
    if "path" in dataset:
        dataset["split"] = None
    if "dataset.path" in keys:  # the training graph's files must not be mixed into another's
        for key in ("edges", "nodes", "features"):
            if f"dataset.{key}" not in keys:
                dataset[key] = _alike_in(Path(dataset["path"]).expanduser(), dataset[key]) or (
                    "auto" if key == "features" else None
                )
    return tree


def _alike_in(folder: Path, setting: Any) -> Any:
    """The setting with its files replaced by those of the same names in the folder, or None if one
    is missing.
    """
    if isinstance(setting, dict):
        files = {name: _alike_in(folder, file) for name, file in setting.items()}
        return files if all(files.values()) else None
    if not isinstance(setting, str) or not Path(setting).is_absolute():
        return setting
    return str(folder / Path(setting).name) if (folder / Path(setting).name).exists() else None
