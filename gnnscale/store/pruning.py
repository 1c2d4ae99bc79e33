"""Keep the cache of prepared graphs bounded, and never remove one that a run is using."""

import fcntl
import os
import re
import shutil
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import IO

from filelock import FileLock, Timeout

from gnnscale.errors import UserError
from gnnscale.runtime.memory import parse_size

USUAL_LIMIT = 32 * 2**30
DISK_SHARE = 0.25  # and no more than this of the disk
LEASED = "about.json"  # every store has one, and it is never shared
_STORE = re.compile(r"\w+(-[0-9a-f]{16}){1,2}")  # any other folder is the user's

Inodes = dict[int, int]  # the size of each distinct file


def lock_of(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.lock")


def lease(store: Path) -> IO[bytes]:
    """Mark the store as just used, and as in use for as long as the returned file is open."""
    file = (store / LEASED).open("rb")
    with suppress(OSError):  # a file system without locks, or a cache that is not ours to write
        fcntl.flock(file, fcntl.LOCK_SH)
        os.utime(store)
    return file


def remove_if_unused(store: Path) -> bool:
    try:
        with FileLock(lock_of(store), timeout=0):
            # NFS gives an exclusive lock only on a file that is open for writing.
            with suppress(FileNotFoundError), (store / LEASED).open("r+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                (store / LEASED).unlink()
            shutil.rmtree(store, ignore_errors=True)
            lock_of(store).unlink(missing_ok=True)
    except (Timeout, OSError):
        return False
    return True


def prune(graphs: Path) -> None:
    """Remove the stores that were used longest ago, until the rest fit the limit."""
    used, files = {}, {}
    for store in (folder for folder in graphs.glob("*/") if _STORE.fullmatch(folder.name)):
        with suppress(FileNotFoundError):  # another run is pruning too
            used[store] = store.stat().st_mtime
            files[store] = _inodes(store)
    links = Counter(inode for inodes in files.values() for inode in inodes)
    sizes = {inode: size for inodes in files.values() for inode, size in inodes.items()}
    excess = sum(sizes.values()) - _limit(graphs)
    for store in sorted(files, key=used.__getitem__):
        if excess > 0 and remove_if_unused(store):
            links.subtract(files[store].keys())
            excess -= sum(size for inode, size in files[store].items() if not links[inode])


def _inodes(store: Path) -> Inodes:
    statuses = (path.stat() for path in store.rglob("*"))
    return {status.st_ino: status.st_size for status in statuses}


def _limit(graphs: Path) -> int:
    given = os.environ.get("GNNSCALE_CACHE_LIMIT")
    if not given:
        return min(USUAL_LIMIT, int(DISK_SHARE * shutil.disk_usage(graphs).total))
    limit = parse_size(given)
    if limit is None:
        raise UserError(f"GNNSCALE_CACHE_LIMIT is '{given}', but must be a size such as 50GiB.")
    return limit
