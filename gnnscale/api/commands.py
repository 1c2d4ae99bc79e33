"""Each call runs the command in a process of its own, so it needs no main guard."""

import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gnnscale.api import tables as in_memory
from gnnscale.api.model import Pairs, question_of
from gnnscale.errors import NOTES_VARIABLE, Note, UserError

if TYPE_CHECKING:
    import pyarrow


def train(
    *overrides: str, directory: str | Path | None = None, progress: bool = False, **tables: Any
) -> dict[str, Any]:
    """Train one run, and return its result with its `directory` added.

    The graph may be `nodes=` and `edges=`, with `examples=` or `members=`; a database's `tables=`;
    or PyG's `data=`. The run's directory keeps those. Raises UserError if it fails.
    """
    from gnnscale.config.overrides import new_directory
    from gnnscale.runs.folder import RunFolder

    in_memory.check_texts(overrides)
    folder = RunFolder(Path(directory or new_directory()).absolute())
    named = []
    if any(table is not None for table in tables.values()):
        folder.check_is_free()
        if folder.tables.exists() and not folder.is_run:
            raise UserError(f"{folder.tables} would be replaced. Choose another directory.")
        shutil.rmtree(folder.tables, ignore_errors=True)
        try:
            named = ["dataset=files", *in_memory.saved(folder.tables, tables)]
        except BaseException:
            shutil.rmtree(folder.tables, ignore_errors=True)
            raise
    try:
        _command([*named, *overrides, f"hydra.run.dir={folder.path}"], progress)
    finally:
        if named and not folder.is_run:  # the config was refused
            shutil.rmtree(folder.tables, ignore_errors=True)
    result = folder.read_result()
    return {**(result.to_json() if result else {}), "directory": folder.path}


def predict(
    run: str | Path,
    *overrides: str,
    nodes: Iterable[object] | None = None,
    embeddings: bool = False,
    top: int | None = None,
    pairs: Pairs | None = None,
    time: object = None,
) -> "pyarrow.Table":
    """What `gnnscale predict` writes, as an Arrow table."""
    from pyarrow import parquet

    from gnnscale.runs.folder import RunFolder

    in_memory.check_texts(overrides)
    with tempfile.TemporaryDirectory() as scratch:
        question = question_of(Path(scratch), nodes, embeddings, top, pairs, time)
        output = Path(scratch) / "predictions.parquet"
        flags = ["--embeddings"] if embeddings else []
        if question.nodes is not None:
            listing = Path(scratch) / "nodes.txt"
            listing.write_text("".join(f'"{node}"\n' for node in question.nodes), "utf-8")
            question = replace(question, nodes=str(listing))
        for name in ("nodes", "top", "pairs", "time"):
            if (value := getattr(question, name)) is not None:
                flags.append(f"--{name}={value}")
        _command(["predict", str(run), *overrides, "--output", str(output), *flags], False)
        table = parquet.read_table(output)
    schema = RunFolder(Path(run)).read_schema()
    assert schema is not None
    return in_memory.with_id_types(table, schema, in_memory.id_types(schema))


def _command(arguments: list[str], shows_progress: bool) -> None:
    with tempfile.NamedTemporaryFile("r") as notes, tempfile.TemporaryFile("w+") as errors:
        with subprocess.Popen(
            [sys.executable, "-P", "-m", "gnnscale", *arguments],
            stdout=subprocess.PIPE if shows_progress else subprocess.DEVNULL,
            stderr=errors,
            text=True,
            env=os.environ | {NOTES_VARIABLE: notes.name},
        ) as process:
            try:
                for line in process.stdout or ():
                    print(line, end="", flush=True)
                process.wait()
            except KeyboardInterrupt:  # a notebook interrupts only its own process
                process.terminate()
                process.communicate()
                raise
        if process.returncode:
            errors.seek(0)
            raise UserError(errors.read().strip().removeprefix("error: "))
        for note in dict.fromkeys(notes.read().splitlines()):
            warnings.warn(note, Note, stacklevel=3)
