"""Training and prediction from Python. Each call runs the command, so it needs no main guard."""

import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gnnscale.errors import UserError

if TYPE_CHECKING:
    import pyarrow


def train(*overrides: str, directory: str | Path | None = None) -> dict[str, Any]:
    """Train one run, and return its result with its `directory` added.

    Raises UserError if it fails.
    """
    from gnnscale.config.overrides import new_directory
    from gnnscale.runs.folder import RunFolder

    path = Path(directory or new_directory()).absolute()
    _command(*overrides, f"hydra.run.dir={path}")
    result = RunFolder(path).read_result()
    return {**(result.to_json() if result else {}), "directory": path}


def predict(
    run: str | Path,
    *overrides: str,
    nodes: Iterable[object] | None = None,
    embeddings: bool = False,
    top: int | None = None,
    pairs: str | Path | None = None,
) -> "pyarrow.Table":
    """What `gnnscale predict` writes, as an Arrow table."""
    from pyarrow import parquet

    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch) / "predictions.parquet"
        listing = Path(scratch) / "nodes.txt"
        flags = ["--embeddings"] if embeddings else []
        flags += [] if top is None else ["--top", str(top)]
        flags += [] if pairs is None else ["--pairs", str(pairs)]
        if nodes is not None:
            ids = [nodes] if isinstance(nodes, str) else nodes
            listing.write_text("".join(f'"{node}"\n' for node in ids), "utf-8")
            flags += ["--nodes", str(listing)]
        _command("predict", str(run), *overrides, "--output", str(output), *flags)
        return parquet.read_table(output)


def _command(*arguments: str) -> None:
    if not all(isinstance(argument, str) for argument in arguments):
        raise UserError('Give each override as a text of its own, such as "seed=1".')
    done = subprocess.run(
        [sys.executable, "-P", "-m", "gnnscale", *arguments],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )
    if done.returncode:
        raise UserError(done.stderr.strip().removeprefix("error: "))
