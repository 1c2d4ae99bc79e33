"""Settings that torch, Numba and Arrow read as they load."""

import os
import sys
from pathlib import Path


def prepare_environment() -> None:
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # page faults cost as much as the kernels
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # its own keeps what was freed
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # unused, and its idle threads spin


def allow_own_classes() -> None:
    """A config may name a class in the current folder."""
    sys.path.append(str(Path.cwd()))
