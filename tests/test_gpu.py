"""What only a real GPU can show. Run with `make test-gpu`."""

import statistics

import pytest
import torch

from gnnscale import ops
from gnnscale.engine.placement import HOST, Placement
from gnnscale.engine.replay import Replay
from gnnscale.core.graph import Graph

from support import (
    SAMPLERS,
    assert_close,
    batches,
    dataset_on,
    infer,
    learner_for,
    loaded,
    random_graph,
    train_epochs,
    whole,
)

pytestmark = pytest.mark.gpu

GPU = torch.device("cuda")
DATA = dataset_on(random_graph(3000, 0.004))
MODELS = [
    "model=gcn",
    "model=gat",
    "model=pyg",
    "model=mlp",
    "model=sign",
    *(f"model.aggregator={name}" for name in ("sum", "max", "pool", "lstm")),
]


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_seed_draws_the_same_batches(sampler):
    cpu, gpu = (
        [
            part.tolist()
            for batch in batches(learner_for(DATA, f"sampler={sampler}", device=device))
            for block in batch.blocks
            for part in (block.indptr, block.sources)
        ]
        for device in (HOST, GPU)
    )
    assert cpu == gpu


@pytest.mark.parametrize("home", [GPU, HOST], ids=str)
@pytest.mark.parametrize(
    "setting", [*(f"sampler={name}" for name in SAMPLERS), *MODELS, "model=han", "model=hgt"]
)
def test_training_gives_the_cpus_results(setting, home):
    data = (
        loaded("dataset.typed=true", "dataset.nodes=3000")
        if setting in ("model=han", "model=hgt")
        else DATA
    )
    cpu, gpu = (
        learner_for(data, setting),
        learner_for(data, setting, device=GPU, placement=Placement(GPU, home)),
    )
    assert train_epochs(gpu, 2) == pytest.approx(train_epochs(cpu, 2), rel=5e-3)
    torch.testing.assert_close(
        infer(gpu, data.val.to(home)).cpu(), infer(cpu, data.val), atol=0.05, rtol=0.01
    )


@pytest.mark.parametrize("model", ["model.norm=batch", "model=gcn", "model=gat", "model=mlp"])
def test_replay_gives_the_plain_steps_losses(model):
    settings = "hardware=cuda", "sampler.batch_size=96", model
    plain, replayed = (
        learner_for(DATA, *settings, device=GPU),
        learner_for(DATA, *settings, "hardware.replay=true", device=GPU),
    )
    replay = Replay(replayed)
    for step, items in enumerate(2 * plain.sampler.epoch(ops.Key.of(0, device=GPU))):
        key = ops.Key.of(step, device=GPU)
        assert float(replay(items, key)) == pytest.approx(float(plain.step(items, key)), rel=5e-3)
    assert replay.graph is not None


def test_a_hub_with_a_million_neighbours():
    nodes = 1_000_001
    indptr = torch.cat([torch.tensor([0]), torch.full((nodes,), nodes - 1)])
    graph, table = Graph(indptr, torch.arange(1, nodes).int(), False), torch.rand(nodes, 8)
    assert_close(
        ops.aggregate(whole(ops.moved(graph, GPU)), table.to(GPU), "mean")[0].cpu(),
        table[1:].mean(0),
    )


def test_a_table_of_more_than_two_to_the_31_elements():
    if torch.cuda.mem_get_info()[0] < 10 * 2**30:
        pytest.skip("needs 10 GiB")
    table = torch.zeros(2**23 + 1, 256, device=GPU)
    table[-1] = 1
    assert ops.linear(table, None, rows=torch.tensor([2**23], device=GPU).int()).sum() == 256


def test_the_command_records_its_device_and_runs_out_of_memory_cleanly(cli):
    result = cli.train(
        "hardware=cuda", "hardware.replay=true", "hardware.precision=bf16", "train.epochs=20"
    )
    assert (result["environment"]["placement"], result["environment"]["replay"]) == ("device", True)
    assert (
        0
        < result["peak_memory_mib"]["working"]
        < result["peak_memory_mib"]["device"]
        <= result["peak_memory_mib"]["budgeted"]
    )
    assert result["test"] > 0.8
    assert (
        "model.hidden"
        in cli(
            "hardware=cuda",
            "hardware.memory=200MiB",
            "sampler=full",
            "model.hidden=8192",
            "hydra.run.dir=big",
        ).stderr
    )
    assert cli.result("big")["status"] == "out_of_memory"


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_pubmed_scores_as_on_the_cpu(cli, public_data, sampler):
    results = cli.sweep("dataset=pubmed", f"sampler={sampler}", "hardware=cpu,cuda", "seed=0,1,2")
    cpu, gpu = (
        statistics.mean(result["test"] for result in half) for half in (results[:3], results[3:])
    )
    assert gpu == pytest.approx(cpu, abs=0.015)
