"""Comparing runs."""

import base64
import copy
import csv
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest

from gnnscale.config import overrides
from gnnscale.runs.folder import RunFolder
from gnnscale.runs.report import plots
from gnnscale.runs.report.plots import keep_in_range
from gnnscale.runs.report.rows import compare, find_runs
from gnnscale.runs.result import GraphSize, PeakMemory, Result

from support import small_npz

HOSTILE = "=<script>alert(1)</script> $x^ | [red]"


@pytest.fixture
def runs(tmp_path):
    tree = overrides.composed([])
    made = [
        ("lean", 0, "finished", 0.70, 0.99, 10),
        ("lean", 1, "finished", 0.72, 0.97, 12),
        ("lean", 2, "failed", 0.10, None, 900),
        ("best", 0, "finished", 0.80, 0.50, 100),
        (HOSTILE, 0, "finished", 0.75, 0.60, 200),
        ("huge", 0, "out_of_memory", None, None, None),
        ("killed", 0, None, 0.9, None, None),
    ]
    for number, (name, seed, status, val, test, working) in enumerate(made):
        folder, config = RunFolder(tmp_path / "runs" / str(number)), copy.deepcopy(tree)
        folder.path.mkdir(parents=True)
        config["sampler"]["name"], config["seed"] = name, seed
        folder.write_config(config)
        folder.log.touch()
        folder.append_metrics([{"epoch": 1, "val": val, "seconds": 1, "elapsed": 1}] * bool(val))
        if status:
            memory = PeakMemory(working=working)
            folder.write_result(Result(status, None, "accuracy", val, test, peak_memory_mib=memory))
    with folder.metrics.open("a") as file:
        file.write('{"epoch": 2, "va')
    return tmp_path / "runs"


def test_rows_gather_seeds_and_rank_by_validation(runs):
    comparison = compare(find_runs([runs, runs / "0"]))
    assert comparison.keys == ["sampler"]
    assert [row.name for row in comparison.rows] == ["best", HOSTILE, "lean", "killed", "huge"]
    lean = comparison.rows[2]
    assert (lean.score("val"), lean.deviation("val")) == pytest.approx((0.71, 0.02 / 2**0.5))
    assert [row.outcome for row in comparison.rows[2:]] == [
        "2 finished, 1 failed",
        "1 unfinished",
        "1 out of memory",
    ]
    assert [row.name for row in plots.frontier(comparison.rows[:3])] == ["lean", "best"]


def test_names_stay_text_in_every_form(cli, runs):
    assert HOSTILE in cli("report", runs, "-o", "r.csv", "-o", "r.md", "-o", "r.html").stdout
    with (cli.folder / "r.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert (rows[1]["sampler"], rows[2]["val"], rows[2]["working_mib"]) == (
        f"'{HOSTILE}",
        "0.71",
        "12",
    )
    assert (
        r"=\<script\>alert(1)\</script\> \$x^ \| \[red\] | 75.0"
        in (cli.folder / "r.md").read_text()
    )
    page = (cli.folder / "r.html").read_text()
    assert "<script" not in page
    assert "http" not in re.sub(r'base64,[^"]+', "", page)
    drawings = [
        ElementTree.fromstring(base64.b64decode(code))
        for code in re.findall(r'base64,([^"]+)', page)
    ]
    assert len(drawings) == 3
    assert HOSTILE in drawings[2].itertext()


def test_a_folder_without_runs_gets_a_message(cli):
    assert "no runs" in cli("report", ".").stderr


def test_runs_on_changed_files_are_not_seeds_of_one_setting(runs):
    for number in (0, 1):
        RunFolder(runs / str(number)).write_result(
            Result("finished", val=0.5, graph=GraphSize(checksum=str(number)))
        )
    assert [len(row.runs) for row in compare(find_runs([runs / "0", runs / "1"])).rows] == [1, 1]


def test_a_repeated_seed_counts_once(runs):
    shutil.copytree(runs / "0", runs / "again")
    (lean,) = (row for row in compare(find_runs([runs])).rows if row.name == "lean")
    assert lean.score("val") == pytest.approx(0.71)


def test_runs_of_different_classes_are_not_seeds_of_one_setting(runs):
    config = runs / "1" / "config.yaml"
    config.write_text(config.read_text().replace("gnnscale.sampling.Neighbor", "mine.Coin"))
    comparison = compare(find_runs([runs / "0", runs / "1"]))
    assert (comparison.keys, len(comparison.rows)) == (["sampler._target_"], 2)


def test_each_dataset_has_its_own_table_metric_and_plots(cli, tmp_path):
    graph = small_npz(tmp_path, y=np.linspace(0, 1, 8), x=np.eye(8, dtype=np.float32))
    keys = "model=sage", "train.epochs=2"
    cli.train("dataset=karate", *keys, name="runs/classes")
    cli.train("dataset=files", f"dataset.path={graph}", *keys, name="runs/numbers")
    tables = cli("report", "runs", "-o", "page.html").stdout.split("\n\n")
    assert ["test %" in table for table in tables] == ["Mean R²" not in table for table in tables]
    assert len(tables) == 2 and max(map(len, "\n".join(tables).splitlines())) <= 100
    page = (tmp_path / "page.html").read_text()
    for title in ("Beside the baselines", "Confusion matrix", "By class", "Errors against truth"):
        assert title in page


def test_an_axis_keeps_to_its_metric_s_range():
    assert keep_in_range("accuracy", 95, 102) == (95, 100)
    assert keep_in_range("r2", -3, 1.2) == (-3, 1)
    assert keep_in_range("rmse", -0.1, 200) == (0, 200)
