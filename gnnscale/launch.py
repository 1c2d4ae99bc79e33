"""Give a run a fresh process, so that no peak, crash or kill carries over to the next."""

import multiprocessing
import os
import re
import signal
import sys
import threading
import time
from pathlib import Path
from typing import Any

from gnnscale.config import Config
from gnnscale.console import console
from gnnscale.folders import cache_folder
from gnnscale.records import RunFolder

OUT_OF_MEMORY = "The system killed the run for lack of memory. Lower sampler.batch_size or model.hidden, or pick another sampler."


def launch(config: Config, folder: RunFolder, one_of_many: bool) -> dict[str, Any]:
    """Run to the end, and return the result. Runs of a sweep fork from a server that has torch loaded."""
    _prepare_environment()
    context: Any = multiprocessing.get_context("forkserver" if one_of_many else "spawn")
    context.set_forkserver_preload(["gnnscale.worker"])
    process = context.Process(target=_enter, args=(config, folder, time.time()))
    kills, interrupted = _oom_kills(), False
    process.start()
    while process.exitcode is None:
        try:
            process.join()
        except KeyboardInterrupt:
            interrupted = True
            process.terminate()
    if not folder.result.exists():
        if interrupted:
            folder.write_result("interrupted", "The run was interrupted.")
        elif process.exitcode == -signal.SIGKILL and _oom_kills() > kills:
            folder.write_result("out_of_memory", OUT_OF_MEMORY)
        elif process.exitcode < 0:
            folder.write_result(
                "failed", f"The run was killed by {signal.Signals(-process.exitcode).name}."
            )
        else:
            folder.write_result("failed", f"The run's process exited with code {process.exitcode}.")
    if interrupted:
        raise KeyboardInterrupt
    return folder.read_result() or {}


def _prepare_environment() -> None:
    """Settings that torch and Numba read as they load."""
    os.environ.setdefault(
        "THP_MEM_ALLOC_ENABLE", "1"
    )  # page faults would cost as much as the kernels
    kernels = Path(__file__).parent / "ops" / "cpu"
    if not os.access(kernels, os.W_OK):
        os.environ.setdefault("NUMBA_CACHE_DIR", str(cache_folder() / "kernels"))
    cache = Path(os.environ.get("NUMBA_CACHE_DIR", kernels))
    if not any(cache.rglob("tiles.*.nbi")):
        console.print("Compiling the CPU kernels (once, about a minute)")


def _enter(config: Config, folder: RunFolder, started: float) -> None:
    # A terminal sends Ctrl-C to both processes. Only the parent's word counts, and it is SIGTERM.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_follow_parent, daemon=True).start()
    sys.path.append(str(Path.cwd()))  # a user's own samplers and layers
    from gnnscale.worker import work

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    work(config, folder, started)
    sys.stdout.flush()
    os._exit(0)  # unloading torch would take a third of a second


def _follow_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _oom_kills() -> int:
    return sum(map(int, re.findall(r"oom_kill (\d+)", Path("/proc/vmstat").read_text())))
