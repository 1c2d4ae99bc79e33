"""What the commands that apply a trained run share."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from gnnscale.errors import UserError
from gnnscale.runs.outputs import check_output
from gnnscale.runtime.environment import allow_own_classes, prepare_environment
from gnnscale.serving.request import Question, Request

if TYPE_CHECKING:
    from gnnscale.serving.trained import Trained


def parser_for(command: str, description: str, output: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"gnnscale {command}", description=description)
    parser.add_argument("run", type=Path, metavar="RUN", help="a run directory")
    parser.add_argument(
        "changes",
        nargs="*",
        metavar="KEY=VALUE",
        help="dataset.path=... for another graph; hardware=cuda",
    )
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help=output)
    parser.add_argument(
        "--pairs", type=Path, metavar="FILE", help="for links or edges: a table of source,target"
    )
    return parser


def add_examples(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--nodes",
        metavar="IDS",
        help="only these nodes or graphs: ids joined by commas, or a file with one a line",
    )
    parser.add_argument(
        "--time", help="with dataset.time: answer as of then (default: after the last row)"
    )


def check_ending(output: Path | None, *endings: str) -> None:
    if output and output.suffix.lower() not in endings:
        raise UserError(f"--output {output} must end in {' or '.join(endings)}.")


def loaded(
    options: argparse.Namespace, question: Question, check: Callable[[str], None] | None = None
) -> "Trained":
    """All that can be refused is, before the graph is read."""
    request = Request.of(options.run, options.changes)
    prepare_environment()
    allow_own_classes()
    from gnnscale.jobs.machine import open_device
    from gnnscale.serving.trained import Trained

    model = Trained(request, open_device(request.config.hardware))
    if check:
        check(model.subject)
    if options.output:
        inputs = [*model.parts.source.files(), *question.files]
        check_output(options.output, [request.folder], inputs)
    model.load()
    return model
