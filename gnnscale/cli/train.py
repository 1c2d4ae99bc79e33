"""`gnnscale [-m] OVERRIDES`: one run, or a sweep."""

import importlib.metadata
import math
import os
import sys
import textwrap
from contextlib import chdir
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from gnnscale.cli.main import COMMANDS
from gnnscale.cli.running import conclude, resume, start
from gnnscale.config import overrides
from gnnscale.core.metrics import merit
from gnnscale.errors import UserError, explain
from gnnscale.jobs.launch import Launcher, torchrun_rank
from gnnscale.runs.folder import RunFolder
from gnnscale.runs.result import Result
from gnnscale.runtime.console import say

HELP = """\
gnnscale trains graph neural networks on graphs too big for full-batch training.

Usage
  gnnscale [-m] [GROUP=CHOICE ...] [KEY=VALUE ...]     train; -m sweeps over lists
  gnnscale tune [KEY=VALUE ...] [tune.minutes=10]      search for the best model
  gnnscale inspect [dataset=...]                       a graph's statistics
  gnnscale predict RUN [dataset.path=...] -o FILE      labels, links or embeddings
  gnnscale evaluate RUN dataset.path=...               scores on newly labelled data
  gnnscale explain RUN [--nodes IDS]                   the columns and neighbours that matter
  gnnscale resume DIR                                  go on after an interruption
  gnnscale report DIR ... [-o FILE]                    compare runs

Groups
{groups}

Common keys
  seed  train.epochs  train.lr  model.hidden  model.layers  model.dropout
  sampler.batch_size  sampler.fanouts  task.metric  hardware.memory  hydra.run.dir

Examples
  gnnscale                                             a generated graph; works offline
  gnnscale dataset=pubmed model=gcn sampler=cluster
  gnnscale model=sage model.layers=3 sampler.fanouts=[15,10,5]
  gnnscale -m sampler=full,neighbor,cluster seed=0,1,2
  gnnscale experiment=pubmed_cluster_gcn               a published set-up
  gnnscale dataset=files dataset.path=my_graph/ dataset.label=category
  gnnscale task=link dataset=files dataset.edges=purchases.csv
  gnnscale task=graph dataset=files dataset.path=molecules/
  gnnscale dataset=files dataset.path=tables/ dataset.examples=churn.csv dataset.time=date
  gnnscale sampler=auto hardware.memory=4GiB
  gnnscale sampler=cluster --cfg job                   list every key, and run nothing
"""


def main(arguments: list[str], resuming: bool = False) -> None:
    if "--help" in arguments or "-h" in arguments:
        print(HELP.format(groups="\n".join(map(_group_help, overrides.GROUPS))), end="")
    elif "--version" in arguments:
        print("gnnscale", importlib.metadata.version("gnnscale"))
    else:
        _train(arguments, resuming)


def _train(arguments: list[str], resuming: bool) -> None:
    launcher = Launcher()
    if not any(word.startswith(("-", "hydra.mode")) for word in arguments):
        launcher.start_early()
    # Hydra calls it only for a sweep, which a config file can ask for too.
    ours = [f"+hydra.callbacks.sweep={{_target_:gnnscale.cli.sweep.Sweep,resuming:{resuming}}}"]
    if torchrun_rank():  # only the first rank makes a directory
        ours.append("hydra.run.dir=.")
    sys.argv[1:] = overrides.for_hydra([*arguments, *ours], COMMANDS)

    def job(composed: DictConfig) -> float | None:
        return _job(composed, launcher, resuming)

    with overrides.explained():
        hydra.main("pkg://gnnscale.conf", "config", version_base="1.3")(job)()


def _group_help(group: str) -> str:
    return textwrap.fill(
        ", ".join(overrides.choices(group)),
        88,
        initial_indent=f"  {group:12}",
        subsequent_indent=" " * 14,
    )


def _tree(composed: DictConfig) -> dict[str, Any]:
    return overrides.resolved(composed, HydraConfig.get().overrides.task)


def _sweep_job(composed: DictConfig, folder: RunFolder, title: str, resuming: bool) -> Result:
    """A sweep starts with no trained run, so one there now was requeued, or is another job's."""
    place = folder.place_in_sweep
    if not (folder.is_run and (resuming or folder.has_learned)):
        return start(_tree(composed), folder, Launcher(forks=True), title)
    if place.exists() and place.read_bytes() != os.fsencode(title):
        raise UserError(
            f"{folder.path} already holds another of the sweep's runs. Give each a directory of "
            "its own, with hydra.sweep.subdir."
        )
    return resume(folder, [], Launcher(forks=True))


def _job(composed: DictConfig, launcher: Launcher, resuming: bool) -> float | None:
    """Returns the validation score, negated if it is an error, for a sweeper that searches."""
    job = HydraConfig.get()
    folder = RunFolder(Path(job.runtime.output_dir))
    is_alone = job.mode != RunMode.MULTIRUN
    # Paths and classes are named from where the command was typed, whatever hydra.job.chdir says.
    with chdir(job.runtime.cwd):
        try:
            if is_alone:
                result = start(_tree(composed), folder, launcher)
            else:
                title = f"Run {job.job.num}: {' '.join(job.overrides.task)}"
                say(f"\n{title}", "bold cyan")
                result = _sweep_job(composed, folder, title, resuming)
        except (UserError, OSError) as error:  # or Hydra would add words of its own
            result = Result("failed", explain(error))
    conclude(result, folder, is_alone)
    if result.status != "finished" or result.val is None:
        return -math.inf
    return merit(result.metric, result.val)
