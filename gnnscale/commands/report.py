"""`gnnscale report DIR...`: compare runs."""

import argparse
from pathlib import Path

from gnnscale.console import console
from gnnscale.errors import UserError
from gnnscale.records import write_whole
from gnnscale.report import tables
from gnnscale.report.rows import Comparison, compare, find_runs


def _as_html(comparison: Comparison) -> str:
    from gnnscale.report.page import as_html  # the plotting library is slow to load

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
    comparison = compare(find_runs(options.directories))
    tables.show(comparison)
    for path in options.output:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, WRITERS[path.suffix.lower()](comparison).encode())
        console.print(f"wrote {path}")
