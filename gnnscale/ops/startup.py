"""Starting the CPU's kernels."""

import importlib

import numba
import torch

from gnnscale.runtime.limits import granted_cores

# Only some runs need these, so they are not loaded with the rest.
_OCCASIONAL = ("lists", "events", "accumulating", "grouping", "pairs", "skipgram", "texts")


def set_threads(threads: int | None, processes: int = 1) -> None:
    """Use that many threads, or by default a share of the cores that we may use."""
    cores = min(filter(None, (torch.get_num_threads(), granted_cores())))
    threads = min(threads or max(1, cores // processes), numba.config.NUMBA_NUM_THREADS)
    numba.set_num_threads(threads)  # first, since starting Numba's pool resets torch's count
    torch.set_num_threads(threads)


def load_kernels() -> bool:
    """Whether they had to be compiled, which leaves the process holding much more memory."""
    from gnnscale.ops.cpu import jit

    if jit.freshly_compiled:
        for name in _OCCASIONAL:
            importlib.import_module(f"gnnscale.ops.cpu.{name}")
    return bool(jit.freshly_compiled)


def has_bf16() -> bool:
    from gnnscale.ops.cpu.simd import HAS_BF16

    return HAS_BF16


def follow_threads(threads: int) -> None:
    """In another program's process: have the kernels use as many as its torch does."""
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    if torch.get_num_threads() != threads:  # starting Numba's pool resets it
        torch.set_num_threads(threads)
