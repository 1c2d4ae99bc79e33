"""A trained run at work, as the table of docs/speed.md.

    python benchmarks/serving.py WORK

Needs the public graphs in GNNSCALE_DATA, and an idle machine.
"""

import os
import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path

import graphs
import numpy as np
from common import COMMAND, header, row, timed, train

import gnnscale

DATA = Path(os.environ["GNNSCALE_DATA"])


def seconds(call, *arguments, **options):
    start = time.perf_counter()
    returned = call(*arguments, **options)
    return time.perf_counter() - start, returned


def measure(name, settings, question):
    with tempfile.TemporaryDirectory() as run:
        train("dataset=files", *settings, "task.baselines=false", folder=run)
        loading, model = seconds(gnnscale.load, run)
        whole, every = seconds(gnnscale.predict, run, **question)
        key, answer = ("source", "target") if question else ("id", "prediction")
        ids = np.random.default_rng(0).choice(every[key].unique().to_pylist(), 200).tolist()
        calls = [seconds(model.predict, [node], **question) for node in ids]
        expected = every.select([key, answer]).to_pandas().groupby(key)[answer].agg(list)
        agree = [
            table[answer].to_pylist() == expected[node]
            for node, (_, table) in zip(ids, calls, strict=True)
        ]
        asked = {"pairs": [(ids[0], calls[0][1][answer][0])]} if question else {"nodes": ids[:1]}
        row(
            name,
            f"{loading:.1f}",
            f"{1000 * statistics.median(spent for spent, _ in calls):.2f}",
            f"{sum(agree)} of {len(agree)}",
            f"{whole:.1f}",
            f"{seconds(model.explain, **asked)[0]:.2f}",
            "" if question else f"{timed(*COMMAND, 'evaluate', run)[0]:.1f}",
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", gnnscale.Note)
    titles = "`load` s", "One answer, ms", "As `predict`'s", "`predict` for all, s"
    header("Run", *titles, "`explain` one, s", "`evaluate` s")
    arxiv = f"dataset.path={graphs.shape(Path(sys.argv[1]), 'arxiv')}"
    measure("arxiv, a node's class", [arxiv, "model=sage", "model.layers=3", "train.epochs=1"], {})
    gowalla = [f"dataset.path={DATA / 'gowalla' / 'edges.parquet'}", "dataset.bipartite=true"]
    lightgcn = ["task=link", "model=lightgcn", "sampler=full", "sampler.batch_size=8192"]
    measure("Gowalla, a user's top ten", [*gowalla, *lightgcn, "train.max_steps=30"], {"top": 10})
    f1 = [f"dataset.path={DATA / 'ergast_f1'}", "dataset.label=did_not_finish", "dataset.time=date"]
    f1 += [f"dataset.examples={DATA / 'ergast_f1_examples' / 'driver_dnf.csv'}", "train.epochs=1"]
    measure("ergast_f1, a driver now", f1, {})
    molhiv = ["task=graph", f"dataset.path={DATA / 'ogbg_molhiv'}", "train.epochs=1"]
    measure("molhiv, a molecule", molhiv, {})
