"""The list of a cached folder's files, by which damage is noticed and copies are shared."""

import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

NAME = "manifest.json"
ALWAYS_HASHED = 2**24  # a larger file is read again only if it has been written to
WORTH_SHARING = 2**12


class Entry(NamedTuple):
    size: int
    modified: int
    digest: str


def seal(folder: Path, others: Iterable[Path], unshared: str) -> None:
    """List the files. One that is also in another sealed folder becomes a hard link to it."""
    known = {
        entry.digest: (other / name, entry)
        for other in others
        for name, entry in _read(other).items()
    }
    entries = {}
    for path in sorted(folder.iterdir()):
        with path.open("rb") as file:
            os.fsync(file.fileno())
        digest = _digest(path)
        may_share = path.name != unshared and path.stat().st_size >= WORTH_SHARING
        if may_share and digest in known and _matches(*known[digest]):
            with suppress(OSError):  # not every file system has links
                link = path.with_suffix(".link")
                link.hardlink_to(known[digest][0])
                link.replace(path)
        status = path.stat()
        entries[path.name] = Entry(status.st_size, status.st_mtime_ns, digest)
    (folder / NAME).write_text(json.dumps(entries))


def is_intact(folder: Path) -> bool:
    entries = _read(folder)
    if not entries or not all(_matches(folder / name, entry) for name, entry in entries.items()):
        return False
    for name, entry in entries.items():  # or a copied cache would be hashed by every run
        with suppress(OSError):
            if entry.size > ALWAYS_HASHED and (folder / name).stat().st_mtime_ns != entry.modified:
                os.utime(folder / name, ns=(entry.modified, entry.modified))
    return True


def _matches(path: Path, entry: Entry) -> bool:
    try:
        status = path.stat()
        if status.st_size != entry.size:
            return False
        is_untouched = status.st_mtime_ns == entry.modified
        return (is_untouched and entry.size > ALWAYS_HASHED) or _digest(path) == entry.digest
    except FileNotFoundError:
        return False


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _read(folder: Path) -> dict[str, Entry]:
    with suppress(FileNotFoundError, ValueError, TypeError, AttributeError):
        content = json.loads((folder / NAME).read_bytes())
        return {name: Entry(*entry) for name, entry in content.items()}
    return {}
