"""Refuse work that the disk has no room for, before it is begun."""

import shutil

from gnnscale.errors import UserError
from gnnscale.runtime.folders import cache_folder


def free_space() -> int:
    cache_folder().mkdir(parents=True, exist_ok=True)
    return shutil.disk_usage(cache_folder()).free


def check_space(size: int, what: str, remedy: str) -> None:
    folder = cache_folder()
    free = free_space()
    if size > free:
        raise UserError(
            f"{what} would take {size / 2**30:,.1f} GiB in {folder}, whose disk has "
            f"{free / 2**30:,.1f} GiB free. Set GNNSCALE_CACHE to a larger disk, or {remedy}."
        )
