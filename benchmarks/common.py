"""What the benchmarks share: running the command, and printing tables."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

COMMAND = [sys.executable, "-P", "-m", "gnnscale"]
SAMPLERS = [
    "full",
    "neighbor",
    "labor",
    "fastgcn",
    "ladies",
    "cluster",
    "saint_node",
    "saint_edge",
    "saint_walk",
    "shadow",
    "control_variate",
    "gas",
]


def timed(*command, expected=0):
    """Wall seconds, and what it printed."""
    start = time.perf_counter()
    done = subprocess.run([*map(str, command)], capture_output=True, text=True)
    if done.returncode != expected:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stderr[-2000:]}")
    return time.perf_counter() - start, done.stdout


def train(*settings, folder=None):
    """One run's result, with the whole command's `wall` seconds and its `epochs_log`."""
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(folder or scratch)
        wall, _ = timed(*COMMAND, *settings, f"hydra.run.dir={run}")
        return _result(run) | {"wall": wall}


def _result(run):
    lines = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    return json.loads((run / "result.json").read_text()) | {"epochs_log": lines}


def sweep(*settings):
    """The results of a sweep, in order."""
    with tempfile.TemporaryDirectory() as scratch:
        timed(*COMMAND, "-m", *settings, f"hydra.sweep.dir={scratch}")
        paths = sorted(Path(scratch).glob("*/result.json"), key=lambda path: int(path.parent.name))
        return [_result(path.parent) for path in paths]


@contextmanager
def environment(**variables):
    with mock.patch.dict(os.environ, {name: str(value) for name, value in variables.items()}):
        yield


@contextmanager
def empty_cache(work):
    with tempfile.TemporaryDirectory(dir=work) as cache, environment(GNNSCALE_CACHE=cache):
        yield Path(cache)


def percent(results):
    scores = [100 * result["test"] for result in results]
    return f"{statistics.mean(scores):.1f} ± {statistics.stdev(scores):.1f}"


def header(*titles):
    print()
    row(*titles)
    row(*["---"] * len(titles))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
