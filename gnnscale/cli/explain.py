"""`gnnscale explain RUN`: what drove some predictions, or which columns matter over a split."""

from gnnscale.cli.applying import add_examples, check_ending, loaded, parser_for
from gnnscale.runtime.console import say
from gnnscale.serving.request import Question

SHOWN_ROWS = 40


def main(arguments: list[str]) -> None:
    parser = parser_for(
        "explain",
        "List the columns and neighbours that drove a prediction, strongest first.",
        ".csv or .parquet (default: print it)",
    )
    add_examples(parser)
    parser.add_argument(
        "--split", help="with no example named: train, val or test (the default), as a whole"
    )
    parser.add_argument("--top", type=int, metavar="K", help="of each kind (default: 10)")
    options = parser.parse_intermixed_args(arguments)
    check_ending(options.output, ".csv", ".parquet")
    question = Question(options.nodes, False, options.top, options.pairs, options.time)
    model = loaded(options, question)
    from gnnscale.runs.predictions import write_tables
    from gnnscale.serving.explanation import explanation

    table = explanation(model, question, options.split)
    if options.output:
        say(f"wrote {write_tables(options.output, iter([table])):,} rows to {options.output}")
        return
    last = None
    for row in table.slice(0, SHOWN_ROWS).to_pylist():
        if row["id"] != last:
            last = row["id"]
            say(": for ".join(filter(None, (last, row["prediction"]))), "bold")
        kind = "" if row["type"] == "node" else f" ({row['type']})"
        say(f"  {row['score']:+10.4f}  {row['kind']:8}  {row['name']}{kind}")
    if len(table) > SHOWN_ROWS:
        say(f"and {len(table) - SHOWN_ROWS:,} more rows, which --output FILE writes")
