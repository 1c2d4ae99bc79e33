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
SHAPE = "dataset.degree=10", "dataset.train_fraction=0.05"
ROW_BYTES = 1024
# Nodes, features, and the setting. Each reads a file of over 30 GiB: SIGN's joins three hops.
SECTIONS = {
    "neighbor": (36_000_000, 256, "model=sage sampler=neighbor"),
    "cluster": (16_000_000, 512, "model=sage sampler=cluster"),
    "sign": (11_000_000, 256, "model=sign"),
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


def rows_per_step(settings):
    """The distinct feature rows of a batch, over the first ten."""
    from gnnscale import ops
    from gnnscale.config import build, overrides
    from gnnscale.config.settings import parse

    parts = build.build(parse(overrides.composed(list(settings))))
    learner = parts.new_learner(parts.network, parts.sampler)
    steps = enumerate(parts.sampler.epoch(ops.Key.of(0))[:10])
    return np.mean([len(learner.rows_read(items, ops.Key.of(n)).unique()) for n, items in steps])


def measure(nodes, width, setting):
    settings = *SHAPE, f"dataset.width={width}", *setting.split(), "hardware.memory=12GiB"
    settings = *settings, "train.max_steps=600", "task.baselines=false"
    with empty_cache(WORK):
        small = train("dataset.nodes=1000000", *settings)
    with empty_cache(WORK) as cache:
        giant = train(f"dataset.nodes={nodes}", *settings)
        path = max(cache.rglob("features.npy"), key=lambda path: path.stat().st_size)
        size = path.stat().st_size / 2**30
        one_read, asked_ahead = seconds_to_read(path), rows_asked_ahead(path)
        rows = rows_per_step([f"dataset.nodes={nodes}", *settings])
    seconds = giant["seconds"]
    validating = sum(line["seconds"] for line in giant["epochs_log"])
    validating = giant["epochs_log"][-1]["elapsed"] - validating
    row(
        f"`{setting}`",
        f"{size:.0f}",
        f"{seconds['prepare']:.0f}",
        f"{1000 * seconds['step']:.1f}",
        f"{1000 * small['seconds']['step']:.1f}",
        f"{seconds['evaluate'] - validating:.0f}",
        f"{one_read:.0f}",
        f"{giant['peak_memory_mib']['budgeted'] / 1024:.1f}",
        f"{rows / seconds['step']:,.0f} / {asked_ahead:,.0f}",
    )


if __name__ == "__main__":
    header(
        "Setting",
        "Features GiB",
        "Prepare s",
        "Step ms",
        "On a million nodes",
        "Exact evaluation s",
        "One read s",
        "Peak GiB",
        "Rows a second, ours / asked ahead",
    )
    for name in sys.argv[2:] or SECTIONS:
        measure(*SECTIONS[name])
