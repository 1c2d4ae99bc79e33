"""Start or resume one run in its directory, and tell the user how it went."""

import sys
from contextlib import nullcontext
from typing import Any

from gnnscale import overrides
from gnnscale.config import Config, parse
from gnnscale.console import console
from gnnscale.errors import UserError
from gnnscale.launch import launch, outside_rank
from gnnscale.records import RunFolder

# Keys that may change when a run is resumed: those that leave its weights and data as they are.
RESUMABLE = (
    "hardware.",
    "train.epochs",
    "train.max_steps",
    "train.patience",
    "train.lr",
    "sampler.batch_size",
)


def start(tree: dict[str, Any], folder: RunFolder, one_of_many: bool = False) -> dict[str, Any]:
    if outside_rank():
        return _run(parse(tree), folder, one_of_many)
    with folder.claimed():
        if folder.state.exists():
            raise UserError(
                f"{folder.path} already holds a run. Choose another directory, or go on with "
                "gnnscale resume."
            )
        if folder.config.exists():
            folder.read_config()  # a file of that name that is not a run's is not ours to replace
        folder.result.unlink(missing_ok=True)
        try:
            config = parse(tree)
        except UserError as error:
            return folder.write_result("failed", str(error))
        finally:
            folder.write_config(tree)
        return _run(config, folder, one_of_many)


def resume(folder: RunFolder, changes: list[str], one_of_many: bool = False) -> dict[str, Any]:
    tree, result = folder.read_config(), folder.read_result()
    if result and result["status"] == "finished" and not changes:
        return result
    overrides.apply(tree, changes, RESUMABLE)
    config = parse(tree)
    with nullcontext() if outside_rank() else folder.claimed():
        if not outside_rank():
            folder.result.unlink(missing_ok=True)  # it would outlive the weights that it describes
            folder.write_config(tree)
        return _run(config, folder, one_of_many)


def _run(config: Config, folder: RunFolder, one_of_many: bool) -> dict[str, Any]:
    outcome = launch(config, folder, one_of_many)
    if outside_rank():
        return {"status": outcome.status, "error": outcome.error}
    return folder.write_result(outcome.status, outcome.error, **outcome.measured)


def conclude(result: dict[str, Any], folder: RunFolder, alone: bool) -> None:
    """A failure ends the command only if the run is `alone`. An interruption always does."""
    if result["status"] == "interrupted":
        console.print(f"To go on: gnnscale resume {folder.path if alone else folder.path.parent}")
        raise KeyboardInterrupt
    if result["status"] != "finished":
        print(f"error: {result['error']}", file=sys.stderr)
        if alone:
            sys.exit(1)
    elif not outside_rank():
        _summarise(result, folder)


def _summarise(result: dict[str, Any], folder: RunFolder) -> None:
    seconds, memory = result["seconds"], result["peak_memory_mib"]
    scores = ", ".join(
        f"{name} {value:.4f}" for name, value in result["test_scores"].items() if value is not None
    )
    console.print(
        f"test {scores} (val {result['val']:.4f}, at epoch {result['best_epoch']} of "
        f"{result['epochs']})",
        style="bold green",
    )
    for path, weight in result.get("metapath_weights", {}).items():
        console.print(f"  {path}: weight {weight:.2f}")
    phases = ", ".join(
        f"{phase} {seconds.get(phase) or 0:.1f}" for phase in ("prepare", "train", "evaluate")
    )
    console.print(f"{seconds['total']:.1f} s in all ({phases})")
    console.print(
        f"peak memory: {memory['working']:,.0f} MiB working, {memory['host']:,.0f} MiB resident"
    )
    console.print(f"saved in {folder.path}")
