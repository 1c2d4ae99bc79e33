"""Folders that are built once, published whole, and built again if they are damaged."""

import atexit
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from gnnscale.runtime.console import say
from gnnscale.runtime.folders import graphs_folder
from gnnscale.store import manifest, pruning


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode(errors="surrogateescape")).hexdigest()[:16]


def is_derived(parent: Path | None, key: object) -> bool:
    return parent is not None and _folder_of(parent, key).exists()


def _folder_of(parent: Path, key: object) -> Path:
    return parent / f"{type(key).__name__.lower()}-{digest(key)}"


def derived(parent: Path | None, key: object, doing: str, build: Callable[[Path], None]) -> Path:
    """The folder of what `key`, a frozen dataclass, makes of the graph that is cached in `parent`.

    For a graph that has no store, it is built anew and lasts for this process.
    """
    if parent is None:
        parent = Path(tempfile.mkdtemp())
        atexit.register(shutil.rmtree, parent)
    folder = _folder_of(parent, key)
    is_new = not folder.exists()
    cached_folder(folder, doing, build)
    if is_new and folder.is_relative_to(graphs_folder()):
        pruning.prune(graphs_folder())
    return folder


def cached_folder(folder: Path, doing: str, build: Callable[[Path], None]) -> Path:
    """Have `build` fill the folder unless it is whole. Simultaneous runs wait for one builder."""
    if manifest.is_intact(folder):
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    draft = folder.with_name(f".{folder.name}.draft")
    with FileLock(pruning.lock_of(folder)):
        if manifest.is_intact(folder):
            return folder
        say(f"{doing}, since the cached copy is damaged" if folder.exists() else doing)
        for leftover in (folder, draft):
            shutil.rmtree(leftover, ignore_errors=True)
        draft.mkdir()
        try:
            build(draft)
            manifest.seal(draft, _sealed_folders(), unshared=pruning.LEASED)
            draft.rename(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return folder


def _sealed_folders() -> list[Path]:
    # os.walk goes on where another run removes a folder under it.
    return [Path(place) for place, _, names in os.walk(graphs_folder()) if manifest.NAME in names]
