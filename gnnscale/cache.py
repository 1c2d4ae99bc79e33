"""Folders of arrays that are built once, published whole, and memory-mapped."""

import atexit
import mmap
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from torch import Tensor

from gnnscale.console import say
from gnnscale.errors import UserError

_MAP_NORESERVE = 0x4000  # or Linux refuses a private mapping that is larger than memory


def cached_folder(
    parent: Path | None, name: str, doing: str, build: Callable[[Path], None]
) -> Path:
    """Have `build` fill the folder unless it exists. Simultaneous runs wait for one builder.

    With no parent, as for a graph that has no store, it is built anew and lasts for this process.
    """
    if parent is None:
        parent = Path(tempfile.mkdtemp())
        atexit.register(shutil.rmtree, parent)
    folder, draft = parent / name, parent / f".{name}.draft"
    if folder.exists():
        return folder
    parent.mkdir(parents=True, exist_ok=True)
    with FileLock(parent / f".{name}.lock"):
        if not folder.exists():
            say(doing)
            shutil.rmtree(draft, ignore_errors=True)  # left by a builder that was killed
            draft.mkdir()
            try:
                build(draft)
                for path in draft.iterdir():
                    with path.open("rb") as file:
                        os.fsync(file.fileno())
                draft.rename(folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    return folder


def derive(
    store: Path | None, name: str, doing: str, build: Callable[[Path], None]
) -> dict[str, Tensor]:
    """Arrays made from a graph, cached in its store."""
    return {
        path.stem: map_array(path)
        for path in cached_folder(store, name, doing, build).glob("*.npy")
    }


def map_array(path: Path) -> Tensor:
    """Private, so that torch and Numba take it as writable, though nothing writes to it."""
    try:
        layout = np.load(path, mmap_mode="r")
    except (ValueError, EOFError, FileNotFoundError) as error:
        raise UserError(
            f"The cached file {path} is damaged ({error}). Delete {path.parent} to have it rebuilt."
        ) from error
    with path.open("rb") as file:
        pages = mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE | _MAP_NORESERVE)
    return torch.from_numpy(np.ndarray(layout.shape, layout.dtype, pages, layout.offset))


@contextmanager
def array_writer(
    path: Path, dtype: Any, width: int | None = None
) -> Iterator[Callable[[Any], None]]:
    """A function that appends rows to an .npy file, whose length need not be known."""
    row, rows = () if width is None else (width,), 0

    def write_header() -> None:  # NumPy pads it, so that a longer first axis still fits
        header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": (rows, *row)}
        np.lib.format.write_array_header_1_0(file, header)

    def append(chunk: Any) -> None:
        nonlocal rows
        rows += len(chunk)
        file.write(np.ascontiguousarray(np.asarray(chunk), dtype).data)

    with path.open("wb") as file:
        write_header()
        yield append
        file.seek(0)
        write_header()


def write_array(path: Path, chunks: Iterable[Any], dtype: Any, width: int | None = None) -> None:
    with array_writer(path, dtype, width) as append:
        for chunk in chunks:
            append(chunk)
