"""A fresh process for each rank, so that no peak, crash or kill carries over to the next run."""

import gc
import multiprocessing
import os
import re
import signal
import sys
import tempfile
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from gnnscale.config import Config
from gnnscale.environment import prepare_environment
from gnnscale.job import RANK_LOST, Job, Outcome, out_of_memory
from gnnscale.memory import MIB, read_mib
from gnnscale.records import RunFolder

WATCH_SECONDS = 0.005  # between looks at a process that has a budget
GRACE_SECONDS = 15  # that a process gets to save and stop
_TORCHRUN = {"RANK": "0", "WORLD_SIZE": "1", "LOCAL_RANK": "0", "LOCAL_WORLD_SIZE": "1"}

_early: list["_Process"] = []


def outside_rank() -> int | None:
    """This command's rank, if torchrun started it."""
    return (
        int(os.environ["RANK"])
        if {"RANK", "WORLD_SIZE", "MASTER_ADDR"} <= os.environ.keys()
        else None
    )


def start_early() -> None:
    """Let a process load torch while this one is still composing the config."""
    _early.append(_Process(one_of_many=False))


def launch(config: Config, folder: RunFolder, one_of_many: bool) -> Outcome:
    """Run to the end. The runs of a sweep fork from a server that has torch loaded."""
    count, now = config.hardware.processes, time.time()
    with tempfile.TemporaryDirectory() as scratch:
        jobs = [
            Job(config, folder, now, rank, count, rank, count, f"file://{scratch}/ranks")
            for rank in range(count)
        ]
        if outside_rank() is not None:
            given = (os.environ.get(name, default) for name, default in _TORCHRUN.items())
            jobs = [Job(config, folder, now, *map(int, given))]  # type: ignore[arg-type]
        processes = [_early.pop() if _early else _Process(one_of_many) for _ in jobs]
        for process, job in zip(processes, jobs, strict=True):
            process.give(job)
        _supervise(processes)
    outcomes = [process.outcome for process in processes if process.outcome]
    # The cause, and not the other ranks' noticing it.
    cause = min(
        outcomes, key=lambda outcome: (outcome.status == "finished", outcome.error == RANK_LOST)
    )
    return Outcome(cause.status, cause.error, outcomes[0].measured)


class _Process:
    def __init__(self, one_of_many: bool) -> None:
        prepare_environment()
        multiprocessing.set_start_method("forkserver" if one_of_many else "spawn", force=True)
        multiprocessing.set_forkserver_preload(["gnnscale.preload"])
        self.kills = _oom_kills()
        self.outcome: Outcome | None = None
        self.pipe, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.Process(target=_enter, args=(theirs,), daemon=True)
        self.process.start()
        theirs.close()

    def give(self, job: Job) -> None:
        self.job = job
        with suppress(ConnectionError):  # `look` finds out how it died
            self.pipe.send(job)

    def look(self) -> None:
        """Collect the outcome if there is one, and hold the process to its budget."""
        if self.pipe.poll():
            with suppress(EOFError, ConnectionError):
                self.outcome = self.pipe.recv()
            self.process.join()
            self.outcome = self.outcome or self._death()
        elif self.job.budget and self.job.config.hardware.name == "cpu":
            with suppress(OSError):
                if (
                    read_mib(f"/proc/{self.process.pid}/status").get("RssAnon", 0) * MIB
                    > self.job.budget
                ):
                    self.kill(Outcome("out_of_memory", out_of_memory(self.job.config)))

    def kill(self, outcome: Outcome) -> None:
        self.process.kill()
        self.process.join()
        self.outcome = outcome

    def _death(self) -> Outcome:
        code, who = (
            self.process.exitcode or 0,
            f"Rank {self.job.rank}" if self.job.ranks > 1 else "The run",
        )
        if code == -signal.SIGKILL and _oom_kills() > self.kills:
            return Outcome("out_of_memory", out_of_memory(self.job.config))
        how = (
            f"was killed by {signal.Signals(-code).name}"
            if code < 0
            else f"exited with code {code}"
        )
        return Outcome("failed", f"{who} {how}. Go on from its last epoch with gnnscale resume.")


def _supervise(processes: list[_Process]) -> None:
    """Until every process has an outcome.

    Once one fails or the user interrupts, the rest are stopped.
    """
    asked: list[int] = []
    usual = {
        number: signal.signal(number, lambda number, _: asked.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    deadline = None
    try:
        while running := [process for process in processes if not process.outcome]:
            wait(
                [process.pipe for process in running],
                WATCH_SECONDS if running[0].job.budget else 0.1,
            )
            for process in running:
                process.look()
            running = [process for process in running if not process.outcome]
            failed = any(
                process.outcome and process.outcome.status != "finished" for process in processes
            )
            if (asked or failed) and deadline is None:
                deadline = time.monotonic() + GRACE_SECONDS
                for process in running if asked else []:
                    process.process.terminate()
            if deadline and (time.monotonic() > deadline or len(asked) > 1):
                for process in running:
                    process.kill(Outcome("failed", RANK_LOST))
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
    for process in processes if asked else []:
        if process.outcome:  # even a finished one, so that a sweep stops
            process.outcome = Outcome(
                "interrupted", "The run was interrupted.", process.outcome.measured
            )


def _enter(pipe: Connection) -> None:
    # A terminal sends Ctrl-C to every process. Only the parent's word counts, and it is SIGTERM.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_follow_parent, daemon=True).start()
    sys.path.append(str(Path.cwd()))  # a user's own samplers and layers
    multiprocessing.set_start_method("fork", force=True)  # else a lock of Numba's outlives the run
    gc.disable()  # collecting among what imports make would take a fifth of their time
    from gnnscale.worker import work

    gc.freeze()
    gc.enable()
    try:
        job = pipe.recv()
    except EOFError:  # the config was refused
        os._exit(0)
    if job.rendezvous.startswith("file:"):
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    signal.signal(signal.SIGTERM, _interrupt)
    pipe.send(work(job))
    sys.stdout.flush()
    os._exit(0)  # unloading torch would take a third of a second


def _interrupt(*_: Any) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second must not cut the saving short
    raise KeyboardInterrupt


def _follow_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _oom_kills() -> int:
    return sum(map(int, re.findall(r"oom_kill (\d+)", Path("/proc/vmstat").read_text())))
