"""Small graphs, and objects built from the real configs."""

import csv
import functools
import time

import numpy as np
import psutil
import torch
from hypothesis import strategies as st

from gnnscale import ops
from gnnscale.config import overrides
from gnnscale.config.build import build
from gnnscale.config.settings import parse
from gnnscale.core.batch import Batch
from gnnscale.core.dataset import Dataset, Examples
from gnnscale.core.graph import Graph
from gnnscale.core.schema import Schema
from gnnscale.engine.infer import Inference
from gnnscale.engine.ranks import Ranks
from gnnscale.jobs.job import Job
from gnnscale.jobs.training import Training
from gnnscale.runs.folder import RunFolder
from gnnscale.runs.result import Result
from gnnscale.runtime.console import log

SAMPLERS = [name for name in overrides.choices("sampler") if name != "auto"]


def graph_of(adjacency):
    """adjacency[v, u] is the weight of u -> v."""
    adjacency = torch.as_tensor(adjacency).float().fill_diagonal_(0)
    rows, columns = adjacency.nonzero().T
    indptr = torch.searchsorted(rows.contiguous(), torch.arange(len(adjacency) + 1))
    weight = adjacency[rows, columns]
    weighted = bool((weight != 1).any())
    return Graph(indptr, columns.int(), adjacency.equal(adjacency.T), weight if weighted else None)


def random_graph(nodes=60, density=0.1, seed=0, directed=False, weighted=False):
    """With a hub, and isolated nodes at the end."""
    generator = torch.Generator().manual_seed(seed)
    adjacency = (torch.rand(nodes, nodes, generator=generator) < density).float()
    adjacency[0, 1 : nodes * 3 // 4] = 1
    if weighted:
        adjacency *= 0.5 + torch.rand(nodes, nodes, generator=generator)
    adjacency[-2:], adjacency[:, -2:] = 0, 0
    return graph_of(adjacency if directed else adjacency.triu() + adjacency.triu().T)


graphs = st.builds(
    random_graph,
    st.integers(3, 220),
    st.sampled_from([0, 0.03, 0.3]),
    st.integers(0, 99),
    st.booleans(),
    st.booleans(),
)


def dense(edges, columns):
    """A block or list of edges as a matrix of weights."""
    rows = torch.arange(len(edges.indptr) - 1).repeat_interleave(edges.indptr.diff())
    weight = torch.ones(len(rows)) if edges.weight is None else edges.weight
    matrix = torch.zeros(len(edges.indptr) - 1, columns)
    return matrix.index_put_((rows, edges.sources.long()), weight, accumulate=True)


def whole(graph):
    return ops.whole(graph, graph.weighted_degree)


def adjacency_of(graph):
    return dense(whole(graph), graph.nodes)


def edge_index_of(graph):
    return adjacency_of(graph).nonzero().T.flip(0)


def some_nodes(graph, count, seed=0):
    return torch.tensor(np.random.default_rng(seed).permutation(graph.nodes)[:count]).int()


def dataset_on(graph, width=12, classes=3, seed=0):
    generator = torch.Generator().manual_seed(seed)
    features = torch.randn(graph.nodes, width, generator=generator)
    labels = torch.randint(classes, (graph.nodes,), generator=generator)
    parts = (part.sort().values for part in some_nodes(graph, graph.nodes, seed).tensor_split(3))
    schema = Schema(graph.nodes, width, [str(c) for c in range(classes)])
    return Dataset(graph, features, *(Examples(part, labels[part]) for part in parts), schema)


def labels_by_node(data):
    """As the store holds them."""
    return torch.from_numpy(np.load(data.store / "labels.npy"))


@functools.cache
def configured(*settings):
    return parse(overrides.composed(list(settings)))


def parts_for(data, *settings, device="cpu"):
    """A small model's run on the given dataset."""
    usual = "model.hidden=8", "model.input_dropout=0", "train.weight_decay=0"
    parts = build(configured(*usual, *settings), Ranks(device=torch.device(device)))
    parts.stored = data
    return parts


def learner_for(data, *settings, device="cpu"):
    return parts_for(data, *settings, device=device).learner


def infer(learner, nodes, **options):
    inference = Inference(learner.network, learner.data, learner.placement, **options)
    return torch.cat(list(inference(learner.task, Examples(nodes))))


def training_loss(learner, **options):
    train = learner.data.train
    outputs = infer(learner, train.nodes, **options)
    return learner.task.objective.losses(outputs, train.labels).mean()


def batches(learner, epoch=0):
    device = learner.placement.home
    for step, items in enumerate(learner.sampler.epoch(ops.Key.of(epoch, device=device))):
        yield learner.draw(items, ops.Key.of(epoch, step, device=device))[0]


def full_batch(network, data, key=None):
    block = whole(data.graph)
    h = network(Batch([block] * network.encoder.depth, block.own), data.features, key)
    return network.head(h, block.own)


def train_epochs(learner, epochs):
    losses, device = [], learner.placement.home
    for epoch in range(epochs):
        learner.start_epoch()
        for step, items in enumerate(learner.sampler.epoch(ops.Key.of(epoch, device=device))):
            losses.append(learner.step(items, ops.Key.of(epoch, step, device=device)))
    return [float(loss) for loss in losses if loss is not None]


def assert_close(ours, theirs):
    scale = max(1.0, float(theirs.detach().abs().max())) if theirs.numel() else 1.0
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=3e-5 * scale)


def assert_same_function(ours, theirs, our_inputs, their_inputs=None):
    """Equal outputs, and equal gradients of a random function of them."""
    assert_close(ours, theirs)
    direction = torch.randn(ours.shape, generator=torch.Generator().manual_seed(1))
    our_grads = torch.autograd.grad(ours, our_inputs, direction, retain_graph=True)
    their_grads = torch.autograd.grad(theirs, their_inputs or our_inputs, direction)
    for our_grad, their_grad in zip(our_grads, their_grads, strict=True):
        assert_close(our_grad, their_grad)


def small_npz(folder, **changes):
    arrays = {
        "x": np.arange(16, dtype=np.float32).reshape(8, 2),
        "y": np.arange(8) % 2,
        "edge_index": np.array([[0, 1, 2], [1, 2, 3]]),
        "train_idx": np.arange(4),
        "val_idx": np.array([4, 5]),
        "test_idx": np.array([6, 7]),
    }
    np.savez(folder / "graph.npz", **{k: v for k, v in (arrays | changes).items() if v is not None})
    return folder / "graph.npz"


def write_table(path, header, rows):
    with path.open("w") as file:
        csv.writer(file).writerows([header, *rows] if header else rows)
    return path


def read_table(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def run_for(*settings):
    return build(parse(overrides.composed(list(settings))))


def loaded(*settings):
    return run_for(*settings).data


def wait_for(condition, seconds=200):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def workers_of(process, run):
    """The ids of the command's processes that have the run's log open."""
    family = psutil.Process(process.pid).children(recursive=True)
    return [p.pid for p in family if str(run / "run.log") in [file.path for file in p.open_files()]]


def saved_run(path, *settings):
    """Trained in this process, which is far quicker than the command."""
    folder = RunFolder(path)
    path.mkdir()
    config = parse(overrides.composed([*settings, "task.baselines=false"]))
    training = Training(Job(config, folder, time.time()), Ranks(), Result(), lambda stage: None)
    try:
        training.run()
    finally:
        log.removeHandler(training.journal.early_log)
    return path
