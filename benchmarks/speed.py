"""Time gnnscale beside its peers, and print the Markdown tables of docs/speed.md.

    benchmarks/peers/install WORK
    python benchmarks/speed.py WORK [SECTION ...] [--rounds N] [--only TEXT]

WORK holds the peers' environments and the generated graphs. Needs pandas, and an idle machine.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import timeit
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import graphs
from common import COMMAND, SAMPLERS, header, row, timed, train

NETWORK = "model.layers=3 model.hidden=256 train.lr=0.003"
HOPS = "sampler.fanouts=[15,10,5]"
SIZES = {
    "neighbor": HOPS,
    "labor": HOPS,
    "cluster": "sampler.parts=128 sampler.batch_size=8",
    "saint_walk": "sampler.batch_size=1024 sampler.walk_length=3",
    "shadow": "sampler.batch_size=256 sampler.fanouts=7",
    "full": "",
}
EVERY_SET_UP = ["pyg", "pyg --workers 1", "dgl", "dgl --workers 1", "dgl --loader classic"]
# The graph, the model, the sampler, and the peers' set-ups to try.
STEPS = [
    ("products/4", "sage", "neighbor", EVERY_SET_UP),
    ("products/4", "sage bf16", "neighbor", ["pyg", "dgl", "dgl --loader classic", "dgl --bf16"]),
    ("products/4", "gat", "neighbor", EVERY_SET_UP),
    ("products/4", "gcn", "neighbor", ["dgl", "dgl --loader classic"]),
    *(
        (graph, "sage", sampler, ["pyg", "dgl"])
        for graph in ("products/4", "arxiv")
        for sampler in ("labor", "cluster", "saint_walk", "full")
    ),
    ("arxiv", "sage", "shadow", ["pyg"]),
    *(
        ("arxiv", f"sage {name}", "neighbor", ["pyg", "dgl"])
        for name in ("sum", "max", "pool", "lstm")
    ),
    *(
        (graph, "sage", "neighbor", ["pyg", "dgl"])
        for graph in ("arxiv", "reddit/4", "hub", "arxiv x10", "products")
    ),
]


def peer(set_up, script, *arguments):
    """The JSON lines that a peer's script prints, or None if it has no such row."""
    name, *flags = set_up.split()
    command = [
        OPTIONS.work / name / "bin" / "python",
        graphs.PEERS / script.format(name),
        *arguments,
        *flags,
    ]
    done = subprocess.run([*map(str, command)], capture_output=True, text=True)
    return (
        None
        if done.returncode
        else [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
    )


def race(titles, ours, theirs, set_ups):
    """Try every set-up once, then alternate with the fastest.

    Memory is the leanest set-up's without workers.
    """
    if not re.search(OPTIONS.only, " ".join(titles)):
        return
    tried = {set_up: lines[-1] for set_up in set_ups if (lines := theirs(set_up))}
    fastest = min(tried, key=lambda set_up: tried[set_up]["mean_step_s"])
    lean = [result for set_up, result in tried.items() if "--workers" not in set_up]
    their_steps, results = [tried[fastest]["mean_step_s"]], [ours()]
    for _ in range(OPTIONS.rounds - 1):
        their_steps.append(theirs(fastest)[-1]["mean_step_s"])
        results.append(ours())
    step, memory = median(r["seconds"]["step"] for r in results), results[-1]["peak_memory_mib"]
    working, peak = (
        min(result[name] for result in lean) for name in ("working_mib", "peak_rss_mib")
    )
    speed = (
        f"{1000 * step:,.0f}",
        f"{1000 * median(their_steps):,.0f} ({fastest})",
        f"**{median(their_steps) / step:.1f}**",
    )
    row(
        *titles,
        *speed,
        f"{memory['working']:,.0f} / {working:,}",
        f"{memory['phases']['train']['host']:,.0f} / {peak:,}",
    )


RACE_TITLES = "Step ms", "Peer ms", "Speed-up", "Working MiB, ours / peer", "Peak MiB, ours / peer"


def steps():
    header("Graph", "Model", "Sampler", *RACE_TITLES)
    for graph, model, sampler, set_ups in STEPS:

        def ours(graph=graph, model=model, sampler=sampler):
            name, *variant = model.split()
            settings = [
                f"hardware.precision={word}" if word == "bf16" else f"model.aggregator={word}"
                for word in variant
            ]
            count = 5 if sampler == "full" else 15 if sampler == "cluster" else 23
            path = graphs.shape(OPTIONS.work, graph)
            return train(
                "dataset=files",
                f"dataset.path={path}",
                f"model={name}",
                f"sampler={sampler}",
                f"train.max_steps={count}",
                *settings,
                *f"{NETWORK} {SIZES[sampler]}".split(),
            )

        def theirs(set_up, graph=graph, model=model, sampler=sampler):
            name, *variant = model.replace(" bf16", "").split()
            flags = (
                ["--aggregator", *variant]
                if variant
                else ["--batch-size", 256] * (sampler == "shadow")
            )
            count = 1 if sampler == "full" else 3 if "lstm" in model else 10
            return peer(
                set_up,
                "{}_peer.py",
                graphs.shape(OPTIONS.work, graph),
                "--model",
                name,
                "--sampler",
                sampler.removesuffix("_walk"),
                "--steps",
                count,
                *flags,
            )

        race([graph, model, sampler], ours, theirs, set_ups)


def typed():
    header("Graph", "Model", *RACE_TITLES)
    generated = ["dataset.typed=true", "dataset.nodes=200000", "dataset.degree=6"]
    for graph, settings, count in (("IMDB", ["dataset=imdb"], 10), ("200,000 nodes", generated, 2)):
        for model in ("han", "hgt"):
            # PyG's message for each edge would not fit with more.
            most = 128 if graph == "IMDB" else 16
            path, cap = (
                graphs.exported_typed(OPTIONS.work, settings, model, most),
                [f"model.max_neighbors={most}"] * (model == "han"),
            )
            race(
                [graph, model],
                partial(
                    train,
                    *settings,
                    f"model={model}",
                    "sampler=full",
                    f"train.max_steps={count + 3}",
                    *cap,
                ),
                lambda set_up, arguments=(path, model, count): peer(
                    set_up, "pyg_typed.py", *arguments
                ),
                ["pyg"],
            )


@contextmanager
def empty_cache():
    usual = os.environ["GNNSCALE_CACHE"]
    with tempfile.TemporaryDirectory(dir=OPTIONS.work) as os.environ["GNNSCALE_CACHE"]:
        yield
    os.environ["GNNSCALE_CACHE"] = usual


@empty_cache()
def phases():
    """Default settings for 8 steps: seconds in all / to prepare / ms a step / an evaluation."""
    shapes = {"PubMed": ["dataset=pubmed"]} | {
        name: ["dataset=files", f"dataset.path={graphs.shape(OPTIONS.work, name)}"]
        for name in ("hub", "reddit/4")
    }
    for source in shapes.values():
        timed(*COMMAND, "inspect", *source)
    header("Setting", *shapes)
    for setting in (
        *(f"sampler={name}" for name in SAMPLERS),
        *(f"model={name}" for name in ("gcn", "gat", "pyg", "mlp", "sgc", "sign")),
        *(f"model.aggregator={name}" for name in ("sum", "max", "pool", "lstm")),
    ):
        if not re.search(OPTIONS.only, setting):
            continue
        row(f"`{setting}`", *(phase_times(*shape, setting) for shape in shapes.items()))


def phase_times(graph, source, setting):
    if (graph, setting) == ("reddit/4", "model.aggregator=lstm"):
        return "not run"  # an LSTM step for each of 28M edges takes minutes
    result = train(*source, setting, "train.max_steps=8")
    spent = result["seconds"]
    step, evaluation = 1000 * spent["step"], spent["evaluate"] / (result["epochs"] + 1)
    return f"{result['wall']:.1f} / {spent['prepare']:.1f} / {step:,.0f} / {evaluation:.2f}"


def whole_runs():
    header("Whole command", "Seconds", "Plain PyG script", "Speed-up")
    python = OPTIONS.work / "pyg" / "bin" / "python"
    for name in ("cora", "pubmed"):
        path, ours, theirs = graphs.exported(OPTIONS.work, name), [], []
        for _ in range(OPTIONS.rounds + 1):
            ours.append(train(f"experiment={name}_gcn", "model.input_dropout=0")["wall"])
            theirs.append(timed(python, graphs.PEERS / "pyg_plain.py", path, "full", 16, 200)[0])
        row(
            f"GCN on {name}, 200 epochs",
            f"{median(ours):.1f}",
            f"{median(theirs):.1f}",
            f"**{median(theirs) / median(ours):.1f}**",
        )
    for graph in ("arxiv", "products/4"):
        path = graphs.shape(OPTIONS.work, graph)
        logs = (
            train("dataset=files", f"dataset.path={path}", "train.epochs=3")["epochs_log"],
            peer("pyg", "pyg_plain.py", path, "neighbor", 128, 3),
        )
        target = min(max(line["val"] for line in log) for log in logs) - 0.005
        ours, theirs = (
            next(line["elapsed"] for line in log if line["val"] >= target) for log in logs
        )
        row(
            f"defaults on {graph}, to {target:.1%} validation",
            f"{ours:.1f}",
            f"{theirs:.1f}",
            f"**{theirs / ours:.1f}**",
        )


def bandwidth():
    """Bytes a second, read in order by every core."""
    import torch

    block = torch.ones(2**28)
    return block.nbytes / min(timeit.repeat(block.sum, number=1))


def commands():
    header("Command", "Seconds", "Beside")
    run, products = OPTIONS.work / "run", graphs.shape(OPTIONS.work, "products/4")
    row("`--help`", f"{timed(*COMMAND, '--help')[0]:.2f}", "")
    row("a config error", f"{timed(*COMMAND, 'model.hiden=1', expected=1)[0]:.2f}", "")
    row("a default run", f"{train()['wall']:.1f}", "")
    few, many = (
        timed(
            *COMMAND,
            "-m",
            "dataset=karate",
            "train.epochs=1",
            f"seed=range({count})",
            f"hydra.sweep.dir={run}/{count}",
        )[0]
        for count in (2, 12)
    )
    row("each further run of a sweep", f"{(many - few) / 10:.2f}", "")
    for number in range(1000):
        shutil.copytree(
            run / "2" / "0", run / "many" / str(number), ignore=shutil.ignore_patterns("*.pt")
        )
        config = run / "many" / str(number) / "config.yaml"
        config.write_text(config.read_text().replace("hidden: 128", f"hidden: {number // 5 + 1}"))
    row(
        "`report` on 1,000 runs, with HTML",
        f"{timed(*COMMAND, 'report', run / 'many', '-o', run / 'report.html')[0]:.1f}",
        "",
    )
    shutil.rmtree(run)
    source = "dataset=files", f"dataset.path={products}"
    result = train(*source, *NETWORK.split(), "train.max_steps=1", folder=run)
    forward = peer("dgl", "{}_peer.py", products, "--sampler", "full", "--evaluate", "--steps", 1)[
        -1
    ]
    memory, graph = result["peak_memory_mib"]["phases"]["evaluate"]["working"], result["graph"]
    gathered = 4 * graph["edges"] * (graph["features"] + 256 + graph["classes"])
    row(
        "exact evaluation, products/4",
        f"{result['seconds']['evaluate'] / 2:.1f} ({memory:,.0f} MiB)",
        f"DGL: {forward['mean_step_s']:.1f} ({forward['working_mib']:,} MiB); floor: "
        f"{gathered / bandwidth():.1f}",
    )
    for name in ("all.csv", "all.parquet"):
        row(
            f"`predict -o {name}`, products/4",
            f"{timed(*COMMAND, 'predict', run, '-o', run / name)[0]:.1f}",
            f"{(run / name).stat().st_size / 2**20:,.0f} MiB written",
        )
    row(
        "`predict` for one node, products/4",
        f"{timed(*COMMAND, 'predict', run, '--nodes', 7, '-o', run / 'one.csv')[0]:.1f}",
        "",
    )
    row("`inspect`, products/4", f"{timed(*COMMAND, 'inspect', *source)[0]:.1f}", "")
    shutil.rmtree(run)


@empty_cache()
def preparation():
    header("Preparing", "Seconds", "Working MiB", "Beside")

    def prepare(title, path, *settings, beside=""):
        result = train(
            "dataset=files",
            f"dataset.path={path}",
            "model.layers=1",
            "model.hidden=8",
            "train.max_steps=1",
            *settings,
        )
        row(
            title,
            f"{result['seconds']['prepare']:.1f}",
            f"{result['peak_memory_mib']['phases']['prepare']['working']:,.0f}",
            beside
            or (
                f"{result['sampler']['edges_cut']:.0%} of edges cut"
                if "edges_cut" in result["sampler"]
                else ""
            ),
        )

    # Compiles what only these use.
    train(
        "dataset=files",
        f"dataset.path={graphs.tables(OPTIONS.work, 10**6)}",
        "dataset.features=node2vec",
        "sampler=cluster",
        "train.max_steps=1",
    )
    folder = graphs.tables(OPTIONS.work, 10**7)
    pandas = json.loads(timed(sys.executable, graphs.PEERS / "pandas_load.py", folder)[1])
    prepare(
        "CSV, 10M edges with text ids",
        folder,
        beside=f"pandas and PyG: {pandas['seconds']:.1f} s, {pandas['working_mib']:,.0f} MiB",
    )
    prepare("CSV, 100M edges", graphs.tables(OPTIONS.work, 10**8))
    prepare("Parquet, 10M edges", graphs.tables(OPTIONS.work, 10**7, "parquet"))
    prepare("zstd CSV, 10M edges", graphs.tables(OPTIONS.work, 10**7, "csv.zst"))
    products, arxiv = (graphs.shape(OPTIONS.work, name) for name in ("products/4", "arxiv"))
    prepare(".npz, products/4", products)
    prepare("128 parts, products/4", products, "sampler=cluster", "sampler.parts=128")
    prepare("SAINT's counts, products/4", products, "sampler=saint_walk")
    prepare("SIGN's 3 hops, products/4", products, "model=sign", "model.layers=3")
    prepare(".npz, arxiv", arxiv)
    for kind in ("fastrp", "node2vec"):
        prepare(f"{kind}, arxiv", arxiv, f"dataset.features={kind}")


def samplers():
    print(
        timed(
            sys.executable,
            Path(__file__).with_name("samplers.py"),
            graphs.shape(OPTIONS.work, "arxiv"),
            graphs.shape(OPTIONS.work, "arxiv x10"),
        )[1],
        end="",
    )


SECTIONS = {
    section.__name__: section
    for section in (steps, samplers, typed, phases, whole_runs, commands, preparation)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("work", type=lambda text: Path(text).absolute())
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--only",
        default="",
        help="the rows of steps, typed and phases whose titles match this pattern",
    )
    OPTIONS = parser.parse_intermixed_args()
    os.environ["GNNSCALE_CACHE"] = str(OPTIONS.work / "cache")
    for name in OPTIONS.sections or SECTIONS:
        SECTIONS[name]()
