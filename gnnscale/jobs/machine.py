"""Make this process ready to compute, as `hardware` says."""

import torch

from gnnscale.config.settings import Hardware
from gnnscale.engine.hardware import open_cpu, open_gpu
from gnnscale.ops.startup import set_threads
from gnnscale.runtime.limits import granted_bytes
from gnnscale.runtime.memory import Memory
from gnnscale.runtime.pool import pool
from gnnscale.runtime.resident import tune_allocator


def open_device(hardware: Hardware, local_rank: int = 0, local_ranks: int = 1) -> torch.device:
    tune_allocator()
    # Weights that decay to nothing would slow a step several times. Threads inherit this.
    torch.set_flush_denormal(True)
    # What torch allocates comes on top of the spare blocks, which a budget has no room for.
    pool.most_spare = (
        0 if hardware.budget or granted_bytes() else Memory().spare // (4 * local_ranks)
    )
    set_threads(hardware.threads, local_ranks)
    if hardware.on_gpu:
        return open_gpu(local_rank, hardware.precision, hardware.budget)
    return open_cpu(hardware.precision)
