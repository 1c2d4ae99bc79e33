"""What only a real GPU can show. Run with `make test-gpu`."""

import pytest
import torch
from pyarrow import parquet

from gnnscale import ops
from gnnscale.core.graph import Graph
from gnnscale.engine.placement import HOST
from gnnscale.engine.replay import Replay

from support import (
    SAMPLERS,
    assert_close,
    assert_same_function,
    batches,
    dataset_on,
    infer,
    learner_for,
    loaded,
    parts_for,
    random_graph,
    some_nodes,
    train_epochs,
    whole,
)

pytestmark = pytest.mark.gpu

triton = pytest.importorskip("triton")

GPU = torch.device("cuda", 0)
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
    cpu = learner_for(data, setting)
    place = "host" if home == HOST else "device"
    gpu = learner_for(data, setting, f"hardware.placement={place}", device=GPU)
    assert train_epochs(gpu, 2) == pytest.approx(train_epochs(cpu, 2), rel=5e-3)
    torch.testing.assert_close(
        infer(gpu, data.val.nodes.to(home)).cpu(), infer(cpu, data.val.nodes), atol=0.05, rtol=0.01
    )


@pytest.mark.parametrize(
    "model", ["model.norm=batch", "model=gcn", "model=gat", "model=mlp", "model.aggregator=pool"]
)
def test_replay_gives_the_plain_steps_losses(model):
    settings = "hardware=cuda", "sampler.batch_size=96", model
    plain = learner_for(DATA, *settings, device=GPU)
    replay = Replay(learner_for(DATA, *settings, device=GPU))
    for step, items in enumerate(2 * plain.sampler.epoch(ops.Key.of(0, device=GPU))):
        key = ops.Key.of(step, device=GPU)
        assert float(replay(items, key)) == pytest.approx(float(plain.step(items, key)), rel=5e-3)
    assert replay.graph is not None


def sampled_block():
    graph = random_graph(2500, 0.02, directed=True, weighted=True)
    nodes = some_nodes(graph, 1100)
    return ops.block_of(
        ops.sample_edges(graph, nodes, 7, ops.Key.of(0)), nodes, graph.weighted_degree
    )


def dropping(like):
    return ops.Activation(False, 0.3, ops.Key.of(1, device=like.device))


# Each operation, and the shapes of its arguments after the table's width.
OPERATIONS = {
    "convolve": (
        lambda block, h, w, b: ops.convolve(block, h, w, b, "mean", dropping(h)),
        100,
        [(2, 100, 130), (130,)],
    ),
    "convolve, narrowing": (
        lambda block, h, w, b: ops.convolve(block, h, w, b, "gcn", dropping(h)),
        256,
        [(1, 256, 7), (7,)],
    ),
    "linear in groups": (
        lambda block, h, w, b: ops.linear(h, w, b, dropping(h)),
        3 * 65,
        [(3, 65, 47), (3 * 47,)],
    ),
    "attend, shared": (
        lambda block, h, v: ops.attend(block, h, v / 10, 0.3, dropping(h).key),
        100,
        [(2, 4, 100)],
    ),
    "attend": (lambda block, h, v: ops.attend(block, h, v / 7), 3 * 7, [(2, 3, 7)]),
    "attend to queries": (
        lambda block, h: ops.attend_to_queries(block, h, h[block.own, :32] / 4, 2),
        64,
        [],
    ),
    "maximum": (ops.maximum, 130, []),
}


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize("block", [whole(DATA.graph), sampled_block()], ids=["whole", "sampled"])
def test_kernels_give_the_cpus_outputs_and_gradients(name, block):
    operation, width, shapes = OPERATIONS[name]
    torch.manual_seed(0)
    inputs = [
        torch.randn(shape, requires_grad=True) for shape in [(block.table_rows, width), *shapes]
    ]
    on_gpu = operation(ops.moved(block, GPU), *(each.to(GPU) for each in inputs))
    assert_same_function(on_gpu.cpu(), operation(block, *inputs), inputs)


@pytest.mark.parametrize(
    ("precision", "operands", "error"),
    [("fp32", torch.float32, 2e-6), ("tf32", torch.float32, 2e-3), ("bf16", torch.bfloat16, 2e-6)],
)
def test_a_product_rounds_its_operands_alone(precision, operands, error):
    table, weight, direction = (
        torch.randn(shape, device=GPU).to(operands).float()
        for shape in ((5000, 200), (1, 200, 256), (5000, 256))
    )
    with ops.products_in(precision):
        out = ops.linear(table, weight.requires_grad_())
    (grad,) = torch.autograd.grad(out, weight, direction)
    exact = table.double() @ weight.double(), table.double().T @ direction.double()
    for ours, theirs in zip((out, grad), exact, strict=True):
        assert (ours - theirs).norm() / theirs.norm() < error


@pytest.mark.parametrize("precision", ["fp32", "tf32", "bf16"])
@pytest.mark.parametrize(
    ("inputs", "outputs"), [(7, 3), (64, 128), (128, 10), (100, 47), (256, 64)]
)
@pytest.mark.parametrize("table_grad", [False, True])
def test_every_tile_shape_in_every_precision(precision, inputs, outputs, table_grad):
    block = whole(DATA.graph)
    table = torch.randn(block.table_rows, inputs, requires_grad=table_grad)
    weight = torch.randn(2, inputs, outputs, requires_grad=True)
    direction = torch.randn(block.destinations, outputs)
    found = []
    for device, chosen in ((HOST, "fp32"), (GPU, precision)):
        with ops.products_in(chosen):
            h, w = table.to(device), weight.to(device)
            out = ops.convolve(ops.moved(block, device), h, w, None, "mean", dropping(h)).cpu()
        found.append([out, *torch.autograd.grad(out, [weight, table][: 1 + table_grad], direction)])
    for theirs, ours in zip(*found, strict=True):
        assert (ours - theirs).norm() / theirs.norm() < (1e-5 if precision == "fp32" else 1e-2)


@pytest.mark.parametrize("model", ["sage", "gat"])
def test_later_steps_compile_nothing(model):
    learner = learner_for(DATA, f"model={model}", "sampler.batch_size=37", device=GPU)
    learner.step(learner.sampler.items[:37], ops.Key.of(0, device=GPU))
    compiled = []
    with triton.knobs.runtime.scope():
        triton.knobs.runtime.jit_post_compile_hook = lambda **details: compiled.append(
            details["repr"]
        )
        for step, items in enumerate(learner.sampler.items[:999].split(37)):
            learner.step(items, ops.Key.of(step, device=GPU))
    assert not compiled


def test_a_replayed_step_follows_the_schedule():
    settings = "train.schedule=one_cycle", "train.epochs=4", "sampler.batch_size=100"
    cpu = parts_for(DATA, *settings)
    gpu = parts_for(DATA, *settings, "hardware=cuda", "hardware.precision=fp32", device=GPU)
    assert isinstance(gpu.step, Replay)
    ours, theirs = ([epoch.loss for epoch in parts.loop.epochs()] for parts in (gpu, cpu))
    assert ours == pytest.approx(theirs, rel=2e-3)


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
    result = cli.train("hardware=cuda", "hardware.precision=bf16", "train.epochs=20")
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
    settings = "dataset=pubmed", f"sampler={sampler}", "train.epochs=30"
    cpu, gpu = cli.sweep(*settings, "hardware=cpu,cuda")
    assert gpu["test"] == pytest.approx(cpu["test"], abs=0.015)


@pytest.mark.parametrize(
    "settings",
    [["train.clip=1"], ["model=pyg"], ["sampler=full"], ["hardware.replay=false"]],
    ids=" ".join,
)
def test_a_run_resumes_and_predicts_on_either_device(cli, settings):
    settings = "hardware=cuda", "dataset.nodes=6000", "hardware.precision=fp32", *settings
    straight = cli.train(*settings, "train.epochs=8", name="straight")
    cli.train(*settings, "train.epochs=4")
    assert not cli("resume", "run", "train.epochs=8").stderr
    # PyG adds in no fixed order, and this early a rounding can move the best epoch.
    spread = 0.05 if "model=pyg" in settings else 0.002
    assert cli.result("run")["test"] == pytest.approx(straight["test"], abs=spread)
    for device in ("cpu", "cuda"):
        assert not cli("predict", "run", f"hardware={device}", "-o", f"{device}.parquet").stderr
    cpu, gpu = (parquet.read_table(cli.folder / f"{device}.parquet") for device in ("cpu", "cuda"))
    assert gpu["probability_0"].to_numpy() == pytest.approx(
        cpu["probability_0"].to_numpy(), abs=0.01
    )


def test_a_budget_sizes_evaluation_and_the_automatic_sampler(cli):
    large = "dataset.nodes=400000", "model.hidden=256", "model.layers=3", "train.max_steps=5"
    result = cli.train("hardware=cuda", *large, "hardware.memory=600MiB", "sampler=auto")
    assert result["peak_memory_mib"]["budgeted"] <= 600


def test_half_features_are_replayed_without_a_copy(cli):
    result = cli.train("hardware=cuda", "dataset.half=true", "train.epochs=20")
    assert (result["environment"]["replay"], result["test"] > 0.8) == (True, True)
