"""Graphs and subgraphs with default settings, as the tables of docs/accuracy.md and docs/speed.md.

    python benchmarks/molecules.py [nci1] [small] [molhiv] [subgraphs] [prepare] [million]

Needs the public graphs in GNNSCALE_DATA, and an idle machine. speed.py has the race with PyG.
"""

import os
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import empty_cache, header, row, train

DATA = Path(os.environ["GNNSCALE_DATA"])
TITLES = "Graphs", "Metric", "Runs", "Test", "`without_graph`", "Most seconds"


def run(path, *settings):
    return train("task=graph", "dataset=files", f"dataset.path={DATA / path}", *settings)


def report(name, results):
    scale, digits = (1, 2) if results[0]["metric"] == "rmse" else (100, 1)
    scores = [scale * result["test"] for result in results]
    baseline = scale * statistics.mean(each["baselines"]["without_graph"] for each in results)
    row(
        name,
        results[0]["metric"],
        len(results),
        f"**{statistics.mean(scores):.{digits}f}** ± {statistics.stdev(scores):.{digits}f}",
        f"{baseline:.{digits}f}",
        f"{max(result['wall'] for result in results):.0f}",
    )


def nci1():
    folds = (f"dataset.split={fold}" for fold in range(10))
    report("NCI1", [run("tu/NCI1", fold, "task.metric=accuracy") for fold in folds])


def small():
    for name, settings in {"molesol": ["task.metric=rmse"], "molbbbp": []}.items():
        report(name, [run(f"ogbg_{name}", f"seed={seed}", *settings) for seed in range(5)])


def molhiv():
    report("molhiv", [run("ogbg_molhiv", f"seed={seed}") for seed in range(3)])


def write_subgraphs(folder, seed, count=1000, nodes=5000, size=12):
    """Each is 12 random nodes. Its class says what joins them: a ring, a star or a matching."""
    random = np.random.default_rng(seed)
    members = np.stack([random.choice(nodes, size, replace=False) for _ in range(count)])
    places = np.arange(size)
    shapes = [
        np.c_[places, np.roll(places, 1)],
        np.c_[places[1:], 0 * places[1:]],
        places.reshape(-1, 2),
    ]
    edges = [each[shapes[number % 3]] for number, each in enumerate(members)]
    tables = {
        "edges": ("source,target", np.vstack([*edges, random.integers(nodes, size=(30_000, 2))])),
        "members": ("example,node", np.c_[np.arange(count).repeat(size), members.ravel()]),
        "examples": ("id,label", np.c_[np.arange(count), np.arange(count) % 3]),
    }
    for name, (titles, rows) in tables.items():
        np.savetxt(Path(folder) / f"{name}.csv", rows, "%d", ",", header=titles, comments="")


def subgraphs():
    results = []
    for seed in range(3):
        with tempfile.TemporaryDirectory() as folder:
            write_subgraphs(folder, seed)
            results.append(run(folder, f"seed={seed}"))
    report("generated subgraphs", results)
    report("subgnn_density", [run("subgnn_density", f"seed={seed}") for seed in range(3)])


def prepare():
    with tempfile.TemporaryDirectory() as work, empty_cache(work):
        result = run("ogbg_molhiv", "train.max_steps=1", "task.baselines=false")
    print(f"\nmolhiv is prepared in {result['seconds']['prepare']:.1f} s")


def million(count=1_000_000):
    """Rings of 10 to 30 atoms. The label says whether a double bond meets an atom of kind 0."""
    random = np.random.default_rng(0)
    sizes = random.integers(10, 31, count)
    ends = sizes.cumsum()
    following = np.arange(1, ends[-1] + 1, dtype=np.int32)
    following[ends - 1] = ends - sizes
    atoms = random.integers(0, 10, (ends[-1], 3), dtype=np.int8)
    bonds = random.choice(np.int8([1, 2, 3]), ends[-1], p=[0.7, 0.2, 0.1])
    meets = (bonds == 2) & ((atoms[:, 0] == 0) | (atoms[following, 0] == 0))
    with tempfile.TemporaryDirectory() as work, empty_cache(work):
        np.savez(
            f"{work}/rings.npz",
            edge_index=np.stack([np.arange(ends[-1], dtype=np.int32), following]),
            edge_attr=bonds,
            x=atoms,
            y=np.maximum.reduceat(meets, ends - sizes),
            num_nodes_list=sizes,
        )
        result = run(f"{work}/rings.npz", "hardware.memory=2GiB")
    header("Graphs", "Test ROC-AUC", "Epochs", "Prepare s", "Seconds", "Peak MiB")
    row(
        f"{count:,}",
        f"{100 * result['test']:.1f}",
        result["epochs"],
        f"{result['seconds']['prepare']:.0f}",
        f"{result['wall']:.0f}",
        f"{result['peak_memory_mib']['budgeted']:,.0f}",
    )


if __name__ == "__main__":
    header(*TITLES)
    for section in (nci1, small, molhiv, subgraphs, prepare, million):
        if section.__name__ in sys.argv[1:] or not sys.argv[1:]:
            section()
