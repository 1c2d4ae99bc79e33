"""How much memory there is."""

import re
from pathlib import Path


def read_mib(path: str) -> dict[str, float]:
    """The sizes in one of Linux's status files."""
    return {
        name: int(kib) / 1024
        for name, kib in re.findall(r"(\w+):\s+(\d+) kB", Path(path).read_text())
    }


def available_bytes() -> int:
    return int(read_mib("/proc/meminfo")["MemAvailable"] * 2**20)
