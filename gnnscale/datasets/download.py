"""Fetch a public dataset's raw files."""

import hashlib
import shutil
import tempfile
import urllib.request
import zipfile
import zlib
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

from gnnscale.core.options import Options
from gnnscale.errors import UserError
from gnnscale.runtime.console import bar, say
from gnnscale.runtime.folders import locked_folder
from gnnscale.store.source import Source

TIMEOUT_SECONDS = 30


@dataclass
class Downloaded(Source):
    """A public dataset, whose raw files are kept under `root`."""

    root: str

    @classmethod
    def locate(cls, options: Options) -> Options:
        return {**options, "root": str(Path(options["root"]).expanduser().absolute())}


def fetch(
    url: str, folder: Path, names: list[str], archive: bool = False, sha256: str | None = None
) -> list[Path]:
    """The named files in `folder`, downloaded unless all are there.

    `url` is that of the one file, or of a zip `archive` with members whose paths end in the names.
    A file appears whole or not at all, and simultaneous runs wait for one download.
    """
    paths = [folder / name for name in names]
    if all(path.exists() for path in paths):
        return paths
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with locked_folder(folder), tempfile.TemporaryDirectory(dir=folder) as scratch:
            missing = [name for name in names if not (folder / name).exists()]
            download = Path(scratch) / "download"
            if missing:
                _save(url, download)
                _verify(download, sha256)
            for name in missing:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (_extract(download, name) if archive else download).rename(folder / name)
    except (OSError, ValueError, HTTPException, zipfile.BadZipFile, zlib.error) as error:
        absent = next((path for path in paths if not path.exists()), paths[0])
        raise UserError(
            f"{absent} is missing, and downloading {url} failed: {error}. Put the file there "
            "yourself, or set dataset.root (or GNNSCALE_DATA) to a folder that has it."
        ) from error
    return paths


def _verify(path: Path, sha256: str | None) -> None:
    if sha256 and not hashlib.sha256(path.read_bytes()).hexdigest().startswith(sha256):
        raise OSError("its checksum is not that of the published file")


def _save(url: str, path: Path) -> None:
    say(f"Downloading {url}")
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


def _extract(archive: Path, name: str) -> Path:
    """zipfile verifies the member's checksum as it reads."""
    path = archive.with_name("member")
    with zipfile.ZipFile(archive) as opened:
        members = [member for member in opened.namelist() if f"/{member}".endswith(f"/{name}")]
        if not members:
            raise OSError(f"the archive has no {name}")
        with opened.open(members[0]) as source, path.open("wb") as file:
            shutil.copyfileobj(source, file)
    return path
