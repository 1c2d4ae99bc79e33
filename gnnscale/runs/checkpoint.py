"""Checkpoints: tensors and plain values, which load without running code."""

import io
import pickle
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from gnnscale.errors import UserError
from gnnscale.runs.files import write_whole

_DAMAGE = (pickle.UnpicklingError, zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, OSError)


def save(path: Path, content: dict[str, Any]) -> None:
    buffer = io.BytesIO()
    torch.save(content, buffer)
    write_whole(path, buffer.getvalue())


def load(path: Path) -> dict[str, Any]:
    try:
        # torch writes a checksum for each part, but does not check them.
        with zipfile.ZipFile(path) as archive:
            if part := archive.testzip():
                raise zipfile.BadZipFile(part)
        content = torch.load(path, map_location="cpu", weights_only=True)
        if not isinstance(content, dict):
            raise ValueError(type(content))
    except (*_DAMAGE, ValueError, NotImplementedError) as error:
        raise UserError(
            f"{path} is missing, damaged or not a gnnscale checkpoint. Restore it, or train again."
        ) from error
    return content


@contextmanager
def fitting(path: Path, config: Path) -> Iterator[None]:
    """For the code that puts a checkpoint's content to use."""
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except (RuntimeError, TypeError, LookupError, ValueError, AttributeError) as error:
        raise UserError(
            f"{path} does not fit the model in {config}. Restore both as the run wrote them."
        ) from error
