"""A fresh process for each rank, so that no peak, crash or kill carries over to the next run."""

import multiprocessing
import os
import signal
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import wait
from typing import NamedTuple

from gnnscale.config.settings import Config
from gnnscale.jobs.entry import enter
from gnnscale.jobs.job import RANK_LOST, Job, Outcome, Stage
from gnnscale.runs.folder import RunFolder
from gnnscale.runs.result import Result
from gnnscale.runtime import limits, resident, signals
from gnnscale.runtime.environment import prepare_environment

WATCH_SECONDS = 0.005  # between looks at a process that has a budget
GRACE_SECONDS = 15  # that a process gets to save and stop
_TORCHRUN = {"RANK": "0", "WORLD_SIZE": "1", "LOCAL_RANK": "0", "LOCAL_WORLD_SIZE": "1"}


class Ending(NamedTuple):
    result: Result
    has_begun: bool  # or it was refused, and wrote nothing
    tracebacks: list[str]
    by_user: bool  # whether they interrupted it


def torchrun_rank() -> int | None:
    """This command's rank, if torchrun started it."""
    if {"RANK", "WORLD_SIZE", "MASTER_ADDR"} <= os.environ.keys():
        return int(os.environ["RANK"])
    return None


class Launcher:
    """The runs of a sweep fork from a server that has torch loaded."""

    def __init__(self, forks: bool = False) -> None:
        self.forks = forks
        self.waiting: list[_Process] = []

    def start_early(self) -> None:
        """Let a process load torch while this one is still composing the config."""
        self.waiting.append(_Process(self.forks))

    def __call__(
        self, config: Config, folder: RunFolder, should_stop: Callable[[], bool] | None = None
    ) -> Ending:
        """Run to the end. A run that `should_stop` is asked about is a search's trial."""
        with tempfile.TemporaryDirectory() as scratch:
            processes = []
            for job in _jobs(config, folder, f"file://{scratch}/ranks"):
                processes.append(self.waiting.pop() if self.waiting else _Process(self.forks))
                processes[-1].give(replace(job, is_trial=should_stop is not None))
            was_interrupted = _supervise(processes, should_stop)
        outcomes = [(each.job.rank, each.outcome) for each in processes if each.outcome]
        results = [outcome.result for _, outcome in outcomes]
        # The cause, and not the other ranks' noticing it.
        cause = min(results, key=lambda each: (each.status == "finished", each.error == RANK_LOST))
        if was_interrupted:  # even a finished one, so that a sweep stops
            cause = Result("interrupted", "The run was interrupted.")
        return Ending(
            replace(results[0], status=cause.status, error=cause.error),
            processes[0].stage is Stage.BEGUN,
            [f"Rank {rank} failed.\n{each.traceback}" for rank, each in outcomes if each.traceback],
            was_interrupted,
        )


def _jobs(config: Config, folder: RunFolder, rendezvous: str) -> list[Job]:
    now = time.time()
    if torchrun_rank() is not None:
        rank, ranks, local_rank, local_ranks = (
            int(os.environ.get(name, default)) for name, default in _TORCHRUN.items()
        )
        return [Job(config, folder, now, rank, ranks, local_rank, local_ranks)]
    count = config.hardware.processes
    return [Job(config, folder, now, rank, count, rank, count, rendezvous) for rank in range(count)]


class _Process:
    def __init__(self, forks: bool) -> None:
        self.forks = forks
        self.kills = limits.oom_kills()
        self.stage: Stage | None = None
        self.outcome: Outcome | None = None
        self._start(may_retire=True)

    def _start(self, may_retire: bool) -> None:
        prepare_environment()
        multiprocessing.set_start_method("forkserver" if self.forks else "spawn", force=True)
        multiprocessing.set_forkserver_preload(["gnnscale.jobs.preload"])
        self.pipe, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.Process(target=enter, args=(theirs, may_retire), daemon=True)
        self.process.start()
        theirs.close()

    def give(self, job: Job) -> None:
        self.job = job
        with suppress(ConnectionError):  # `look` finds out how it died
            self.pipe.send(job)

    def look(self) -> None:
        """Take what the process has to say, and hold it to its budget."""
        budget = self.job.host_budget
        if self.pipe.poll():
            self._listen()
        elif self.stage and budget and resident.private_bytes_of(self.process.pid or 0) > budget:
            self.kill(self.job.out_of_memory())

    def _listen(self) -> None:
        message = None
        with suppress(EOFError, ConnectionError):
            message = self.pipe.recv()
        if message in (Stage.LOADED, Stage.BEGUN):
            self.stage = message
            return
        if message is Stage.OVERFLOWED:
            self.kill(self.job.out_of_memory())
            return
        self.process.join()
        if message is Stage.COMPILED:
            self._start(may_retire=False)
            self.give(self.job)
        else:
            self.outcome = message or Outcome(self._death())

    def kill(self, result: Result) -> None:
        self.process.kill()
        self.process.join()
        with suppress(EOFError, ConnectionError):  # it may have begun since the last look
            if self.pipe.poll() and self.pipe.recv() is Stage.BEGUN:
                self.stage = Stage.BEGUN
        self.outcome = Outcome(result)

    def _death(self) -> Result:
        code = self.process.exitcode or 0
        if code == -signal.SIGKILL and limits.oom_kills() > self.kills:
            return self.job.out_of_memory()
        who = f"Rank {self.job.rank}" if self.job.ranks > 1 else "The run"
        how = f"exited with code {code}"
        if code < 0:
            how = f"was killed by {signal.Signals(-code).name}"
        return Result("failed", f"{who} {how}. Go on from its last epoch with gnnscale resume.")


def _supervise(processes: list[_Process], should_stop: Callable[[], bool] | None) -> bool:
    """Wait until every process has an outcome, and return whether the user interrupted.

    Once one fails or the user interrupts, the rest are stopped.
    """
    job = processes[0].job
    is_watched = job.config.hardware.memory and not job.on_gpu
    deadline = None
    with signals.noted(signal.SIGINT, signal.SIGTERM) as requests:
        while running := [process for process in processes if not process.outcome]:
            wait([process.pipe for process in running], WATCH_SECONDS if is_watched else 0.1)
            for process in running:
                process.look()
            running = [process for process in running if not process.outcome]
            outcomes = [process.outcome for process in processes if process.outcome]
            has_failed = any(outcome.result.status != "finished" for outcome in outcomes)
            is_asked = bool(requests or (should_stop and running and should_stop()))
            if (is_asked or has_failed) and deadline is None:
                deadline = time.monotonic() + GRACE_SECONDS
                for process in running if is_asked else []:
                    process.process.terminate()
            if deadline and (time.monotonic() > deadline or len(requests) > 1):
                for process in running:
                    process.kill(Result("failed", RANK_LOST))
    return bool(requests)
