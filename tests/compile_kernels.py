"""Take padded steps on tensors without data, and compile each kernel they launch for an H100.

Reading a size back from such a tensor raises, as it would while a CUDA graph is recorded.
"""

import importlib
import os
import pkgutil

os.environ.setdefault("TRITON_DEFAULT_FP_FUSION", "1")

import torch
import triton
from triton.backends.compiler import GPUTarget

from gnnscale import ops
from gnnscale.ops import backends, cuda

from support import dataset_on, learner_for, random_graph, whole

POINTERS = {
    torch.float32: "*fp32",
    torch.bfloat16: "*bf16",
    torch.int32: "*i32",
    torch.int64: "*i64",
    torch.uint8: "*u8",
}
compiled = {}


def compile_instead(kernel, grid, *arguments, **constants):
    signature = {}
    for name, value in zip(kernel.arg_names, arguments, strict=False):
        if value is None or (type(value) is int and value == 1):  # as Triton specialises them
            constants[name] = value
        else:
            signature[name] = POINTERS[value.dtype] if isinstance(value, torch.Tensor) else "i32"
    signature = {name: signature.get(name, "constexpr") for name in kernel.arg_names}
    variant = repr((kernel.__name__, signature, constants))
    if all(grid) and variant not in compiled:
        source = triton.compiler.ASTSource(kernel, signature, constants)
        assert triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["cubin"]
        compiled[variant] = kernel.__name__


modules = [
    importlib.import_module(f"{cuda.__name__}.{module.name}")
    for module in pkgutil.iter_modules(cuda.__path__)
]
for module in modules:
    module.launch = compile_instead
backends.PACKAGES["meta"] = cuda.__name__

data, key = dataset_on(random_graph(300, 0.1)), ops.Key.of(0, device="meta")
for precision, *model in (
    ["bf16", "model.norm=batch"],
    ["fp32", "model=gcn", "model.input_dropout=0.3"],
    ["fp32", "model=gat", "model.attention_dropout=0.3", "model.heads=2"],
    ["fp32", "model.aggregator=max"],
):
    ops.set_precision(precision)
    learner = learner_for(data, "hardware=cuda", "hardware.replay=true", *model, device="meta")
    with ops.padded(data.graph.nodes):
        assert learner.backward(learner.sampler.items, key)[0].is_meta

block, table = (
    ops.moved(whole(data.graph), "meta"),
    torch.empty(300, 16, device="meta", requires_grad=True),
)
ops.attend_to_queries(block, table, table[:, :8], 2).sum().backward()
ops.uniform(key, block.own)

helpers = {"hash64", "_rows", "_add_edges"}
kernels = {
    name
    for module in modules
    for name, value in vars(module).items()
    if isinstance(value, triton.JITFunction)
}
assert kernels - helpers == set(compiled.values()), kernels - helpers - set(compiled.values())
print(f"compiled {len(compiled)} variants of {len(kernels - helpers)} kernels")
