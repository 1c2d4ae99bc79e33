"""Several processes, launchers, and graphs that do not fit in memory."""

import os
import signal
import subprocess
import sys

import pytest
import torch

from gnnscale import ops
from gnnscale.core.graph import Graph
from gnnscale.engine.placement import Placement
from gnnscale.runtime.memory import Memory, parse_size
from gnnscale.transforms.partition import Partition

from support import (
    assert_close,
    dataset_on,
    infer,
    learner_for,
    loaded,
    random_graph,
    wait_for,
    workers_of,
)

SMALL = ["dataset.nodes=2000", "model.dropout=0"]


def test_two_processes_give_the_gradients_of_one(cli):
    """After one step, Adam's first moment is a tenth of the gradient. 399 seeds split unevenly."""
    settings = *SMALL, "dataset.train_fraction=0.1995", "train.max_steps=1"
    one = cli.train(*settings, "sampler.batch_size=400", name="one")
    two = cli.train(*settings, "sampler.batch_size=200", "hardware.processes=2", name="two")
    states = [torch.load(cli.folder / name / "state.pt")["optimizer"] for name in ("one", "two")]
    for (ours, _, _), (theirs, _, _) in zip(*map(dict.values, states), strict=True):
        torch.testing.assert_close(ours, theirs, atol=1e-7, rtol=1e-4)
    assert two["test"] == pytest.approx(one["test"], abs=0.005)
    assert len(two["peak_memory_mib"]["ranks"]) == 2


def test_every_family_trains_on_two_processes(cli):
    results = cli.sweep(
        *SMALL,
        "hardware.processes=2",
        "model.norm=batch",
        "train.epochs=25",
        "sampler=full,saint_walk,gas",
    )
    assert all(result["test"] > 0.6 for result in results)


def test_when_a_rank_dies_the_others_stop_and_the_run_resumes(cli):
    process = cli.start(
        *SMALL,
        "hardware.processes=2",
        "train.epochs=300",
        "train.patience=null",
        "hydra.run.dir=run",
    )
    wait_for((cli.folder / "run" / "state.pt").exists)
    os.kill(workers_of(process, cli.folder / "run")[0], signal.SIGKILL)
    assert "Rank 0 was killed" in process.communicate(timeout=60)[1]
    assert cli("resume", "run").returncode == 0
    assert cli.result("run")["epochs"] == 300


def test_torchrun(cli):
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run(
        [*torchrun, "-m", "gnnscale", *SMALL, "train.epochs=3"],
        cwd=cli.folder,
        env=environment,
        check=True,
        timeout=300,
    )
    (run,) = cli.folder.glob("outputs/*/*")
    assert cli.result(run)["environment"]["ranks"] == 2


@pytest.mark.parametrize(
    "launcher",
    [["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"], ["hydra/launcher=submitit_local"]],
    ids=" ".join,
)
def test_launchers(cli, launcher):
    done = cli(
        "-m",
        *launcher,
        "dataset=karate",
        "hardware.threads=1",
        "train.epochs=2,0",
        "hydra.sweep.dir=sweep",
    )
    assert done.returncode == 1
    assert [cli.result(f"sweep/{number}")["status"] for number in (0, 1)] == ["finished", "failed"]
    assert "1 finished" in done.stdout


def test_inference_through_mapped_tables(monkeypatch):
    data = dataset_on(random_graph())
    learner = learner_for(data, "model.layers=3")
    expected = infer(learner, data.val.nodes)
    monkeypatch.setattr("gnnscale.engine.placement.SMALL_BYTES", 1)
    monkeypatch.setattr(Memory, "available", lambda _: 0)
    assert not Placement().table(5, 5).untyped_storage().resizable()
    assert_close(infer(learner, data.val.nodes), expected)


def test_coarsened_parts_are_about_as_good_as_metis(monkeypatch):
    data = loaded("dataset.nodes=30000", "dataset.homophily=0.8")
    _, direct = Partition(10, "metis")(data.graph, data.folder)
    members, coarsened = Partition(10, "metis", 2**16)(data.graph, data.folder)
    assert coarsened < direct + 0.1 < 0.5
    # A group, which is not split, is up to a third of a part.
    assert members.degree.max() < 1.4 * 3000
    assert members.indices.sort().values.equal(torch.arange(30000).int())


def test_edges_past_two_to_the_31(tmp_path):
    """Node 0 has 2 ** 31 edges, in a file that is nearly all holes."""
    indices = torch.from_file(str(tmp_path / "indices"), True, 2**31 + 3, dtype=torch.int32)
    indices[-3:] = torch.tensor([0, 2, 3])
    graph, one = (
        Graph(torch.tensor([0, 2**31, *[2**31 + 3] * 3]), indices, False),
        torch.tensor([1]).int(),
    )
    assert ops.in_edges(graph, one).sources.tolist() == [0, 2, 3]
    assert set(ops.sample_edges(graph, one, 2, ops.Key.of(1)).sources.tolist()) & {2, 3}
    assert ops.edges_between(graph, one, one + 2, positions=True).positions.tolist() == [2**31 + 2]


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("4GiB", 2**32),
        ("500 mb", 5 * 10**8),
        ("1.5G", 3 * 2**29),
        ("4", None),
        ("lots", None),
        ("9" * 400 + "G", None),
    ],
)
def test_sizes(text, size):
    assert parse_size(text) == size


def test_histories_that_together_do_not_fit_go_to_a_file(monkeypatch):
    monkeypatch.setattr("gnnscale.engine.placement.SMALL_BYTES", 1)
    monkeypatch.setattr(Memory, "available", lambda _: 10 * 4 * 60 * 8)  # room for ten tables
    learner = learner_for(dataset_on(random_graph()), "sampler=gas", "model.layers=16")
    learner.start_epoch()
    assert not any(table.untyped_storage().resizable() for table in learner.history.tables)
