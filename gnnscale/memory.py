"""How much memory there is, and how much of it this process may use."""

import re
from pathlib import Path

MIB = 2**20
INTERPRETER_BYTES = 256 * MIB  # roughly, with torch and the kernels loaded

_budget: int | None = None


def parse_size(size: str) -> int | None:
    """Bytes from text such as 4GiB or 500 MB, or None if it is no size."""
    found = re.fullmatch(r"(\d{1,15}(?:\.\d*)?) ?([kmgt])(ib|i|b|)", str(size).strip().lower())
    if not found:
        return None
    return int(
        float(found[1]) * (1000 if found[3] == "b" else 1024) ** ("kmgt".index(found[2]) + 1)
    )


def read_mib(path: str) -> dict[str, float]:
    """The sizes in one of Linux's status files."""
    return {
        name: int(kib) / 1024
        for name, kib in re.findall(r"\n(\w+):\s+(\d+) kB", "\n" + Path(path).read_text())
    }


def set_budget(size: int | None) -> None:
    global _budget
    _budget = size


def limit_bytes() -> int:
    """The most that this process may hold: the budget, the container's limit or the machine's."""
    container = Path("/sys/fs/cgroup/memory.max")
    contained = container.read_text().strip() if container.exists() else "max"
    machine = int(read_mib("/proc/meminfo")["MemTotal"] * MIB)
    return min(machine, _budget or machine, machine if contained == "max" else int(contained))


def available_bytes() -> int:
    """How much more this process may take now."""
    unused = limit_bytes() - read_mib("/proc/self/status")["RssAnon"] * MIB
    return int(min(read_mib("/proc/meminfo")["MemAvailable"] * MIB, unused))


def spare_bytes() -> int:
    """The limit less the interpreter. Unlike what is free now, it is the same in every run."""
    return max(limit_bytes() - INTERPRETER_BYTES, 16 * MIB)


def share(cost: int) -> int:
    """How many items of `cost` bytes to take at once: a power of two."""
    return 1 << (spare_bytes() // cost).bit_length() - 1


def chunk_floats() -> int:
    """The size of a chunk of rows. A layer may hold several, and its tables need room too."""
    return min(2**24, share(64))
