"""Make the device ready for a run."""

import importlib.util
import os
import shutil

import torch

from gnnscale import memory, ops
from gnnscale.errors import UserError


def open_device(name: str, number: int, precision: str, budget: int | None) -> torch.device:
    """`number` picks the GPU. `budget` is this process's, in bytes, on the device that computes."""
    ops.set_precision(precision)
    if name == "cpu":
        if precision == "bf16" and not ops.HAS_BF16:
            raise UserError(
                "hardware.precision=bf16 needs a CPU with AVX512-BF16, and this one has none. Use "
                "fp32."
            )
        memory.set_budget(budget)
        return torch.device("cpu")
    if not torch.cuda.is_available() or not importlib.util.find_spec("triton"):
        raise UserError(
            "hardware=cuda needs an NVIDIA GPU and a CUDA build of torch, and found none. Use "
            "hardware=cpu."
        )
    if not any(map(shutil.which, (os.environ.get("CC", "gcc"), "clang"))):
        raise UserError(
            "Triton builds its launchers with a C compiler, and there is none. Install gcc."
        )
    if number >= torch.cuda.device_count():
        raise UserError(
            f"Each process needs a GPU of its own, and there are {torch.cuda.device_count()}. "
            "Lower hardware.processes."
        )
    device = torch.device("cuda", number)
    torch.cuda.set_device(device)
    if budget:
        torch.cuda.set_per_process_memory_fraction(
            min(1.0, budget / torch.cuda.mem_get_info(device)[1]), device
        )
    return device
