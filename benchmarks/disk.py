"""A graph that is larger than memory, as the table of docs/scale.md.

    python benchmarks/disk.py WORK [neighbor] [cluster] [sign]

Each section needs about 40 GiB of disk in WORK, `cluster` and `sign` twice that, and deletes it.
"""

import mmap
import os
import sys
import time
from pathlib import Path

import numpy as np
from common import empty_cache, header, row, train

WORK = Path(sys.argv[1]).absolute()
SHAPE = "dataset.width=256", "dataset.degree=10", "dataset.train_fraction=0.05"
ROW_BYTES = 1024
# Nodes, and the setting. SIGN's rows are three times as wide.
SECTIONS = {
    "neighbor": (36_000_000, "sampler=neighbor"),
    "cluster": (32_000_000, "sampler=cluster"),
    "sign": (11_000_000, "model=sign"),
}


def seconds_to_read(path):
    """In order, from the disk."""
    buffer = mmap.mmap(-1, 2**25)
    start = time.perf_counter()
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_DIRECT), "rb", buffering=0) as file:
        while file.readinto(buffer) == len(buffer):
            pass
    return time.perf_counter() - start


def rows_asked_ahead(path, count=100_000):
    """Random rows a second, when a batch's are all asked for before the first is read."""
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        rows = path.stat().st_size // ROW_BYTES
        offsets = (np.sort(np.random.default_rng(0).choice(rows, count)) * ROW_BYTES).tolist()
        start = time.perf_counter()
        for offset in offsets:
            os.posix_fadvise(file.fileno(), offset, ROW_BYTES, os.POSIX_FADV_WILLNEED)
        for offset in offsets:
            os.pread(file.fileno(), ROW_BYTES, offset)
    return count / (time.perf_counter() - start)


def measure(nodes, setting):
    settings = *SHAPE, setting, "hardware.memory=12GiB", "train.max_steps=600"
    with empty_cache(WORK) as cache:
        small = train("dataset.nodes=1000000", *settings)
        giant = train(f"dataset.nodes={nodes}", *settings)
        path = max(cache.rglob("features.npy"), key=lambda path: path.stat().st_size)
        disk = f"{seconds_to_read(path):.0f}", f"{rows_asked_ahead(path):,.0f}"
        size = path.stat().st_size / 2**30
    seconds = giant["seconds"]
    validating = sum(line["seconds"] for line in giant["epochs_log"])
    validating = giant["epochs_log"][-1]["elapsed"] - validating
    row(
        f"`{setting}`",
        f"{size:.0f}",
        f"{1000 * seconds['step']:.1f}",
        f"{1000 * small['seconds']['step']:.1f}",
        f"{seconds['evaluate'] - validating:.0f}",
        f"{giant['peak_memory_mib']['budgeted'] / 1024:.1f}",
        *disk,
    )


if __name__ == "__main__":
    header(
        "Setting",
        "Features GiB",
        "Step ms",
        "On a million nodes",
        "Exact evaluation s",
        "Peak GiB",
        "One read s",
        "Rows a second, asked ahead",
    )
    for name in sys.argv[2:] or SECTIONS:
        measure(*SECTIONS[name])
