"""Nothing is lost: refusals, outputs, damage and the cache."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gnnscale.datasets.files import Files
from gnnscale.datasets.synthetic import Synthetic
from gnnscale.runs.folder import RunFolder
from gnnscale.runtime.memory import Memory
from gnnscale.store import prepared
from gnnscale.store.ids import read_ids
from gnnscale.transforms.propagation import Power

from support import small_npz

NODES = "id,size,label\n" + "".join(f"n{i},{i % 7},{'ab'[i % 2]}\n" for i in range(40))
EDGES = "source,target\n" + "".join(f"n{i},n{i + 2}\n" for i in range(38))
TRAIN = "dataset=files", "dataset.path=graph", "train.epochs=2"


def write_graph(folder):
    (folder / "graph").mkdir()
    (folder / "graph" / "nodes.csv").write_text(NODES)
    (folder / "graph" / "edges.csv").write_text(EDGES)
    return folder / "graph"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def flip_a_weight(path):
    content = bytearray(path.read_bytes())
    content[content.index(b"data/0") + 150] ^= 0x40
    path.write_bytes(content)


@pytest.fixture
def trained(cli):
    write_graph(cli.folder)
    cli.train(*TRAIN)
    return cli


def test_a_refusal_changes_no_file(trained):
    run, graph = trained.folder / "run", trained.folder / "graph"
    shutil.copytree(run, trained.folder / "spare")
    more = "resume", "run", "train.epochs=4"
    for harm, command, message in [
        (lambda: None, (*more, "sampler.batch_size=0"), "batch_size is 0"),
        (lambda: flip_a_weight(run / "state.pt"), more, "damaged"),
        (lambda: flip_a_weight(run / "best.pt"), ("predict", "run"), "damaged"),
        ((run / "state.pt").unlink, more, "state.pt is missing"),
        ((run / "state.pt").unlink, (*TRAIN, "hydra.run.dir=run"), "already holds a run"),
        (lambda: (graph / "edges.csv").write_text(EDGES + "n0,n1\n"), more, "has changed"),
    ]:
        shutil.copytree(trained.folder / "spare", run, dirs_exist_ok=True)
        harm()
        before = contents(trained.folder)
        done = trained(*command)
        assert (done.returncode, message in done.stderr) == (1, True), done.stderr
        assert contents(trained.folder) == before


@pytest.mark.parametrize("name", [file.name for file in RunFolder(Path()).files])
def test_a_run_replaces_no_file_of_the_users(cli, name):
    (cli.folder / name).write_text('{"mine": 1}')
    assert name in cli("dataset=karate", "hydra.run.dir=.").stderr
    assert contents(cli.folder) == {cli.folder / name: b'{"mine": 1}'}


def test_a_run_that_got_nowhere_may_be_started_again(cli):
    assert cli("dataset=karate", "train.epochs=0", "hydra.run.dir=run").returncode == 1
    assert cli.train("dataset=karate", "train.epochs=1")["status"] == "finished"


def test_output_replaces_only_what_it_may(trained):
    folder = trained.folder
    (folder / "link.csv").symlink_to("graph/edges.csv")
    (folder / "run" / "notes.csv").write_text("mine")
    (folder / "ids.csv").write_text("n1\n")
    shutil.copytree(folder / "graph", folder / "newer")
    before = contents(folder)
    for command in (
        ["report", "run", "-o", "graph/nodes.csv"],
        ["report", "run", "-o", "link.csv"],
        ["report", "run", "-o", "run/notes.csv"],
        ["predict", "run", "dataset.path=newer", "-o", "graph/nodes.csv"],
        ["predict", "run", "--nodes", "ids.csv", "-o", "ids.csv"],
    ):
        assert "Choose another name" in trained(*command).stderr
    assert contents(folder) == before

    assert trained("predict", "run").returncode == 0
    shutil.copy(folder / "predictions.csv", folder / "run")
    reports = [word for end in ("csv", "md", "html") for word in ("-o", f"run/report.{end}")]
    for command in (
        ["predict", "run", "-o", "run/predictions.csv"],
        ["report", "run", *reports],
        ["report", "run", *reports, "-o", "ids.csv"],
    ):
        assert not trained(*command).stderr


def test_nobody_need_read_what_a_run_says(cli):
    command = f"{sys.executable} -P -m gnnscale dataset=karate train.epochs=30 hydra.run.dir="
    for name, ending in (("piped", "| true"), ("closed", ">&-")):
        line = f"set -o pipefail; {command}{name} {ending}"
        done = subprocess.run(["bash", "-c", line], cwd=cli.folder, capture_output=True)
        assert (done.returncode, done.stderr, cli.result(name)["status"]) == (0, b"", "finished")


@given(st.integers(0, 99), st.sampled_from(["remove", "cut", "flip"]), st.integers(0, 999))
def test_a_damaged_cache_is_built_again(tmp_path_factory, file, harm, place):
    source = Files(path=str(write_graph(tmp_path_factory.mktemp("damage"))))

    def read():
        data = prepared.load(source)
        arrays = data.graph.indices, data.train.labels, Power(1)(data, Memory()).features
        return data.store, read_ids(data).to_pylist(), [each.tolist() for each in arrays]

    store, *expected = read()
    files = sorted(path for path in store.rglob("[!.]*") if path.is_file())
    path = files[file % len(files)]
    content, status = bytearray(path.read_bytes()), path.stat()
    path.unlink()
    if harm != "remove":
        content[place % len(content)] ^= 1
        path.write_bytes(content[: -1 if harm == "cut" else None])
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert list(read()[1:]) == expected


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GNNSCALE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "graphs"


def disk_used(folder):
    statuses = [path.stat() for path in folder.rglob("*") if path.is_file()]
    return sum({status.st_ino: status.st_size for status in statuses}.values())


def test_a_touch_or_another_split_adds_no_copy(tmp_path, cache, capsys):
    x = np.random.default_rng(0).random((500, 200), np.float32)
    splits = dict.fromkeys(["train_idx", "val_idx", "test_idx"])
    path = small_npz(tmp_path, x=x, y=np.arange(500) % 2, **splits)
    Power(1)(prepared.load(Files(path=str(path))), Memory())
    before = disk_used(cache)
    time.sleep(0.02)
    path.touch()
    capsys.readouterr()
    Power(1)(prepared.load(Files(path=str(path))), Memory())
    assert "Propagating" not in capsys.readouterr().out
    assert len(list(cache.glob("files-*"))) == 1
    for seed in (1, 2):
        Power(1)(prepared.load(Files(path=str(path), split_seed=seed)), Memory())
    assert disk_used(cache) < 1.05 * before


def test_the_cache_drops_what_was_used_longest_ago_unless_it_is_in_use(cache, monkeypatch):
    def load(seed):
        time.sleep(0.01)
        return prepared.load(Synthetic(nodes=2000, seed=seed))

    in_use = load(0)
    monkeypatch.setenv("GNNSCALE_CACHE_LIMIT", f"{3.5 * disk_used(cache) / 1024:.0f}KiB")
    stores = [load(seed).store for seed in (1, 2, 1, 3)]
    assert set(cache.glob("synthetic-*")) == {in_use.store, stores[0], stores[3]}


def test_pruning_leaves_a_users_folders_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("GNNSCALE_CACHE", str(tmp_path))
    monkeypatch.setenv("GNNSCALE_CACHE_LIMIT", "1KiB")
    own = tmp_path / "graphs" / "my-graph" / "edges.csv"
    own.parent.mkdir(parents=True)
    own.write_text(EDGES)
    prepared.load(Synthetic(nodes=100))
    assert own.read_text() == EDGES


def test_two_of_a_sweeps_runs_never_share_a_directory(cli):
    sweep = "-m", "dataset=karate", "train.epochs=2", "hydra.sweep.dir=sweep"
    sweep += ("hydra.sweep.subdir=${model.name}/${seed}",)
    done = cli(*sweep, "train.lr=0.01,0.02")
    assert (done.returncode, "another of the sweep's runs" in done.stderr) == (1, True)
    assert "already holds runs" in cli(*sweep, "train.lr=0.03").stderr


def test_missing_checkpoints_are_restored_or_refused(cli):
    result = cli.train("dataset=karate", "sampler=auto", "train.epochs=3")
    run = RunFolder(cli.folder / "run")
    run.best.unlink()
    assert not cli("resume", "run").stderr
    again = cli.result("run")
    assert (run.best.exists(), again["test"], again["auto"]) == (
        True,
        result["test"],
        result["auto"],
    )
    run.best.unlink()
    run.state.unlink()
    assert "state.pt is missing" in cli("resume", "run", "train.epochs=1").stderr
    assert cli.result("run") == again
