"""Settings that torch, Numba and Arrow read as they load."""

import os
import sys
from pathlib import Path

from gnnscale.errors import UserError
from gnnscale.folders import cache_folder


def prepare_environment() -> None:
    if sys.platform != "linux":
        raise UserError(
            "gnnscale measures memory through Linux's /proc, so it runs only on Linux. WSL or a "
            "container will do."
        )
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # page faults cost as much as the kernels
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # its own keeps what was freed
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # unused, and its idle threads spin
    kernels = Path(__file__).parent / "ops" / "cpu"
    if not os.access(kernels, os.W_OK):
        os.environ.setdefault("NUMBA_CACHE_DIR", str(cache_folder() / "kernels"))
    if not any(Path(os.environ.get("NUMBA_CACHE_DIR", kernels)).rglob("tiles.*.nbi")):
        print("Compiling the CPU kernels (once, about half a minute)", flush=True)
