"""The memory and cores that a container or a batch scheduler grants this process."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

PROC = Path("/proc")
CGROUPS = Path("/sys/fs/cgroup")
UNLIMITED = 2**60  # version 1 writes a huge number where version 2 writes "max"


def granted_bytes() -> int | None:
    limits = [
        int(text)
        for folder in _cgroups("memory")
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes")
        if (text := _read(folder / name)).isdecimal()
    ]
    # Slurm names its grant, in MiB, even where it enforces it by polling. 0 is a whole node.
    cores = _variable("SLURM_CPUS_ON_NODE") or _variable("SLURM_CPUS_PER_TASK")
    per_core = _variable("SLURM_MEM_PER_CPU") * cores
    limits.append((_variable("SLURM_MEM_PER_NODE") or per_core) * 2**20)
    return min((limit for limit in limits if 0 < limit < UNLIMITED), default=None)


def granted_cores() -> int | None:
    """OpenMP sees which cores a process is pinned to, but not its quota of time on them."""
    limits = [_variable("SLURM_CPUS_PER_TASK")]
    for folder in _cgroups("cpu"):
        quota, _, period = _read(folder / "cpu.max").partition(" ")
        quota = quota or _read(folder / "cpu.cfs_quota_us")
        period = period or _read(folder / "cpu.cfs_period_us")
        if quota.isdecimal() and period.isdecimal():
            limits.append(math.ceil(int(quota) / int(period)))
    return min(filter(None, limits), default=None)


def oom_kills() -> int:
    """How many processes the system has killed for lack of memory, where it tells."""
    files = [PROC / "vmstat", *(folder / "memory.events" for folder in _cgroups("memory"))]
    return sum(int(count) for file in files for count in re.findall(r"oom_kill (\d+)", _read(file)))


def _cgroups(controller: str) -> Iterator[Path]:
    """This process's group and those above it, in either version. Any may hold the limit."""
    for line in (_read(PROC / "self" / "cgroup") or f"0::/\n1:{controller}:/").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            root = CGROUPS / controller if controllers else CGROUPS
            path = Path(group.lstrip("/"))
            yield from (root / folder for folder in (path, *path.parents))


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text().strip()
    return ""


def _variable(name: str) -> int:
    text = os.environ.get(name, "")
    return int(text) if text.isdecimal() else 0
