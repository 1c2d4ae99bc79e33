"""The optimiser and its schedules, against torch's."""

import pytest
import torch

from gnnscale.engine.optimizer import Adam, Group
from gnnscale.engine.schedules import cosine, one_cycle

from support import assert_close, dataset_on, parts_for, random_graph


def weights():
    torch.manual_seed(0)
    return [torch.randn(5, 3, requires_grad=True), torch.randn(4, requires_grad=True)]


def test_groups_a_schedule_and_clipping():
    ours, theirs = weights(), weights()
    groups = [Group({"a": ours[0]}, 0.05, 0.1), Group({"b": ours[1]}, 0.2)]
    optimizer = Adam(groups, lambda steps: cosine(steps / 20), clip=2.5)
    oracle = torch.optim.Adam(
        [{"params": theirs[:1], "weight_decay": 0.1}, {"params": theirs[1:], "lr": 0.2}], 0.05
    )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(oracle, 20)
    for step in range(20):
        oracle.zero_grad()
        for a, b in (ours, theirs):
            (a.sin().sum() + b.square().sum()).backward()
        optimizer.follow_schedule(step)
        optimizer.step()
        torch.nn.utils.clip_grad_norm_(theirs, 2.5)
        oracle.step()
        schedule.step()
    for pair in zip(ours, theirs, strict=True):
        assert_close(*pair)


def test_a_sparse_gradient_moves_only_its_rows():
    ours, theirs = weights()[0], weights()[0]
    optimizers = Adam([Group({"table": ours}, 0.1)]), torch.optim.SparseAdam([theirs], 0.1)
    for rows in ([0, 1, 1], [3], [1, 3], [0]):
        theirs.grad = None
        for table, optimizer in zip((ours, theirs), optimizers, strict=True):
            torch.embedding(table, torch.tensor(rows), sparse=True).sin().sum().backward()
            optimizer.step()
    assert_close(ours, theirs)
    assert ours[2].equal(weights()[0][2])


def test_one_cycle():
    oracle = torch.optim.SGD(weights(), 1.0)
    schedule = torch.optim.lr_scheduler.OneCycleLR(oracle, 1.0, 1000, cycle_momentum=False)
    for step in range(999):
        assert one_cycle(step / 1000) == pytest.approx(schedule.get_last_lr()[0], abs=0.005)
        oracle.step()
        schedule.step()


def test_a_runs_schedule_spans_its_steps():
    loop = parts_for(dataset_on(random_graph()), "train.schedule=cosine", "train.epochs=4").loop
    rates = [loop.learner.optimizer.rates[0] for _ in loop.epochs()]
    assert rates == pytest.approx([0.01, 0.00854, 0.005, 0.00146], abs=1e-5)
