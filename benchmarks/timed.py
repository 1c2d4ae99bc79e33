"""Timed graphs with default settings, as the tables of docs/accuracy.md and docs/scale.md.

    python benchmarks/timed.py [f1] [events] [large]

Needs the public graphs in GNNSCALE_DATA, and an idle machine. speed.py has the race with PyG.
"""

import os
import statistics
import sys
import tempfile
from pathlib import Path

import graphs
import numpy as np
from common import empty_cache, header, row, train

DATA = Path(os.environ["GNNSCALE_DATA"])


def report(name, *settings, seeds=3):
    results = [train("dataset=files", *settings, f"seed={seed}") for seed in range(seeds)]
    scores = [100 * result["test"] for result in results]
    row(
        name,
        results[0]["metric"],
        f"**{statistics.mean(scores):.1f}** ({', '.join(f'{score:.1f}' for score in scores)})",
        ", ".join(f"`{key}` {100 * score:.1f}" for key, score in results[0]["baselines"].items()),
        f"{max(result['wall'] for result in results):.0f}",
    )


def f1():
    report(
        "ergast_f1, will a driver not finish?",
        f"dataset.path={DATA / 'ergast_f1'}",
        f"dataset.examples={DATA / 'ergast_f1_examples' / 'driver_dnf.csv'}",
        "dataset.label=did_not_finish",
        "dataset.time=date",
    )


def events():
    messages = f"dataset.path={DATA / 'collegemsg' / 'CollegeMsg.txt'}"
    report("collegemsg, the next message", "task=link", messages, seeds=1)
    films = f"dataset.path={DATA / 'movielens_small'}"
    report("movielens_small, the next film", "task=link", films, seeds=1)
    ratings = np.loadtxt(DATA / "bitcoin_otc" / "soc-sign-bitcoinotc.csv.gz", delimiter=",")
    ratings[:, 2] = ratings[:, 2] > 0
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "signs.csv"
        np.savetxt(path, ratings, "%.15g", ",", header="source,target,label,time", comments="")
        report("bitcoin_otc, a rating's sign", "task=edge", f"dataset.path={path}")


def large():
    header("Task", "Prepare s", "Step ms", "Seconds", "Peak MiB")
    with tempfile.TemporaryDirectory() as work, empty_cache(work):
        folder = graphs.events(Path(work), 1_000_000, 50_000_000)
        graph = "dataset=files", f"dataset.edges={folder / 'edges.parquet'}", "hardware.memory=4GiB"
        examples = f"dataset.examples={folder / 'examples.parquet'}"
        for name, settings in {"node": [examples], "link": ["task=link"]}.items():
            result = train(*graph, *settings)
            row(
                name,
                f"{result['seconds']['prepare']:.0f}",
                f"{1000 * result['seconds']['step']:.0f}",
                f"{result['wall']:.0f}",
                f"{result['peak_memory_mib']['budgeted']:,.0f}",
            )


if __name__ == "__main__":
    header("Question", "Metric", "Test %", "Baselines", "Most seconds")
    for section in (f1, events, large):
        if section.__name__ in sys.argv[1:] or not sys.argv[1:]:
            section()
