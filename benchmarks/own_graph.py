"""Accuracy on graphs read from tables, as a Markdown table of docs/accuracy.md.

    python benchmarks/own_graph.py

Needs linqs_cora, snap_email_eu_core and the Planetoid files in GNNSCALE_DATA.
"""

import os
import tempfile
from collections import defaultdict
from pathlib import Path

import graphs
import numpy as np
from common import header, percent, row, sweep

import gnnscale

DATA = Path(os.environ["GNNSCALE_DATA"])
CORA = DATA / "linqs_cora"
SEEDS = 5


def scores(*settings):
    return percent(sweep(*settings, f"seed=range({SEEDS})"))


def signatures(data):
    """A node's words and degree, which tell it from all but its exact likes."""
    words = (tuple(features.nonzero().flatten().tolist()) for features in data.features.to_dense())
    return list(zip(words, data.graph.degree.tolist(), strict=True))


def same_split(scratch):
    """The two copies of Cora order their nodes differently, so the split is matched by content."""
    text = "dataset=files", f"dataset.path={CORA}"
    planetoid = "dataset=cora", "dataset.normalize=false"
    public, rows = graphs.loaded(*planetoid), defaultdict(list)
    for number, signature in enumerate(signatures(graphs.loaded(*text))):
        rows[signature].append(number)
    row_of = np.array([rows[signature].pop() for signature in signatures(public)])
    masks = {
        f"{part}_mask": np.isin(np.arange(len(row_of)), row_of[getattr(public, part).nodes])
        for part in ("train", "val", "test")
    }
    np.savez(scratch / "split.npz", **masks)
    row("Cora from PyG's files, public split", scores(*planetoid, "model=gcn"))
    split = f"dataset.split={scratch / 'split.npz'}"
    row("Cora from the LINQS text files, same split", scores(*text, split, "model=gcn"))


def write_cora(folder, nodes, parts):
    """The nodes and the edges between them. One in no part has no label."""
    folder.mkdir()
    words = ",".join(f"word{number}" for number in range(len(nodes[0]) - 2))
    lines = [f"id,{words},label,split"]
    for (*cells, label), part in zip(nodes, parts, strict=True):
        lines.append(",".join([*cells, label if part else "", part]))
    (folder / "nodes.csv").write_text("\n".join(lines))
    edges = np.loadtxt(CORA / "cora.cites", str)
    np.savetxt(folder / "edges.txt", edges[np.isin(edges, nodes[:, 0]).all(1)], "%s")


def unseen_nodes(scratch):
    nodes = np.loadtxt(CORA / "cora.content", str)
    shares = {"train": 0.6, "val": 0.1, "test": 0.1, "": 0.2}
    parts = np.random.default_rng(0).choice(list(shares), len(nodes), p=list(shares.values()))
    later = parts == ""
    write_cora(scratch / "whole", nodes, parts)
    write_cora(scratch / "earlier", nodes[~later], parts[~later])
    for name, title in (("whole", "with"), ("earlier", "without")):
        results = []
        for seed in range(SEEDS):
            run = scratch / f"{name}-{seed}"
            gnnscale.train(
                "model=sage",
                "dataset=files",
                f"dataset.path={scratch / name}",
                f"seed={seed}",
                directory=run,
            )
            predicted = gnnscale.predict(run, f"dataset.path={scratch / 'whole'}")["prediction"]
            results.append({"test": (np.array(predicted) == nodes[:, -1])[later].mean()})
        row(f"a fifth of Cora, after training {title} those nodes", percent(results))


def structural_features():
    source = "dataset=files", f"dataset.path={DATA / 'snap_email_eu_core'}", "model=mlp"
    for kind in ("random", "fastrp", "node2vec"):
        row(f"email-Eu-core, an MLP on `{kind}`", scores(*source, f"dataset.features={kind}"))


if __name__ == "__main__":
    header("Case", "Accuracy")
    with tempfile.TemporaryDirectory() as folder:
        same_split(Path(folder))
        unseen_nodes(Path(folder))
    structural_features()
