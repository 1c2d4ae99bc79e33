"""Make the device ready for a run."""

import importlib.util
import os
import shutil

import torch

from gnnscale import ops
from gnnscale.errors import UserError
from gnnscale.ops.startup import has_bf16


def open_cpu(precision: ops.Precision) -> torch.device:
    if precision == "bf16" and not has_bf16():
        raise UserError(
            "hardware.precision=bf16 needs a CPU with AVX512-BF16, and this one has none. Use fp32."
        )
    return torch.device("cpu")


def open_gpu(number: int, precision: ops.Precision, budget: int | None) -> torch.device:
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
    if precision == "bf16" and torch.cuda.get_device_capability(device) < (8, 0):
        raise UserError("hardware.precision=bf16 needs a GPU from Ampere on. Use fp32.")
    torch.cuda.set_device(device)
    # For the products that layers leave to torch. cuDNN, and so an LSTM, rounds unless told not to.
    torch.backends.cuda.matmul.allow_tf32 = precision != "fp32"
    torch.backends.cudnn.allow_tf32 = precision != "fp32"
    if budget:
        total = torch.cuda.mem_get_info(device)[1]
        torch.cuda.set_per_process_memory_fraction(min(1.0, budget / total), device)
    claim_workspaces(device)
    return device


def claim_workspaces(device: torch.device) -> None:
    """Have cuBLAS take its memory for this stream now, so that it does not count as a step's."""
    weight = torch.ones(8, 8, device=device)
    torch.nn.functional.linear(weight @ weight, weight, weight[0])
