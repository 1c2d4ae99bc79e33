"""Run directories of format 1 still predict, resume and report, with the answers that they gave."""

import csv
import json
import shutil
from pathlib import Path

import pytest

RELEASED = Path(__file__).with_name("released")
EXPECTED = json.loads((RELEASED / "expected.json").read_text())


@pytest.fixture
def released(cli):
    shutil.copytree(RELEASED, cli.folder, dirs_exist_ok=True)
    return cli


def rows_of(path):
    with path.open() as file:
        return list(csv.reader(file))


def assert_same_cells(ours, theirs):
    """Later releases may add columns after these."""
    for our_row, their_row in zip(ours, theirs, strict=False):
        for cell, expected in zip(our_row[: len(their_row)], their_row, strict=True):
            assert cell == expected or float(cell) == pytest.approx(float(expected), 1e-3, 1e-4)
    assert len(ours) >= len(theirs)


@pytest.mark.parametrize("name", EXPECTED)
def test_predict_and_resume(released, name):
    run, expected = f"runs/{name}", EXPECTED[name]
    for kind, flags in (("predictions", []), ("embeddings", ["--embeddings"])):
        if kind == "predictions" or name in ("table", "hgt"):
            assert not released("predict", run, *flags, "-o", "out.csv").stderr
            assert_same_cells(rows_of(released.folder / "out.csv"), expected[kind])

    assert not released("resume", run, f"train.epochs={expected['epochs']}").stderr
    lines = (released.folder / run / "metrics.jsonl").read_text().splitlines()
    losses = [json.loads(line)["loss"] for line in lines]
    assert (len(losses), losses[-3:]) == (
        expected["epochs"],
        pytest.approx(expected["losses"], 1e-3),
    )
    assert released.result(run)["test"] == pytest.approx(expected["test"], 1e-3)


def test_report(released):
    released("report", "runs", "-o", "new.csv")
    ours, theirs = (
        [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
        for rows in (rows_of(released.folder / name) for name in ("new.csv", "report.csv"))
    )
    assert [{key: row[key] for key in theirs[0]} for row in ours] == theirs


def test_a_repeat_takes_the_same_steps_and_shares_its_row(released):
    old = released.folder / "runs" / "han"
    released.train("--config-path", old, name="again")
    ours, theirs = (
        [json.loads(line)["loss"] for line in (run / "metrics.jsonl").read_text().splitlines()]
        for run in (released.folder / "again", old)
    )
    assert ours == pytest.approx(theirs, 1e-3)
    assert "2 finished" in released("report", old, "again").stdout
