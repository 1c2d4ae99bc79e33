"""Fetch a public dataset's raw files."""

import shutil
import tempfile
import urllib.request
import zipfile
from http.client import HTTPException
from pathlib import Path

from gnnscale.console import bar, say
from gnnscale.errors import UserError

TIMEOUT_SECONDS = 30


def fetch(url: str, folder: Path, names: list[str], archive: bool = False) -> list[Path]:
    """The named files in `folder`, downloaded unless all are there.

    `url` is that of the one file, or of a zip `archive` with members whose paths end in the names.
    A file appears whole or not at all.
    """
    paths = [folder / name for name in names]
    if all(path.exists() for path in paths):
        return paths
    say(f"Downloading {url}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            download, member = Path(scratch) / "download", Path(scratch) / "member"
            _save(url, download)
            for name, path in zip(names, paths, strict=True):
                path.parent.mkdir(parents=True, exist_ok=True)
                if archive:
                    _extract(download, name, member)
                (member if archive else download).rename(path)
    except (OSError, ValueError, HTTPException, zipfile.BadZipFile) as error:
        missing = next(path for path in paths if not path.exists())
        raise UserError(
            f"{missing} is missing, and downloading {url} failed: {error}. Put the file there "
            "yourself, or set dataset.root (or GNNSCALE_DATA) to a folder that has it."
        ) from error
    return paths


def _save(url: str, path: Path) -> None:
    with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as reply, path.open("wb") as file:
        if reply.headers.get_content_type() == "text/html":
            raise OSError("the server sent a web page, not the file")
        size = int(reply.headers.get("Content-Length", 0))
        with bar("Downloading", size or None) as shown:
            while chunk := reply.read(2**20):
                file.write(chunk)
                shown.update(file.tell())
        if file.tell() < size:
            raise OSError(f"it stopped after {file.tell():,} of {size:,} bytes")


def _extract(archive: Path, name: str, path: Path) -> None:
    with zipfile.ZipFile(archive) as opened:
        members = [member for member in opened.namelist() if f"/{member}".endswith(f"/{name}")]
        if not members:
            raise OSError(f"the archive has no {name}")
        with opened.open(members[0]) as source, path.open("wb") as file:
            shutil.copyfileobj(source, file)
