"""Runs that are stopped, killed or short of memory or disk."""

import json
import os
import random
import resource
import signal
import time

import psutil
import pytest
import torch

from support import wait_for

LONG = ["dataset.nodes=3000", "train.patience=null", "model.norm=batch"]


def assert_same_run(one, other):
    weights = [torch.load(folder / "state.pt")["weights"] for folder in (one, other)]
    assert all(weights[0][name].equal(weights[1][name]) for name in weights[0])
    lines = [
        [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
        for folder in (one, other)
    ]
    assert [(line["epoch"], line["val"]) for line in lines[0]] == [
        (line["epoch"], line["val"]) for line in lines[1]
    ]


def stop(process, number, seed=0):
    """At a random moment. Returns once nothing of the command is left."""
    time.sleep(random.Random(seed).random() / 5)
    family = psutil.Process(process.pid).children(recursive=True)
    os.killpg(process.pid, number) if number == signal.SIGINT else process.send_signal(number)
    process.communicate()
    wait_for(
        lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in family), 10
    )


@pytest.mark.parametrize(
    ("settings", "number"),
    [
        (["sampler=neighbor", "sampler.batch_size=20", "train.epochs=25"], signal.SIGINT),
        (["sampler=saint_walk", "train.epochs=200"], signal.SIGKILL),
        (["sampler=gas", "train.epochs=100"], signal.SIGTERM),
        (["sampler=control_variate", "sampler.batch_size=50", "train.epochs=60"], signal.SIGKILL),
    ],
    ids=str,
)
def test_a_stopped_run_resumes_to_the_same_weights(cli, settings, number):
    process = cli.start(*LONG, *settings, "hydra.run.dir=stopped", start_new_session=True)
    wait_for((cli.folder / "stopped" / "state.pt").exists)
    stop(process, number, seed=len(settings[0]))
    if number != signal.SIGKILL:
        assert (process.returncode, cli.result("stopped")["status"]) == (130, "interrupted")
    assert "has not finished" in cli("predict", "stopped").stdout
    assert "Resuming" in cli("resume", "stopped").stdout
    assert cli.result("stopped")["test"] == cli.train(*LONG, *settings)["test"]
    assert_same_run(cli.folder / "stopped", cli.folder / "run")


def test_a_sweep_resumes_its_unfinished_and_unstarted_runs(cli):
    process = cli.start("-m", *LONG, "train.epochs=2,250,3", "hydra.sweep.dir=sweep")
    wait_for((cli.folder / "sweep" / "1" / "state.pt").exists)
    assert "under way" in cli("resume", "sweep/1").stderr
    stop(process, signal.SIGTERM)
    first = cli.result("sweep/0")
    assert cli("resume", "sweep").returncode == 0
    assert [(result["status"], result["epochs"]) for result in cli.results("sweep")] == [
        ("finished", n) for n in (2, 250, 3)
    ]
    assert cli.result("sweep/0") == first


def test_a_full_disk_loses_nothing(cli):
    cli.train(*LONG, "train.epochs=3")
    state = (cli.folder / "run" / "state.pt").read_bytes()
    full = cli(
        "resume",
        "run",
        "train.epochs=6",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
    )
    assert "disk space" in full.stderr
    assert cli.result("run")["status"] == "failed"
    assert (cli.folder / "run" / "state.pt").read_bytes() == state
    assert cli("resume", "run").returncode == 0
    cli.train(*LONG, "train.epochs=6", "train.tensorboard=true", name="straight")
    assert_same_run(cli.folder / "run", cli.folder / "straight")
    assert any((cli.folder / "straight" / "tensorboard").glob("events.*"))


def test_an_extended_run_that_is_killed_does_not_pass_for_finished(cli):
    cli.train(*LONG, "train.epochs=1")
    process = cli.start("resume", "run", "train.epochs=9999")
    wait_for(lambda: (cli.folder / "run" / "metrics.jsonl").read_text().count("\n") > 1)
    stop(process, signal.SIGKILL)
    assert not (cli.folder / "run" / "result.json").exists()
    assert cli("resume", "run", "train.max_steps=1").returncode == 0
    assert cli.result("run")["epochs"] < 999


def test_a_checkpoint_or_config_cannot_run_code(cli):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(cli.folder / "ran"),)

    cli.train("dataset=karate", "train.epochs=1")
    torch.save(Payload(), cli.folder / "run" / "state.pt")
    assert "not a gnnscale checkpoint" in cli("resume", "run", "train.epochs=2").stderr
    config = cli.folder / "run" / "config.yaml"
    config.write_text(config.read_text().replace("gnnscale.nn.Network", "os.mkdir"))
    assert "must be a subclass" in cli("predict", "run").stderr
    assert not (cli.folder / "ran").exists()


def test_a_budget_stops_a_run_and_auto_fits_within_it(cli):
    settings = (
        "dataset.nodes=100000",
        "model.hidden=512",
        "model.layers=3",
        "train.max_steps=20",
        "hardware.memory=400MiB",
    )
    done = cli("-m", *settings, "sampler=full,auto", "hydra.sweep.dir=sweep")
    full, auto = cli.results("sweep")
    assert (full["status"], auto["status"]) == ("out_of_memory", "finished")
    assert "out of memory" in done.stdout
    assert auto["peak_memory_mib"]["budgeted"] <= 400
    assert 32 <= auto["sampler"]["batch_size"] < 1024
    assert (
        f"batch_size: {auto['sampler']['batch_size']}"
        in (cli.folder / "sweep" / "1" / "config.yaml").read_text()
    )


def test_auto_takes_clusters_for_a_deep_model_that_then_learns(cli):
    result = cli.train(
        "sampler=auto",
        "model=gcn",
        "model.layers=16",
        "model.residual=true",
        "model.hidden=32",
        "model.norm=layer",
        "train.epochs=8",
    )
    assert result["sampler"]["name"] == "cluster"
    assert result["test"] > 0.6
