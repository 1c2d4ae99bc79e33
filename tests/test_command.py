"""The command, as a user runs it."""

import contextlib
import json
import os
import pty
import re
import signal
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from gnnscale.config import overrides

from support import configured, small_npz, wait_for, workers_of

SMALL = ["dataset.nodes=2000", "train.epochs=4"]
DOCS = Path(__file__).parent.parent / "docs"


def test_a_run_leaves_its_directory_and_repeats_from_it(cli):
    result = cli.train(*SMALL, "sampler.batch_size=100")
    run = cli.folder / "run"
    files = {"config.yaml", "metrics.jsonl", "result.json", "run.log", "best.pt", "state.pt"}
    assert files <= {path.name for path in run.iterdir()}
    epochs = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    assert [line["epoch"] for line in epochs] == [1, 2, 3, 4]
    assert (
        result["val"]
        == max(line["val"] for line in epochs)
        == epochs[result["best_epoch"] - 1]["val"]
    )
    assert (result["format"], result["status"], result["error"], result["graph"]["nodes"]) == (
        1,
        "finished",
        None,
        2000,
    )
    seconds, memory = result["seconds"], result["peak_memory_mib"]
    assert (
        0
        < seconds["step"]
        < seconds["train"]
        < seconds["total"] - seconds["prepare"] - seconds["evaluate"]
    )
    assert 0 < memory["working"] < memory["budgeted"] < memory["host"]
    assert set(memory["phases"]) == {"prepare", "train", "evaluate"}

    assert cli.train("--config-path", run, name="again")["test"] == result["test"]
    first, second = (torch.load(cli.folder / name / "best.pt") for name in ("run", "again"))
    assert all(first[name].equal(second[name]) for name in first)

    assert "already holds a run" in cli(*SMALL, "hydra.run.dir=run").stderr
    assert cli.result("run") == result


def test_early_stopping_reports_the_test_score_of_the_best_epoch(cli):
    stopped = cli.train("dataset.nodes=2000", "train.patience=3", "train.lr=0.1")
    assert stopped["epochs"] == stopped["best_epoch"] + 3
    cut = cli.train(
        "dataset.nodes=2000", f"train.epochs={stopped['best_epoch']}", "train.lr=0.1", name="cut"
    )
    assert cut["test"] == stopped["test"]


def test_one_runs_peak_never_shows_in_the_next(cli):
    large, small = (
        r["peak_memory_mib"]
        for r in cli.sweep("model.hidden=4096,8", "sampler=full", "train.max_steps=1")
    )
    assert large["working"] > 300 > 40 > small["working"]
    assert large["host"] > small["host"] + 250


def test_a_sweep_goes_on_past_failed_and_killed_runs(cli):
    process = cli.start(
        "-m",
        "dataset.nodes=2000",
        "train.patience=null",
        "train.epochs=100000,0,1",
        "hydra.sweep.dir=sweep",
    )
    wait_for((cli.folder / "sweep" / "0" / "metrics.jsonl").exists)
    os.kill(workers_of(process, cli.folder / "sweep" / "0")[0], signal.SIGKILL)
    process.communicate()
    killed, invalid, fine = cli.results("sweep")
    assert process.returncode == 1
    assert (killed["status"], invalid["status"], fine["status"]) == ("failed", "failed", "finished")
    assert "SIGKILL" in killed["error"]


def test_simultaneous_runs_get_their_own_directories(cli):
    for process in [
        cli.start("dataset=karate", "sampler=cluster", "train.epochs=1") for _ in range(2)
    ]:
        process.communicate()
        assert process.returncode == 0
    assert len(list(cli.folder.glob("outputs/*/*/result.json"))) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("sampler=neighbour", "Did you mean neighbor?"),
        ("model.hiden=3", "Did you mean hidden?"),
        ("sampler=full sampler.fanouts=3", "There is no setting sampler.fanouts"),
        ("model.dropout=1", "model.dropout is 1, but must be"),
        ("train.epochs=ten", "a whole number"),
        ("model=sage sampler.fanouts=[5,5,5]", "model.layers=3"),
        ("seed=0,1", "Add -m"),
        ("model=gat model.hidden=30", "multiple"),
        ("model=gat sampler=control_variate", "sampler=gas"),
        ("dataset=files", "dataset.path="),
        ("dataset=files dataset.path=absent.npz", "does not exist"),
        ("+model.colour=red", "model.colour means nothing"),
        ("epochs=3", "Did you mean train.epochs?"),
        ("predcit run", "Did you mean predict?"),
        ("dataset.path=g", "Add dataset=files"),
        ("pubmed", "key=value"),
        ("dataset=karate train.lr=1e30", "lower train.lr"),
        pytest.param(
            "hardware=cuda",
            "hardware=cpu",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="has a GPU"),
        ),
    ],
)
def test_bad_input_gets_one_message(cli, arguments, message):
    done = cli(*arguments.split())
    assert done.returncode != 0
    (line,) = done.stderr.splitlines()
    assert message in line


def test_help_lists_the_choices_without_loading_torch():
    script = (
        "import sys, gnnscale.cli.main as cli; sys.argv[1:] = ['--help']; cli.main(); "
        "assert 'torch' not in sys.modules"
    )
    shown = subprocess.run(
        [sys.executable, "-c", script], check=True, capture_output=True, text=True
    ).stdout
    assert all(choice in shown for group in overrides.GROUPS for choice in overrides.choices(group))


def test_any_path_can_be_typed(cli):
    folder = cli.folder / "données (v2), a=b #1 'x' ${y}"
    folder.mkdir()
    cli.train("dataset=files", f"dataset.path={small_npz(folder)}", "train.epochs=1", name="é [1]")
    assert cli.train("--config-path", cli.folder / "é [1]")["graph"]["nodes"] == 8


def test_a_terminal_gets_a_bar_and_a_pipe_gets_lines(cli):
    piped = cli(*SMALL).stdout
    assert "\x1b" not in piped
    assert len(re.findall(r"epoch \d+  loss", piped)) == 4
    screen, terminal = pty.openpty()
    command = [sys.executable, "-P", "-m", "gnnscale", "train.epochs=30"]
    with subprocess.Popen(
        command, cwd=cli.folder, stdout=terminal, env=os.environ | {"TERM": "xterm"}
    ):
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):  # how a terminal ends
            while more := os.read(screen, 2**16):
                shown += more
    assert re.search(r"Training.*━.*loss.*val.*memory", shown.decode())


@pytest.mark.parametrize("experiment", overrides.choices("experiment"))
def test_experiments_compose_and_take_another_sampler(experiment):
    assert (
        configured(f"experiment={experiment}", "sampler=full").sampler
        == configured("sampler=full").sampler
    )


def test_inductive_training_never_sees_other_nodes(cli):
    weights = []
    for name, hidden in (("a", 1.0), ("b", -50.0)):
        x = np.r_[np.eye(4), np.full((4, 4), hidden)]
        path = small_npz(
            cli.folder, x=x, edge_index=np.array([[0, 1, 2, 3, 0], [1, 2, 5, 6, 4 + (name == "b")]])
        )
        cli.train(
            "dataset=files",
            f"dataset.path={path}",
            "dataset.inductive=true",
            "model=sign",
            "train.epochs=1",
            name=name,
        )
        weights.append(torch.load(cli.folder / name / "best.pt"))
    assert all(weights[0][name].equal(weights[1][name]) for name in weights[0])


def test_the_docs_example_adds_a_sampler_and_a_layer(cli):
    page = (DOCS / "extending.md").read_text()
    for name, content in re.findall(r"```\w+\n# (\S+\.(?:py|yaml))\n(.*?)```", page, re.DOTALL):
        (cli.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (cli.folder / name).write_text(content)
    (command,) = re.findall(r"^gnnscale (--config-dir.*)$", page, re.MULTILINE)
    assert cli.train(*command.split(), "train.epochs=15")["test"] > 0.6


def test_the_cluster_gcn_tutorial(cli, public_data):
    results = cli.sweep("experiment=pubmed_cluster_gcn", "seed=0,1,2")
    assert results[0]["sampler"]["steps_per_epoch"] == 4
    assert statistics.mean(result["test"] for result in results) > 0.775


def test_gcn_reaches_its_published_accuracy_on_cora(cli, public_data):
    results = cli.sweep("experiment=cora_gcn", "seed=0,1,2")
    assert statistics.mean(result["test"] for result in results) == pytest.approx(0.815, abs=0.015)
