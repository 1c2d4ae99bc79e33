"""What passes between the command and a run's processes."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from gnnscale.config.settings import Config
from gnnscale.runs.folder import RunFolder
from gnnscale.runs.result import Result
from gnnscale.runtime.limits import granted_bytes
from gnnscale.runtime.resident import INTERPRETER_BYTES, MIB

RANK_LOST = "Another process of the run stopped. Once that is mended, go on with gnnscale resume."
SEE_LOG = " The traceback is in the run's run.log."


@dataclass(frozen=True)
class Job:
    config: Config
    folder: RunFolder
    started: float
    rank: int = 0
    ranks: int = 1
    local_rank: int = 0
    local_ranks: int = 1
    rendezvous: str = "env://"
    is_trial: bool = False  # of a search, which leaves the test labels unread

    @property
    def on_gpu(self) -> bool:
        return self.config.hardware.on_gpu

    @cached_property
    def host_budget(self) -> int | None:
        """This process's share of what the run was given, or its container or scheduler grants."""
        asked = None if self.on_gpu else self.config.hardware.budget
        size = min(filter(None, (asked, granted_bytes())), default=None)
        return size and size // self.local_ranks

    @property
    def budget(self) -> int | None:
        """For the device that computes. Each process has a GPU to itself."""
        return self.config.hardware.budget if self.on_gpu else self.host_budget

    def out_of_memory(self) -> Result:
        hardware = self.config.hardware
        granted = None if self.on_gpu else granted_bytes()
        if granted and granted < (hardware.budget or granted + 1):
            cause = f"The run needs more than the {granted / MIB:,.0f} MiB that this job is granted"
        elif hardware.memory:
            cause = f"The run needs more than hardware.memory={hardware.memory}"
        else:
            cause = "The run ran out of memory"
        sampler = self.config.sampler
        if not self.on_gpu and self.budget and self.budget < 1.5 * INTERPRETER_BYTES:
            size = INTERPRETER_BYTES // MIB
            fix = f", of which each process's interpreter takes about {size} MiB. Allow more."
        elif sampler.target is None:
            fix = ", even with the smallest batches. Lower model.hidden, or allow more."
        else:
            key = "sampler.batch_size" if "batch_size" in sampler.options else "model.hidden"
            fix = f". Lower {key}, or let sampler=auto choose."
        return Result("out_of_memory", cause + fix)


class Stage(Enum):
    """What a process tells the command before its outcome."""

    COMPILED = auto()  # the kernels, which has left it swollen: a fresh one is to take the job
    LOADED = auto()  # its budget counts from here
    BEGUN = auto()  # nothing refused the run, and its directory is being written
    OVERFLOWED = auto()  # its budget, which without Linux's counters only it can tell


@dataclass(frozen=True)
class Outcome:
    result: Result
    traceback: str | None = None
