"""The faster forms of a step, against the plain ones: norms, sparse rows, 16 bits, reuse."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from gnnscale import nn, ops
from gnnscale.core.sparse import SparseRows
from gnnscale.ops.startup import has_bf16
from gnnscale.runtime.pool import LEEWAY, Pool
from gnnscale.sampling import full
from gnnscale.store import prepared

from support import (
    SAMPLERS,
    assert_close,
    assert_same_function,
    dataset_on,
    infer,
    learner_for,
    loaded,
    parts_for,
    random_graph,
    small_npz,
    some_nodes,
    train_epochs,
)

DATA = dataset_on(random_graph(120, 0.06), width=300)
WORDS = replace(DATA, features=DATA.features.where(DATA.features > 1.8, 0))


def compressed(matrix):
    csr = scipy.sparse.csr_array(matrix.numpy())
    parts = csr.indptr.astype(np.int64), csr.indices, csr.data
    return SparseRows.of(*map(torch.from_numpy, parts), matrix.shape[1])


@given(
    st.sampled_from([2, 30, 1100]),
    st.sampled_from([3, 64, 100]),
    st.sampled_from([None, "layer", "batch", "fixed"]),
    st.builds(ops.Activation, st.booleans(), st.sampled_from([0, 0.3]), st.just(ops.Key.of(1))),
    st.booleans(),
    st.booleans(),
)
def test_epilogue(count, width, kind, activation, has_residual, carries):
    torch.manual_seed(count + width)
    rows, residual = (torch.randn(count, width, requires_grad=True) for _ in range(2))
    weight, bias = (torch.randn(width, requires_grad=True) for _ in range(2))
    carry = torch.randint(count, (count // 2,)).int() if carries else None
    moments = torch.randn(width) / 10, torch.rand(width) + 0.5
    norm, theirs = {
        None: (None, rows),
        "layer": (ops.Norm(weight, bias), F.layer_norm(rows, [width], weight, bias)),
        "batch": (
            ops.Norm(weight, bias, ops.column_moments(rows), are_own=True),
            F.batch_norm(rows, None, None, weight, bias, training=True),
        ),
        "fixed": (ops.Norm(weight, bias, moments), F.batch_norm(rows, *moments, weight, bias)),
    }[kind]
    theirs = (theirs.relu() if activation.relu else theirs) + residual * has_residual
    kept = ops.activate(torch.ones(count, width), activation)
    out, carried = ops.epilogue(rows, norm, activation, residual if has_residual else None, carry)
    assert_same_function(
        torch.cat([out, carried]) if carries else out * 1,
        torch.cat([theirs * kept, theirs[carry]]) if carries else theirs * kept,
        [rows, *[residual] * has_residual, *[weight, bias] * bool(kind)],
    )


def test_a_batch_norm_over_some_rows_has_their_gradient():
    rows, real = torch.randn(9, 5, requires_grad=True), torch.arange(9) < 6
    norm = ops.Norm(torch.ones(5), torch.zeros(5), ops.column_moments(rows, real))
    ours = ops.epilogue(rows, norm, ops.IDENTITY)[0][real]
    assert_same_function(ours, F.batch_norm(rows[real], None, None, training=True), [rows])


def test_column_moments_of_rows_far_from_zero():
    rows = torch.randn(3000, 5) + 1e4
    variance, mean = torch.var_mean(rows.double(), 0, correction=0)
    assert_close(torch.stack(ops.column_moments(rows))[1], variance.float())
    assert_close(ops.column_moments(rows)[0], mean.float())


@pytest.mark.parametrize("model", ["sage", "gat"])
@pytest.mark.parametrize("norm", ["layer", "batch"])
def test_working_in_place_changes_no_loss(model, norm, monkeypatch):
    settings = f"model={model}", f"model.norm={norm}", "model.residual=true", "model.layers=4"
    fused = train_epochs(learner_for(DATA, *settings), 3)
    for kind in (nn.SAGE, nn.GAT):
        monkeypatch.setattr(kind, "is_fused", False)
    assert fused == train_epochs(learner_for(DATA, *settings), 3)


@pytest.mark.parametrize("norm", ["null", "layer"])
def test_a_link_that_adds_the_table_itself_changes_no_loss(norm):
    settings = f"model.norm={norm}", "model.residual=true", "model.layers=5", "model.dropout=0"
    whole, sampled = (
        train_epochs(learner_for(DATA, *settings, *keys), 3)
        for keys in (["sampler=full"], ["sampler.fanouts=-1"])
    )
    assert whole == pytest.approx(sampled, rel=1e-4)


@pytest.mark.parametrize("kind", [nn.GCN, nn.SAGE])
def test_the_first_layers_gradient_is_whole_though_its_rows_have_none(kind):
    graph = random_graph(300, 0.01)
    first, second = kind(300, 70, False), kind(70, 90, False)
    nodes = some_nodes(graph, 40)
    block = ops.block_of(ops.in_edges(graph, nodes), nodes, graph.weighted_degree)
    x = torch.randn(300, 300)
    activation = ops.Activation(True, 0.5, ops.Key.of(0))

    def outputs(bypassed):
        h = ops.linear(x, first.weight[:1], first.bias, activation)
        out = second(block, h if bypassed else h * 1, ops.IDENTITY)
        assert ("MixFirstLayer" in out.grad_fn.next_functions[0][0].name()) == bypassed
        return torch.cat([out, h[:40]], 1)  # which also reach the weight the usual way

    assert_same_function(outputs(True), outputs(False), [first.weight, first.bias, second.weight])


def test_a_new_forward_pass_is_given_plain_tensors():
    class Mine(nn.SAGE):
        def forward(self, block, h, activation):
            return super().forward(block, h.tanh(), activation)

    class Mixin:
        def forward(self, block, h, activation):
            return h

    assert not type("Mixed", (Mixin, nn.GCN), {}).is_fused
    assert nn.SAGE(3, 3, False).is_fused
    assert not Mine(3, 3, False).is_fused and not nn.SAGE(3, 3, False, "max").is_fused


@pytest.mark.parametrize(
    "settings",
    [
        *(f"sampler={name}" for name in SAMPLERS if name != "hgt_budget"),
        *(f"model={name}" for name in ("gcn", "gat", "mlp", "sgc", "sign", "pyg")),
        "model.aggregator=max",
        "model.norm=batch model.layers=3 model.residual=true",
        "dataset.inductive=true",
        "dataset.virtual_node=true",
    ],
)
@pytest.mark.parametrize("dropout", [0, 0.4])
def test_sparse_features_train_and_infer_as_dense_ones(settings, dropout):
    sparse = replace(WORDS, features=compressed(WORDS.features))
    ours, theirs = (
        parts_for(data, *settings.split(), f"model.input_dropout={dropout}")
        for data in (sparse, WORDS)
    )
    losses = (torch.tensor(train_epochs(parts.learner, 2)) for parts in (ours, theirs))
    torch.testing.assert_close(*losses, rtol=1e-3, atol=1e-3)
    theirs.network.load_state_dict(ours.network.state_dict())
    outputs = (
        torch.cat(list(replace(parts.inference, chunk_floats=4000)(parts.task, DATA.test)))
        for parts in (ours, theirs)
    )
    assert_close(*outputs)


def test_a_sampler_is_given_dense_features():
    sparse = replace(WORDS, features=compressed(WORDS.features))
    assert learner_for(sparse).sampler.data.features.equal(WORDS.features)


@pytest.mark.parametrize("as_csr", [False, True])
def test_features_that_are_mostly_zeros_are_stored_sparse(tmp_path, monkeypatch, as_csr):
    monkeypatch.setattr("gnnscale.readers.arrays.MOST_CHECKED_CELLS", 0)
    monkeypatch.setattr(prepared, "MOST_EXPANDED_CELLS", 0 if as_csr else 10**6)
    x = WORDS.features[:8].numpy()
    csr = scipy.sparse.csr_array(x)
    arrays = {f"attr_{key}": getattr(csr, key) for key in ("data", "indices", "indptr", "shape")}
    path = small_npz(tmp_path, **{"x": None, **arrays} if as_csr else {"x": x})
    data = loaded("dataset=files", f"dataset.path={path}")
    assert isinstance(data.features, SparseRows) and (data.features.to_dense().numpy() == x).all()

    monkeypatch.setattr("gnnscale.store.features.SPARSE_BELOW", 0)
    monkeypatch.setenv("GNNSCALE_CACHE", str(tmp_path / "dense"))
    dense = loaded("dataset=files", f"dataset.path={path}")
    assert dense.features.is_contiguous()
    assert prepared.dense_checksum(data) == dense.schema.checksum  # by which old runs resume
    assert (data.schema.checksum == dense.schema.checksum) != as_csr


@pytest.mark.skipif(not has_bf16(), reason="this CPU has no bfloat16")
@pytest.mark.parametrize(
    "settings",
    ["model=gcn", "sampler=full", "sampler=gas", "sampler=shadow", "model.input_dropout=0.3"],
)
def test_rows_of_16_bits_stay_near_those_of_32(settings):
    narrow, wide = (
        learner_for(
            DATA, settings, "model.layers=3", "model.hidden=70", f"hardware.precision={name}"
        )
        for name in ("bf16", "fp32")
    )
    assert narrow.data.features.dtype == torch.bfloat16
    for learner in (narrow, wide):
        learner.start_epoch()
        learner.backward(learner.sampler.epoch(ops.Key.of(0))[0], ops.Key.of(0))
    for ours, theirs in zip(narrow.network.parameters(), wide.network.parameters(), strict=True):
        assert 0 < (ours.grad - theirs.grad).norm() < 0.15 * theirs.grad.norm()
    ours, theirs = (infer(each, DATA.test.nodes, chunk_floats=4000) for each in (narrow, wide))
    assert ours.dtype == torch.float32 and (ours - theirs).norm() < 0.02 * theirs.norm()


@pytest.mark.parametrize("model", ["gcn", "sage", "gat"])
@pytest.mark.parametrize("layers", [1, 3])
def test_a_full_batch_ordered_by_community_trains_alike(model, layers, monkeypatch):
    data = dataset_on(random_graph(200, 0.2))
    settings = "sampler=full", f"model={model}", f"model.layers={layers}", "model.residual=true"
    usual = train_epochs(learner_for(data, *settings), 3)
    monkeypatch.setattr(full, "MANY_EDGES", 0)
    monkeypatch.setattr(full, "MANY_NODES", 0)
    monkeypatch.setattr("gnnscale.transforms.locality.GROUP", 16)
    learner = learner_for(data, *settings)
    assert (learner.sampler._renumbered.ids.diff() < 0).any()
    assert train_epochs(learner, 3) == pytest.approx(usual, rel=1e-4)


@given(st.lists(st.tuples(st.integers(1, 2**24), st.integers(0, 3)), max_size=30))
def test_the_pool_never_hands_out_memory_in_use_or_holds_much_more_than_its_peak(requests):
    pool = Pool(most_spare=2**30)
    held = {}
    for number, (size, slot) in enumerate(requests):
        held.pop(slot, None)
        held[slot] = number, pool.take(size)
        held[slot][1][:] = number
        assert all((array == mark).all() for mark, array in held.values())
        assert pool._in_use + sum(block.touched for block in pool._spare) <= pool._peak + LEEWAY


def test_the_pool_reuses_a_block_once_no_tensor_refers_to_it():
    pool = Pool(most_spare=2**30)
    part = torch.from_numpy(pool.take(2**20))[5:]
    address = part.data_ptr() - 5
    assert pool.take(2**20).ctypes.data != address
    pool.release()
    del part
    assert pool.take(2**20).ctypes.data == address
