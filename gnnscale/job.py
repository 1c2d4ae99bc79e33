"""What passes between the command and a run's processes."""

from dataclasses import dataclass, field
from typing import Any

from gnnscale.config import Config
from gnnscale.memory import INTERPRETER_BYTES, parse_size
from gnnscale.records import RunFolder

RANK_LOST = "Another process of the run stopped. Once that is mended, go on with gnnscale resume."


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

    @property
    def budget(self) -> int | None:
        """This process's bytes. Each has a GPU to itself, but they share the host's memory."""
        hardware = self.config.hardware
        size = parse_size(hardware.memory) if hardware.memory else None
        return size // self.local_ranks if size and hardware.name == "cpu" else size


@dataclass(frozen=True)
class Outcome:
    status: str
    error: str | None
    measured: dict[str, Any] = field(default_factory=dict)


def out_of_memory(config: Config) -> str:
    budget, name = config.hardware.memory, config.sampler["name"]
    cause = (
        f"The run needs more than hardware.memory={budget}"
        if budget
        else "The run ran out of memory"
    )
    for_each = (parse_size(budget or "1T") or 0) // config.hardware.processes
    if config.hardware.name == "cpu" and for_each < 1.5 * INTERPRETER_BYTES:
        return f"{cause}, of which each process's interpreter takes 230 to 330 MiB. Allow more."
    if name == "auto":
        return f"{cause}, even with the smallest batches. Lower model.hidden, or allow more."
    return (
        f"{cause}. Lower {'model.hidden' if name == 'full' else 'sampler.batch_size'}, or let "
        "sampler=auto choose."
    )
