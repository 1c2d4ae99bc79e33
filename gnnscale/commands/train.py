"""`gnnscale [-m] OVERRIDES`: one run, or a sweep."""

import importlib.metadata
import sys
import textwrap
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from gnnscale import overrides
from gnnscale.commands.running import conclude, resume, start
from gnnscale.console import console
from gnnscale.errors import UserError
from gnnscale.launch import outside_rank
from gnnscale.records import RunFolder

HELP = """\
gnnscale trains graph neural networks on graphs too big for full-batch training.

Usage
  gnnscale [-m] [GROUP=CHOICE ...] [KEY=VALUE ...]     train; -m sweeps over lists
  gnnscale inspect [dataset=...]                       a graph's statistics
  gnnscale predict RUN [dataset.path=...] -o FILE      labels or embeddings
  gnnscale resume RUN_OR_SWEEP                         go on after an interruption
  gnnscale report DIR ... [-o FILE]                    compare runs

Groups
{groups}

Common keys
  seed  train.epochs  train.lr  model.hidden  model.layers  model.dropout
  sampler.batch_size  sampler.fanouts  hardware.memory  hydra.run.dir

Examples
  gnnscale                                             a generated graph; works offline
  gnnscale dataset=pubmed model=gcn sampler=cluster
  gnnscale model.layers=3 sampler.fanouts=[15,10,5]
  gnnscale -m sampler=full,neighbor,cluster seed=0,1,2
  gnnscale experiment=pubmed_cluster_gcn               a published set-up
  gnnscale dataset=files dataset.path=my_graph/ dataset.label=category
  gnnscale sampler=auto hardware.memory=4GiB
  gnnscale sampler=cluster --cfg job                   list every key, and run nothing
"""


def main(arguments: list[str], resuming: bool = False) -> None:
    if "--help" in arguments or "-h" in arguments:
        print(HELP.format(groups="\n".join(map(_group_help, overrides.GROUPS))), end="")
    elif "--version" in arguments:
        print("gnnscale", importlib.metadata.version("gnnscale"))
    else:
        sweep = [
            f"+hydra.callbacks.sweep={{_target_:gnnscale.commands.sweep.Sweep,resuming:{resuming}}}"
        ] * overrides.is_sweep(arguments)
        # Only the first rank makes a directory.
        elsewhere = ["hydra.run.dir=."] * bool(outside_rank())
        sys.argv[1:] = overrides.for_hydra([*arguments, *sweep, *elsewhere])

        def job(composed: DictConfig) -> None:
            _job(composed, resuming)

        with overrides.explained():
            hydra.main("pkg://gnnscale.conf", "config", version_base="1.3")(job)()


def _group_help(group: str) -> str:
    return textwrap.fill(
        ", ".join(overrides.choices(group)),
        88,
        initial_indent=f"  {group:12}",
        subsequent_indent=" " * 14,
    )


def _job(composed: DictConfig, resuming: bool) -> None:
    job = HydraConfig.get()
    folder = RunFolder(Path(job.runtime.output_dir))
    if job.mode != RunMode.MULTIRUN:
        try:
            conclude(start(overrides.resolved(composed), folder), folder, alone=True)
        except (UserError, OSError) as error:  # or Hydra would add words of its own
            sys.exit(f"error: {error}")
        return
    console.print(f"\nRun {job.job.num}: {' '.join(job.overrides.task)}", style="bold cyan")
    try:
        if resuming and folder.config.exists():
            result: dict[str, Any] = resume(folder, [], one_of_many=True)
        else:
            result = start(overrides.resolved(composed), folder, one_of_many=True)
        conclude(result, folder, alone=False)
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
