"""Checkpoints: tensors and plain values, which load without running code."""

import io
import pickle
from pathlib import Path
from typing import Any

import torch

from gnnscale.errors import UserError
from gnnscale.records import write_whole


def save(path: Path, content: dict[str, Any]) -> None:
    buffer = io.BytesIO()
    torch.save(content, buffer)
    write_whole(path, buffer.getvalue())


def load(path: Path) -> dict[str, Any]:
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError) as error:
        raise UserError(
            f"{path} is missing, damaged or not a gnnscale checkpoint. Restore it, or train again."
        ) from error
