"""`gnnscale predict RUN`: labels, embeddings, each source's best targets, or pairs' scores."""

from pathlib import Path

from gnnscale.cli.applying import add_examples, check_ending, loaded, parser_for
from gnnscale.errors import UserError
from gnnscale.runtime.console import say
from gnnscale.serving.request import Question


def main(arguments: list[str]) -> None:
    parser = parser_for(
        "predict",
        "Apply a run's best weights to its own graph or a newer one.",
        ".csv or .parquet (default: predictions.csv, if there is none yet)",
    )
    add_examples(parser)
    parser.add_argument(
        "--embeddings", action="store_true", help="write the last hidden layer instead"
    )
    parser.add_argument(
        "--top", type=int, metavar="K", help="for links: each source's best targets (default: 10)"
    )
    options = parser.parse_intermixed_args(arguments)
    if options.output is None:
        options.output = Path("predictions.csv")
        if options.output.exists():
            raise UserError("predictions.csv exists. Name that file or another with --output.")
    check_ending(options.output, ".csv", ".parquet")
    question = Question(options.nodes, options.embeddings, options.top, options.pairs, options.time)
    model = loaded(options, question, question.check_for_prediction)
    from gnnscale.runs.predictions import write_tables
    from gnnscale.serving.prediction import predictions

    count = write_tables(options.output, predictions(model, question))
    say(f"wrote {count:,} rows to {options.output}")
