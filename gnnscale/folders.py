"""The folders that gnnscale keeps its own files in."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    """Prepared graphs and what is derived from them. Anything here can be made again."""
    return Path(os.environ.get("GNNSCALE_CACHE") or user_cache_path("gnnscale")).expanduser()


def data_folder() -> Path:
    """The raw files of public datasets."""
    return Path(
        os.environ.get("GNNSCALE_DATA") or user_cache_path("gnnscale") / "data"
    ).expanduser()
