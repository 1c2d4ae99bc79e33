"""`gnnscale report DIR...`: compare runs."""

import argparse
from pathlib import Path

from gnnscale.errors import UserError
from gnnscale.runs.files import write_whole
from gnnscale.runs.outputs import check_output
from gnnscale.runs.report import tables
from gnnscale.runs.report.rows import Comparison, compare, find_runs
from gnnscale.runtime.console import say


def _as_html(comparison: Comparison) -> str:
    from gnnscale.runs.report.page import as_html  # the plotting library is slow to load

    return as_html(comparison)


WRITERS = {".csv": tables.as_csv, ".md": tables.as_markdown, ".html": _as_html}


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "gnnscale report", description="Compare the runs in some directories, finished or not."
    )
    parser.add_argument(
        "directories",
        nargs="+",
        type=Path,
        metavar="DIR",
        help="a run, a sweep, or any folder above them",
    )
    parser.add_argument(
        "-o",
        "--output",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="a .csv, .md or .html file; may be repeated",
    )
    options = parser.parse_intermixed_args(arguments)
    for path in options.output:
        if path.suffix.lower() not in WRITERS:
            raise UserError(f"--output {path} must end in {', '.join(WRITERS)}.")
    runs = find_runs(options.directories)
    for path in options.output:
        check_output(path, [run.folder for run in runs])
    comparison = compare(runs)
    tables.show(comparison)
    for path in options.output:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, WRITERS[path.suffix.lower()](comparison).encode())
        say(f"wrote {path}")
