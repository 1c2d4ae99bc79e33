"""gnnscale tune."""

import csv
import json

import numpy as np
import pytest
import yaml
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from gnnscale.errors import UserError
from gnnscale.tuning.request import Request

from support import wait_for


def write_graph(path):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=600)
    x = rng.normal(size=(600, 5)) + np.eye(5)[y]
    split = dict(
        zip(("train_idx", "val_idx", "test_idx"), np.split(np.arange(600), 3), strict=True)
    )
    np.savez(
        path, x=x, y=y, edge_index=np.random.default_rng(1).integers(600, size=(2, 900)), **split
    )
    return "dataset=files", f"dataset.path={path}"


def record_of(folder):
    return json.loads((folder / "search.json").read_text())


def test_ranges_are_hydras():
    request = Request.parse(
        [
            "model=sage,gat",
            "model.layers=range(2,6)",
            "train.lr=tag(log,interval(0.001,0.1))",
            "sampler.fanouts=[5,5],[9,9]",
            "model.hidden=64",
            "tune.minutes=0.5",
        ]
    )
    assert request.ranges == {
        "model": CategoricalDistribution(["sage", "gat"]),
        "model.layers": IntDistribution(2, 5),
        "train.lr": FloatDistribution(0.001, 0.1, log=True),
        "sampler.fanouts": CategoricalDistribution(["[5,5]", "[9,9]"]),
    }
    assert (request.fixed, request.limits.minutes) == (["model.hidden=64"], 0.5)


@pytest.mark.parametrize(
    ("word", "words"),
    [
        ("tune.minutes=0", "above 0"),
        ("tune.minute=3", "There are tune.minutes"),
        ("task.metric=roc_auc,accuracy", "would not compare"),
        ("train.lr=interval(0.1,0.01)", "no range"),
        ("dataset.seed=0,1", "would not compare"),
        ("experiment=cora_gcn,citeseer_gcn", "would not compare"),
        ("-m", "no setting"),
    ],
)
def test_a_wrong_request_is_refused(word, words):
    with pytest.raises(UserError, match=words):
        Request.parse([word])


def test_a_search_ends_as_the_winners_run_and_tests_no_other(cli):
    keys = "model.hidden=16", "train.epochs=12", "model.layers=range(1,4)", "tune.trials=6"
    done = cli("tune", *write_graph(cli.folder / "a.npz"), *keys, "hydra.run.dir=a")
    assert done.returncode == 0, done.stderr
    assert "mattered" in done.stdout and "baselines, in test accuracy" in done.stdout
    record = record_of(cli.folder / "a")
    trials = [cli.result(f"a/trials/{number}") for number in range(6)]
    assert all(trial["test"] is None and not trial["baselines"] for trial in trials)
    result = cli.result("a")
    assert result["val"] == max(trial["val"] for trial in trials if trial["status"] == "finished")
    assert result["test"] > 0.5
    configs = [yaml.safe_load(path.read_text()) for path in cli.folder.glob("a/**/config.yaml")]
    assert {config["model"]["hidden"] for config in configs} == {16}
    assert {1} < {config["model"]["layers"] for config in configs} | {1} <= {1, 2, 3}
    with (cli.folder / "a/trials.csv").open() as file:
        assert len(list(csv.DictReader(file))) == len(record["trials"]) == 6
    assert cli("predict", "a", "-o", "out.csv").returncode == 0
    assert cli("report", "a").stdout.count("1 finished") == 1
    assert "another search" in cli("tune", "dataset=karate", "hydra.run.dir=a").stderr


def test_a_search_survives_being_killed(cli):
    source = write_graph(cli.folder / "graph.npz")
    process = cli.start("tune", *source, "tune.minutes=0.2", "hydra.run.dir=best")
    wait_for(lambda: (cli.folder / "best/trials/1/state.pt").exists(), 40)
    process.kill()
    process.communicate()
    before = record_of(cli.folder / "best")
    assert "already holds" in cli(*source, "hydra.run.dir=best").stderr
    done = cli("resume", "best")
    assert done.returncode == 0, done.stderr
    after = record_of(cli.folder / "best")
    assert after["trials"][0] == before["trials"][0]
    assert before["winner"] is None and after["seconds"] > before["seconds"]
    assert all(trial["status"] != "running" for trial in after["trials"])
    assert cli.result("best")["val"] >= before["trials"][0]["val"]


def test_a_search_of_a_bad_graph_says_why_and_leaves_nothing(cli):
    done = cli("tune", "dataset=files", "dataset.path=missing", "hydra.run.dir=best")
    assert done.returncode == 1 and "does not exist" in done.stderr
    assert not list(cli.folder.glob("best/*"))


def test_a_search_goes_on_past_a_trial_that_is_out_of_memory(cli):
    keys = "model.hidden=16384,8", "model.layers=3", "hardware.memory=600MiB", "train.epochs=3"
    done = cli(
        "tune", *write_graph(cli.folder / "g.npz"), *keys, "tune.trials=4", "hydra.run.dir=a"
    )
    assert done.returncode == 0, done.stderr
    assert cli.result("a/trials/0")["status"] == "out_of_memory"


def test_each_listed_value_is_tried_first_even_past_a_refusal(cli):
    keys = "model=mlp,gcn,sage", "model.labels=true", "train.epochs=3", "tune.trials=3"
    done = cli("tune", *write_graph(cli.folder / "g.npz"), *keys, "hydra.run.dir=a")
    assert done.returncode == 0, done.stderr
    trials = [
        (each["settings"]["model"], each["status"])
        for each in record_of(cli.folder / "a")["trials"]
    ]
    assert trials == [("mlp", "failed"), ("gcn", "finished"), ("sage", "finished")]
