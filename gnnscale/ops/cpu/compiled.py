"""Where compiled kernels are kept."""

import hashlib
import os
from pathlib import Path

import numba

from gnnscale.runtime.folders import cache_folder

SOURCES = Path(__file__).parent


def kernel_folder() -> Path:
    """Named after all the kernels' sources, since Numba does not notice a helper's change."""
    files = [
        *sorted(SOURCES.glob("*.py")),
        SOURCES.parent / "forms.py",
        SOURCES.parent / "arrays.py",
    ]
    digest = hashlib.sha256(numba.__version__.encode())
    for file in files:
        digest.update(file.read_bytes())
    usual = SOURCES / "__pycache__" if os.access(SOURCES, os.W_OK) else cache_folder()
    return Path(os.environ.get("NUMBA_CACHE_DIR") or usual) / f"kernels-{digest.hexdigest()[:12]}"
