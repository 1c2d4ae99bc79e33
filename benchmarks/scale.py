"""Large graphs under a budget, sampler=auto, and several processes, as the tables of docs/scale.md.

    python benchmarks/scale.py WORK [budgets] [billion] [auto] [processes]

The billion-edge graph needs 15 GiB of disk in WORK while it is built, and is deleted afterwards.
"""

import os
import sys
from pathlib import Path
from statistics import median

import graphs
from common import empty_cache, header, row, sweep, train

WORK = Path(sys.argv[1]).absolute()
NETWORK = "model.layers=3 model.hidden=256 sampler.fanouts=[15,10,5] train.lr=0.003"
# The degrees allow for the repeated edges that merge.
REDDIT = (
    "dataset.nodes=232965 dataset.degree=740 dataset.width=602 dataset.classes=41 "
    "dataset.train_fraction=0.66"
)
TITLES = (
    "Graph",
    "Nodes",
    "Edges",
    "Disk GiB",
    "Budget",
    "Peak MiB",
    "Prepare s",
    "Step ms",
    "Train s",
    "Evaluate s",
)


def measure(title, budget, settings):
    with empty_cache(WORK) as cache:
        result = train("model=sage", *settings.split(), f"hardware.memory={budget}")
        disk = sum(path.stat().st_size for path in cache.rglob("*")) / 2**30
    graph, seconds = result["graph"], result["seconds"]
    times = (
        f"{seconds['prepare']:.0f}",
        f"{1000 * seconds['step']:.0f}",
        f"{seconds['train']:.0f}",
        f"{seconds['evaluate']:.0f}",
    )
    row(
        title,
        f"{graph['nodes']:,}",
        f"{graph['edges']:,}",
        f"{disk:.1f}",
        budget,
        f"{result['peak_memory_mib']['budgeted']:,.0f}",
        *times,
    )


def budgets():
    header(*TITLES)
    measure(
        "Reddit shape", "3GiB", f"{REDDIT} model.hidden=256 sampler.fanouts=[25,10] train.epochs=1"
    )
    measure("products shape", "3GiB", f"{graphs.PRODUCTS} {NETWORK} train.epochs=1")


def billion():
    header(*TITLES)
    for title, nodes in (("small, for comparison", 1_000_000), ("a billion edges", 10_000_000)):
        measure(title, "8GiB", f"dataset.nodes={nodes} dataset.degree=127 train.max_steps=200")


def auto():
    os.environ["GNNSCALE_CACHE"] = str(WORK / "cache")
    header("Graph", "Budget", "auto chose", "Peak MiB", "Test %", "Best other that fits")
    for graph in ("arxiv", "products/4"):
        source = "dataset=files", f"dataset.path={graphs.shape(WORK, graph)}"
        source += "model.layers=3", "model.hidden=256", "train.lr=0.003", "train.epochs=2"
        others = sweep(*source, "sampler=neighbor,labor,cluster,saint_walk")
        for budget in (280, 400, 4096):
            result = train(*source, "sampler=auto", f"hardware.memory={budget}MiB")
            # Whether training fits: under a budget, the other phases shrink their chunks.
            fitting = [
                other
                for other in others
                if other["peak_memory_mib"]["phases"]["train"]["budgeted"] <= budget
            ]
            best = max(fitting, key=lambda other: other["val"], default=None)
            chosen = f"{result['sampler']['name']}, batch {result['sampler']['batch_size']}"
            beside = f"{100 * best['test']:.1f} ({best['sampler']['name']})" if best else "none"
            row(
                graph,
                f"{budget} MiB",
                chosen,
                f"{result['peak_memory_mib']['budgeted']:.0f}",
                f"{100 * result['test']:.1f}",
                beside,
            )


def processes():
    os.environ["GNNSCALE_CACHE"] = str(WORK / "cache")
    settings = (
        "dataset=files",
        f"dataset.path={graphs.shape(WORK, 'arxiv')}",
        *NETWORK.split(),
        "hardware.threads=1",
        "train.max_steps=23",
    )
    steps = [
        [train(*settings, f"hardware.processes={count}")["seconds"]["step"] for count in (1, 2)]
        for _ in range(3)
    ]
    print(
        f"\nTwo one-thread processes: {median(2 * one / two for one, two in steps):.2f} times the "
        "throughput of one"
    )
    lines = train(
        "model=sage",
        "dataset.nodes=100000",
        "sampler.batch_size=200",
        "train.epochs=20",
        "train.patience=null",
    )["epochs_log"]
    print(
        "Working MiB after "
        + ", ".join(
            f"{line['steps']} steps: {line['working_mib']:.0f}"
            for line in (lines[0], lines[9], lines[-1])
        )
    )


if __name__ == "__main__":
    for section in (budgets, billion, auto, processes):
        if section.__name__ in sys.argv[2:] or not sys.argv[2:]:
            section()
