"""`gnnscale resume DIR`: go on with a run, a search, or the unfinished runs of a sweep."""

import argparse
import json
import os
from pathlib import Path

from gnnscale.cli import train, tune
from gnnscale.cli.running import RESUMABLE, conclude, resume
from gnnscale.cli.sweep import COMMAND_FILE
from gnnscale.errors import UserError
from gnnscale.jobs.launch import Launcher
from gnnscale.runs.folder import RunFolder
from gnnscale.runs.search import SearchFolder


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "gnnscale resume",
        description="Go on with a run, a search, or the unfinished runs of a sweep.",
    )
    parser.add_argument("directory", type=Path)
    parser.add_argument(
        "changes",
        nargs="*",
        metavar="KEY=VALUE",
        help=f"for one run: {', '.join(RESUMABLE).replace('.,', '.*,')}",
    )
    options = parser.parse_args(arguments)
    path = options.directory.absolute()
    search = SearchFolder(path)
    if search.record.exists() and search.read().winner is None:
        tune.go_on(search, options.changes)
        return
    if not (path / COMMAND_FILE).exists():
        folder = RunFolder(path)
        conclude(resume(folder, options.changes, Launcher()), folder, alone=True)
        return
    if options.changes:
        raise UserError(
            "Settings can be changed for one run, not for a sweep. Resume that run's own directory."
        )
    try:
        command = json.loads((path / COMMAND_FILE).read_text())
        typed = list(command["arguments"])
        started_in = Path(command["folder"])
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"{path / COMMAND_FILE} is damaged. Resume each run's own directory instead."
        ) from error
    if started_in.is_dir():  # runs that never began may name files from there
        os.chdir(started_in)
    train.main([*typed, f"hydra.sweep.dir={path}"], resuming=True)
