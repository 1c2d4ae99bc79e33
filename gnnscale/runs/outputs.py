"""Which files `--output` may replace."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from gnnscale.errors import UserError
from gnnscale.runs.folder import RunFolder

# How our own outputs begin: predictions and explanations as CSV, scores as JSON, and
# reports as CSV, Markdown or HTML.
_OUR_TEXT = re.compile(
    rb'"id","(prediction|embedding_0|kind)"|"source","target","(rank|score|prediction)"'
    rb'|\{\n  "metric": '
    rb"|.*,working_mib,peak_mib,runs\n"
    rb"|\|.*\| working MiB \| peak MiB \| runs \|"
    rb"|(?s:<!doctype html>.*<title>gnnscale report</title>)"
)


def check_output(output: Path, runs: Iterable[RunFolder], inputs: Iterable[Path] = ()) -> None:
    """Refuse an input of the command or of its runs, or a user's file in a run's directory."""
    if output.is_dir():
        raise UserError(f"--output {output} is a folder. Name a file.")
    if not output.exists():
        return
    folders = list(runs)
    read = [*inputs, *(path for folder in folders for path in _inputs_of(folder))]
    if any(path.is_file() and path.samefile(output) for path in read):
        raise UserError(
            f"--output {output} is one of the graph's own files, or another input. Choose another "
            "name."
        )
    if _is_our_output(output):
        return
    place = output.resolve().parent
    if RunFolder(place).is_run:
        raise UserError(
            f"--output {output} would replace a file in a run's directory that gnnscale did not "
            "write as an output. Choose another name."
        )
    # A run that did not list its files may have read any table in the folder that it was given.
    if any(path.is_dir() and path.resolve() == place for path in read):
        raise UserError(
            f"--output {output} may be one of the graph's own files. Choose another name."
        )


def _inputs_of(folder: RunFolder) -> list[Path]:
    with suppress(UserError):
        schema = folder.read_schema()
        if schema and schema.inputs:
            return list(map(Path, schema.inputs))
    with suppress(UserError):
        return list(_paths_in(folder.read_config()["dataset"]))
    return []


def _paths_in(setting: Any) -> Iterator[Path]:
    if isinstance(setting, dict):
        for value in setting.values():
            yield from _paths_in(value)
    elif isinstance(setting, str) and os.path.exists(setting):  # noqa: PTH110 (it never raises)
        yield Path(setting)


def _is_our_output(path: Path) -> bool:
    if path.suffix.lower() == ".parquet":
        from pyarrow import parquet

        with suppress(ValueError, OSError):
            names = parquet.read_schema(path).names
            return bool(_OUR_TEXT.match(",".join(f'"{name}"' for name in names).encode()))
        return False
    with path.open("rb") as file:
        return bool(_OUR_TEXT.match(file.read(2**16)))
