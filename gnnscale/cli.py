"""The command. It imports no torch, so help and config errors are instant."""

import importlib.metadata
import os
import signal
import sys
import textwrap
from pathlib import Path
from typing import Any, NoReturn

import hydra
import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from gnnscale import overrides
from gnnscale.config import parse
from gnnscale.console import console
from gnnscale.errors import UserError
from gnnscale.launch import launch
from gnnscale.records import RunFolder

HELP = """\
gnnscale trains graph neural networks on graphs too big for full-batch training.

Usage: gnnscale [-m] [GROUP=CHOICE ...] [KEY=VALUE ...]

Groups
{groups}

Common keys
  seed  train.epochs  train.lr  model.hidden  model.layers  model.dropout
  sampler.batch_size  sampler.fanouts  hardware.threads  hydra.run.dir

Examples
  gnnscale                                       a generated graph; works offline
  gnnscale dataset=pubmed model=gcn sampler=cluster
  gnnscale model.layers=3 sampler.fanouts=[15,10,5]
  gnnscale -m sampler=full,neighbor seed=0,1,2   a sweep
  gnnscale experiment=pubmed_cluster_gcn         a published set-up
  gnnscale dataset=files dataset.path=graph.npz
  gnnscale sampler=cluster --cfg job             list every key, and run nothing
"""


class _RunFailed(Exception):
    """Already reported. Hydra goes on with a sweep, and raises it again at the end."""


def main() -> None:
    arguments = sys.argv[1:]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if "--help" in arguments or "-h" in arguments:
            print(_help(), end="")
        elif "--version" in arguments:
            print("gnnscale", importlib.metadata.version("gnnscale"))
        else:
            _train(arguments)
    except _RunFailed:
        sys.exit(1)
    except KeyboardInterrupt:
        _exit("Interrupted.", 130)
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        _exit(f"error: {overrides.explain(error)}", 2)
    except (UserError, OSError) as error:
        _exit(f"error: {error}", 2)


def _exit(message: str, code: int) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(code)


def _help() -> str:
    lines = (
        textwrap.fill(
            ", ".join(overrides.choices(group)),
            88,
            initial_indent=f"  {group:12}",
            subsequent_indent=" " * 14,
        )
        for group in overrides.GROUPS
    )
    return HELP.format(groups="\n".join(lines))


def _train(arguments: list[str]) -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that errors reach us, not Hydra's printer
    overrides.register_resolvers()
    sys.argv[1:] = overrides.for_hydra(arguments)
    hydra.main("pkg://gnnscale.conf", "config", version_base="1.3")(_job)()


def _job(composed: DictConfig) -> None:
    job = HydraConfig.get()
    folder, sweeping = RunFolder(Path(job.runtime.output_dir)), job.mode == RunMode.MULTIRUN
    if folder.state.exists():
        raise UserError(
            f"{folder.path} already holds a run. Choose another directory, or delete that one."
        )
    if sweeping:
        console.print(f"\nRun {job.job.num}: {' '.join(job.overrides.task)}", style="bold cyan")
    for leftover in (folder.result, folder.metrics):  # of a run that failed before its first epoch
        leftover.unlink(missing_ok=True)
    tree: Any = OmegaConf.to_container(composed, resolve=True)
    try:
        config = parse(tree)
    except UserError as error:
        folder.write_result("failed", str(error))
        config = None
    folder.write(folder.config, OmegaConf.to_yaml(_escaped(tree)).encode())
    result = launch(config, folder, sweeping) if config else folder.read_result() or {}
    if result["status"] != "finished":
        print(f"error: {result['error']}", file=sys.stderr)
        raise _RunFailed
    _summarise(result, folder)


def _escaped(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: _escaped(value) for key, value in node.items()}
    return overrides.escape(node) if isinstance(node, str) else node


def _summarise(result: dict[str, Any], folder: RunFolder) -> None:
    seconds, memory = result["seconds"], result["peak_memory_mib"]
    phases = ", ".join(
        f"{phase} {seconds[phase]:.1f}" for phase in ("prepare", "train", "evaluate")
    )
    console.print(
        f"test {result['metric']} {result['test']:.4f}, val {result['val']:.4f} at epoch {result['best_epoch']} of {result['epochs']}",
        style="bold green",
    )
    console.print(f"{seconds['total']:.1f} s in all ({phases})")
    console.print(
        f"peak memory: {memory['working']:,.0f} MiB working, {memory['host']:,.0f} MiB resident"
    )
    console.print(f"saved in {folder.path}")
