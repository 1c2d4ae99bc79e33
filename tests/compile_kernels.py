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
from gnnscale.ops import cuda
from gnnscale.sampling import Unlabelled

from support import dataset_on, parts_for, random_graph, whole

POINTERS = {
    torch.float32: "*fp32",
    torch.bfloat16: "*bf16",
    torch.int32: "*i32",
    torch.int64: "*i64",
    torch.uint8: "*u8",
}
compiled = {}


def compile_instead(kernel, grid, *arguments, **constants):
    options = {
        name: constants.pop(name) for name in ("num_warps", "num_stages") if name in constants
    }
    signature = {}
    for name, value in zip(kernel.arg_names, arguments, strict=False):
        if value is None:
            constants[name] = value
        elif isinstance(value, torch.Tensor):
            signature[name] = POINTERS[value.dtype]
        else:
            signature[name] = "fp32" if isinstance(value, float) else "i32"
    signature = {name: signature.get(name, "constexpr") for name in kernel.arg_names}
    variant = repr((kernel.__name__, signature, constants))
    if all(grid) and variant not in compiled:
        source = triton.compiler.ASTSource(kernel, signature, constants)
        assert triton.compile(source, GPUTarget("cuda", 90, 32), options).asm["cubin"]
        compiled[variant] = kernel.__name__


modules = [
    importlib.import_module(f"{cuda.__name__}.{module.name}")
    for module in pkgutil.iter_modules(cuda.__path__)
]
for module in modules:
    module.launch = compile_instead

data, key = dataset_on(random_graph(300, 0.1)), ops.Key.of(0, device="meta")
for settings in (
    ["hardware.precision=bf16", "model.norm=batch"],
    ["hardware.precision=tf32", "model=gcn", "model.input_dropout=0.3"],
    ["model=gat", "model.attention_dropout=0.3", "model.heads=2"],
    ["model.aggregator=max"],
):
    parts = parts_for(data, "hardware=cuda", "hardware.placement=device", *settings, device="meta")
    parts.unlabelled = ops.moved(Unlabelled.of(data, parts.memory), "meta")
    parts.sampler.fix_shapes()
    assert parts.learner.backward(parts.sampler.items, key)[0].is_meta

block, table = (
    ops.moved(whole(data.graph), "meta"),
    torch.empty(300, 16, device="meta", requires_grad=True),
)
ops.attend_to_queries(block, table, table[:, :8], 2).sum().backward()
ops.uniform(key, block.own)
ops.integers(key, 3)
ops.walk(ops.moved(data.graph, "meta"), block.own, 2, key)

kernels = {
    name
    for module in modules
    for name, value in vars(module).items()
    if isinstance(value, triton.JITFunction) and value.do_not_specialize
}
assert kernels == set(compiled.values()), kernels - set(compiled.values())
print(f"compiled {len(compiled)} variants of {len(kernels)} kernels")
