"""The folders that gnnscale keeps its own files in."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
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


def graphs_folder() -> Path:
    return cache_folder() / "graphs"


@contextmanager
def locked_folder(path: Path, wait: bool = True) -> Iterator[None]:
    """A lock that leaves no file and ends with the process. Without `wait`, BlockingIOError."""
    handle = os.open(path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise
        except OSError:
            pass  # a network file system that cannot lock a directory
        yield
    finally:
        os.close(handle)
