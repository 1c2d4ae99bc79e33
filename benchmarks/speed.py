"""Time gnnscale beside its peers, and print the Markdown tables of docs/speed.md.

    benchmarks/peers/install WORK
    python benchmarks/speed.py WORK [SECTION ...] [--rounds N] [--only TEXT]

WORK holds the peers' environments and the generated graphs. Needs pandas, an idle machine, and
the public graphs in GNNSCALE_DATA.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from statistics import median

import graphs
from common import COMMAND, SAMPLERS, empty_cache, environment, header, row, timed, train

NETWORK = "model.layers=3 model.hidden=256 train.lr=0.003"
AS_A_PEER = "task.metric=accuracy", "task.baselines=false"
HOPS = "sampler.fanouts=[15,10,5]"
SIZES = {
    "neighbor": HOPS,
    "labor": HOPS,
    "cluster": "sampler.parts=128 sampler.batch_size=8 sampler.input_fanout=null",
    "saint_walk": "sampler.batch_size=1024 sampler.walk_length=3",
    "shadow": "sampler.batch_size=256 sampler.fanouts=7",
    "full": "",
}
# What a word after the model adds to our command, and to a peer's.
VARIANTS = {
    "bf16": ("hardware.precision=bf16", ""),
    "norm": ("model.norm=layer model.residual=true", "--norm"),
    "AVX2": ("", ""),
    **{
        name: (f"model.aggregator={name}", f"--aggregator {name}")
        for name in ("sum", "max", "pool", "lstm")
    },
}
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+f16c,+popcnt,+lzcnt,+sse4.2,+sse4.1,+ssse3,"
    "+sse3,+sse2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "LIBXSMM_TARGET": "hsw",
}
USUAL_SET_UPS = ["pyg", "dgl", "dgl --loader classic"]
EVERY_SET_UP = ["pyg", "pyg --workers 1", "dgl", "dgl --workers 1", "dgl --loader classic"]
# The graph, the model, the sampler, and the peers' set-ups to try.
STEPS = [
    ("products/4", "sage", "neighbor", EVERY_SET_UP),
    (
        "products/4",
        "sage bf16",
        "neighbor",
        ["pyg --bf16", "dgl --bf16", "dgl --bf16 --loader classic"],
    ),
    *(
        ("products/4", name, "neighbor", USUAL_SET_UPS)
        for name in ("sage norm", "sage AVX2", "gat AVX2")
    ),
    ("products/4", "gat", "neighbor", EVERY_SET_UP),
    ("products/4", "gcn", "neighbor", ["dgl", "dgl --loader classic"]),
    *(
        (graph, "sage", sampler, ["pyg", "dgl"])
        for graph in ("products/4", "arxiv")
        for sampler in ("labor", "cluster", "saint_walk", "full")
    ),
    ("products/4", "gcn", "full", ["dgl"]),
    *(("arxiv", name, "full", ["pyg", "dgl"]) for name in ("gcn", "gat", "sage norm")),
    ("arxiv", "sage", "shadow", ["pyg"]),
    *(
        (graph, model, sampler, ["pyg", "dgl"])
        for graph in graphs.PUBLIC
        for model, sampler in (("sage", "neighbor"), ("gcn", "full"), ("sage norm", "full"))
    ),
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
        name, *variants = model.split()
        avx2 = AVX2 | {"NUMBA_CACHE_DIR": OPTIONS.work / "avx2"} if "AVX2" in variants else {}
        variants = [VARIANTS[word] for word in variants]
        ours = [f"model={name}", f"sampler={sampler}", NETWORK, SIZES[sampler]]
        ours += [variant[0] for variant in variants]
        theirs = [f"--model {name} --sampler {sampler.removesuffix('_walk')}"]
        theirs += [variant[1] for variant in variants]
        if sampler == "shadow":
            theirs.append("--batch-size 256")
        is_long = sampler == "full" and graph not in graphs.PUBLIC
        ours.append(f"train.max_steps={5 if is_long else 15 if sampler == 'cluster' else 23}")
        theirs.append(f"--steps {1 if is_long else 3 if 'lstm' in model else 10}")
        with environment(**avx2):
            race(
                [graph, model, sampler],
                partial(train_on, graph, *" ".join(ours).split()),
                partial(peer_on, graph, *" ".join(theirs).split()),
                set_ups,
            )


def train_on(graph, *settings, **options):
    path = graphs.shape(OPTIONS.work, graph)
    return train("dataset=files", f"dataset.path={path}", *AS_A_PEER, *settings, **options)


def peer_on(graph, *arguments):
    """The last argument is the set-up."""
    return peer(arguments[-1], "{}_peer.py", graphs.shape(OPTIONS.work, graph), *arguments[:-1])


def evaluation():
    """The test nodes' outputs, after a pass that is not timed. A peer gives every node's."""
    header("Graph", "Seconds", "Peer", "Speed-up", "Working MiB, ours / peer")
    for graph in ("products/4", "arxiv", "reddit/4", *graphs.PUBLIC):
        if not re.search(OPTIONS.only, graph):
            continue
        theirs = partial(peer_on, graph, "--sampler", "full", "--evaluate", "--steps", 1)
        tried = {name: lines[-1] for name in ("dgl", "pyg") if (lines := theirs(name))}
        fastest = min(tried, key=lambda name: tried[name]["mean_step_s"])
        settings = *NETWORK.split(), "train.max_steps=1", "train.validation=exact"
        our_seconds, their_seconds = [], []
        for _ in range(OPTIONS.rounds):
            result = train_on(graph, *settings)
            validating = result["epochs_log"][0]["elapsed"] - result["seconds"]["train"]
            our_seconds.append(result["seconds"]["evaluate"] - validating)
            their_seconds.append(theirs(fastest)[-1]["mean_step_s"])
        working = result["peak_memory_mib"]["phases"]["evaluate"]["working"]
        row(
            graph,
            f"{median(our_seconds):.2f}",
            f"{median(their_seconds):.2f} ({fastest})",
            f"**{median(their_seconds) / median(our_seconds):.1f}**",
            f"{working:,.0f} / {min(each['working_mib'] for each in tried.values()):,}",
        )


def validation():
    header(
        "Graph",
        "Validation",
        "Evaluation's share",
        "Seconds",
        "With `exact`",
        "Val %, less exact's",
    )
    for graph in ("arxiv", "products/4", "reddit/4", "hub"):
        if not re.search(OPTIONS.only, graph):
            continue
        usual, exact = (
            [train_on(graph, "model=sage", f"seed={seed}", wish) for seed in range(OPTIONS.rounds)]
            for wish in ("train.validation=auto", "train.validation=exact")
        )
        spent = [result["seconds"] for result in usual]
        share = median(each["evaluate"] / (each["evaluate"] + each["train"]) for each in spent)
        gaps = [100 * (one["val"] - other["val"]) for one, other in zip(usual, exact, strict=True)]
        row(
            graph,
            usual[0]["train"]["validation"],
            f"{share:.0%}",
            *(f"{median(result['wall'] for result in runs):.0f}" for runs in (usual, exact)),
            f"{min(gaps):+.2f} to {max(gaps):+.2f}",
        )


def links():
    """Two layers of 128, and batches of 1,024 edges with a negative each."""
    header("Graph", *RACE_TITLES)
    ours = "task=link model=sage task.head=dot task.negatives_per_edge=1 task.test_share=0.001"
    ours += " task.val_share=0.001 task.baselines=false train.max_steps=43"
    for graph in ("arxiv", "products/4", "amazon_computers"):
        path = partial(graphs.shape, OPTIONS.work, graph)
        race(
            [graph],
            lambda path=path: train("dataset=files", f"dataset.path={path()}", *ours.split()),
            lambda set_up, path=path: peer(
                set_up, "link_peer.py", path(), "--fanouts", "[10,10]", "--hidden", 128
            ),
            ["pyg", "dgl", "dgl --loader graphbolt"],
        )


def molecules():
    """A whole epoch of molhiv with the default network, and a tenth of one with OGB's."""
    header("Network", "Batch", *RACE_TITLES)
    path = Path(os.environ["GNNSCALE_DATA"]) / "ogbg_molhiv"
    ours = (
        "task=graph",
        "dataset=files",
        f"dataset.path={path}",
        "model=gin",
        "task.baselines=false",
    )
    for layers, hidden, expansion, graphs_seen in (4, 64, 1, 32_901), (5, 300, 2, 3_600):
        for batch in 32, 512:
            steps = -(-graphs_seen // batch)
            sizes = {"layers": layers, "hidden": hidden, "expansion": expansion}
            keys = [f"model.{key}={value}" for key, value in sizes.items()]
            flags = [f"--{key}={value}" for key, value in sizes.items()]
            flags += [f"--batch-size={batch}", f"--steps={steps}"]
            race(
                [f"{layers} x {hidden}", str(batch)],
                partial(
                    train, *ours, *keys, f"sampler.batch_size={batch}", f"train.max_steps={steps}"
                ),
                lambda set_up, flags=flags: peer(set_up, "pyg_graphs.py", path, *flags),
                ["pyg"],
            )


def temporal():
    """Two layers of 128 after a projection, for 1,024 nodes at times and fanouts of 10."""
    header("Neighbours", *RACE_TITLES)
    folder = graphs.events(OPTIONS.work, 200_000, 5_000_000, 100)
    ours = f"dataset=files dataset.path={folder} dataset.examples=examples.parquet model=sage"
    ours += " model.dropout=0 task.baselines=false train.max_steps=43"
    for name, strategy, keys in (
        ("latest", "last", "model.edge_features=false"),
        ("even", "uniform", "model.edge_features=false sampler.earlier=even"),
        ("latest, and for us their ages", "last", ""),
    ):
        race(
            [name],
            partial(train, *ours.split(), *keys.split()),
            lambda set_up, strategy=strategy: peer(
                set_up, "pyg_temporal.py", f"{folder}.npz", "--strategy", strategy
            ),
            ["pyg", "pyg --workers 1"],
        )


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
    result = train(*source, "model=sage", setting, "train.max_steps=8", *AS_A_PEER)
    spent = result["seconds"]
    step, evaluation = 1000 * spent["step"], spent["evaluate"] / (result["epochs"] + 1)
    return f"{result['wall']:.1f} / {spent['prepare']:.1f} / {step:,.0f} / {evaluation:.2f}"


def whole_runs():
    """From the .npz to the test score: start-up, preparation, training, validation and the test."""
    header("Graph", "To val %", "Epochs", "Seconds", "Peer", "Speed-up", "Test %, ours / peer")
    for graph in ("arxiv", "products/4", "reddit/4", *graphs.PUBLIC):
        if re.search(OPTIONS.only, graph):
            whole_run(graph)


def whole_run(graph):
    def theirs(set_up, epochs):
        start = time.perf_counter()
        lines = peer_on(graph, "--fanouts", "[10,10]", "--hidden", 128, "--epochs", epochs, set_up)
        return time.perf_counter() - start, lines

    def ours(epochs):
        with empty_cache(OPTIONS.work):
            return train_on(graph, "model=sage", f"train.epochs={epochs}")

    most = 30 if graph == "amazon_computers" else 5  # in which each has levelled out
    tried = {set_up: theirs(set_up, 1) for set_up in USUAL_SET_UPS}
    fastest = min(tried, key=lambda set_up: tried[set_up][0])
    logs = ours(most)["epochs_log"], theirs(fastest, most)[1][:-1]
    target = min(max(line["val"] for line in log) for log in logs) - 0.005
    our_epochs, their_epochs = (
        next(epoch for epoch, line in enumerate(log, 1) if line["val"] >= target) for log in logs
    )
    rounds = [(ours(our_epochs), *theirs(fastest, their_epochs)) for _ in range(OPTIONS.rounds)]
    our_seconds = median(result["wall"] for result, _, _ in rounds)
    their_seconds = median(seconds for _, seconds, _ in rounds)
    result, _, lines = rounds[-1]
    row(
        graph,
        f"{100 * target:.1f}",
        f"{our_epochs} / {their_epochs}",
        f"{our_seconds:.1f}",
        f"{their_seconds:.1f} ({fastest})",
        f"**{their_seconds / our_seconds:.1f}**",
        f"{100 * result['test']:.1f} / {100 * lines[-1]['test']:.1f}",
    )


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
    train(*source, *NETWORK.split(), "train.max_steps=1", folder=run)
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
    for section in (
        steps,
        evaluation,
        validation,
        samplers,
        typed,
        links,
        molecules,
        temporal,
        phases,
        whole_runs,
        commands,
        preparation,
    )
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
        help="the rows whose titles match this pattern",
    )
    OPTIONS = parser.parse_intermixed_args()
    os.environ["GNNSCALE_CACHE"] = str(OPTIONS.work / "cache")
    for name in OPTIONS.sections or SECTIONS:
        with empty_cache(OPTIONS.work) if name in ("phases", "preparation") else nullcontext():
            SECTIONS[name]()
