"""Start or resume one run in its directory, and tell the user how it went."""

import os
import sys
from contextlib import suppress
from typing import Any

from gnnscale.config import overrides
from gnnscale.config.groups import key_of
from gnnscale.config.settings import Config, parse
from gnnscale.core.metrics import merit
from gnnscale.errors import UserError
from gnnscale.jobs.job import SEE_LOG
from gnnscale.jobs.launch import Launcher, torchrun_rank
from gnnscale.runs.folder import RunFolder
from gnnscale.runs.result import Result
from gnnscale.runtime.console import complain, say, warn

# Keys that may change when a run is resumed: those that leave its weights and data as they are.
RESUMABLE = (
    "hardware.",
    "train.epochs",
    "train.max_steps",
    "train.patience",
    "train.lr",
    "sampler.batch_size",
)


def start(tree: dict[str, Any], folder: RunFolder, launcher: Launcher, title: str = "") -> Result:
    """`title` tells a sweep's run from the others."""
    if torchrun_rank():
        return _follow(_parsed(tree), folder, launcher)
    with folder.claimed():
        folder.check_is_free()
        folder.result.unlink(missing_ok=True)
        folder.write_config(tree)
        folder.log.touch()
        if title:
            folder.place_in_sweep.write_bytes(os.fsencode(title))
        try:
            config = _parsed(tree)
        except UserError as error:
            result = Result("failed", str(error))
            folder.write_result(result)
            return result
        return _run(config, folder, launcher, is_new=True)


def resume(folder: RunFolder, changes: list[str], launcher: Launcher) -> Result:
    tree = folder.read_config()
    result = folder.read_result()
    lacks_decision = bool(result and result.task.get("decides")) and not folder.decision.exists()
    can_restore_best = folder.state.exists() and (lacks_decision or not folder.best.exists())
    if result and result.status == "finished" and not changes and not can_restore_best:
        return result
    overrides.apply(tree, changes, RESUMABLE)
    if "given" in tree:  # its recipe is still to be picked
        tree["given"] = [*tree["given"], *map(key_of, changes)]
    config = _parsed(tree)
    if torchrun_rank():
        return _follow(config, folder, launcher)
    with folder.claimed():
        if not folder.is_run:
            raise UserError(f"{folder.path} holds a config, but no run. Start one with gnnscale.")
        if folder.has_learned and not folder.state.exists():
            raise UserError(
                f"{folder.state} is missing, so the run would start over and replace what it has. "
                "Restore it, or start a new run."
            )
        return _run(config, folder, launcher, is_new=False)


def _parsed(tree: dict[str, Any]) -> Config:
    config = parse(tree)
    if torchrun_rank() is not None and config.hardware.processes > 1:
        raise UserError(
            "Under torchrun, --nproc-per-node sets the processes. Remove hardware.processes."
        )
    return config


def _run(config: Config, folder: RunFolder, launcher: Launcher, is_new: bool) -> Result:
    result, has_begun, tracebacks, _ = launcher(config, folder)
    if is_new or has_begun:
        with suppress(OSError), folder.log.open("a") as log:  # the disk may be full
            log.writelines(tracebacks)
        folder.write_result(result)
    else:
        _show_unexpected(result, tracebacks)
    return result


def _follow(config: Config, folder: RunFolder, launcher: Launcher) -> Result:
    """Be one of torchrun's later ranks, which write no file."""
    result, _, tracebacks, _ = launcher(config, folder)
    _show_unexpected(result, tracebacks)
    return result


def _show_unexpected(result: Result, tracebacks: list[str]) -> None:
    """With no log to write to, the traceback of a fault in the code goes to the user."""
    if result.error and result.error.endswith(SEE_LOG):
        result.error = result.error.removesuffix(SEE_LOG)
        sys.stderr.writelines(tracebacks)


def conclude(result: Result, folder: RunFolder, alone: bool) -> None:
    """A failure ends the command only if the run is `alone`. An interruption always does."""
    if result.status == "interrupted":
        say(f"To go on: gnnscale resume {folder.path if alone else folder.path.parent}")
        raise KeyboardInterrupt
    if result.status != "finished":
        complain(result.error)
        if alone:
            sys.exit(1)
    elif not torchrun_rank():
        _summarise(result, folder)


def _summarise(result: Result, folder: RunFolder) -> None:
    seconds = result.seconds
    memory = result.peak_memory_mib
    scores = ", ".join(
        f"{name} {value:.4f}" for name, value in result.test_scores.items() if value is not None
    )
    val = f"val {result.metric} {result.val:.4f}"
    say(f"test {scores} ({val}, at epoch {result.best_epoch} of {result.epochs})", "bold green")
    if result.test is None:
        warn(f"The test's {result.metric} is undefined, since its labels are all alike.")
    _describe_positives(result)
    _compare(result)
    for title, finding in result.findings.items():
        say(f"{title.replace('_', ' ')}:")
        for name, value in finding.items():
            say(f"  {name}: {value:.2f}")
    say(
        f"{seconds.total:.1f} s in all (prepare {seconds.prepare or 0:.1f}, train "
        f"{seconds.train or 0:.1f}, evaluate {seconds.evaluate or 0:.1f})"
    )
    say(f"peak memory: {memory.working:,.0f} MiB working, {memory.host:,.0f} MiB resident")
    say(f"saved in {folder.path}")


def _describe_positives(result: Result) -> None:
    if (name := result.task.get("positive")) is None:
        return
    scores = result.test_by_class[name]
    right = round((scores["recall"] or 0) * (scores["examples"] or 0))
    say(
        f"'{name}' is said from a probability of {result.task['threshold']:.3g}: for "
        f"{scores['predicted']:,} test examples, and for {right:,} of the {scores['examples']:,} "
        "that have it"
    )


def _compare(result: Result) -> None:
    scores = {name: score for name, score in result.baselines.items() if score is not None}
    if not scores or result.test is None:
        return
    listed = ", ".join(f"{name} {score:.4f}" for name, score in scores.items())
    say(f"baselines, in test {result.metric}: {listed}")
    ours = merit(result.metric, result.test)
    if unbeaten := [name for name in scores if merit(result.metric, scores[name]) >= ours]:
        warn(f"This model does not beat the baseline {' or '.join(unbeaten)}.")
