"""`gnnscale evaluate RUN`: a run's scores on labels that it has not learned from."""

import json

from gnnscale.cli.applying import check_ending, loaded, parser_for
from gnnscale.runs.files import write_whole
from gnnscale.runtime.console import say, warn
from gnnscale.serving.request import Question

SHOWN_CLASSES = 12


def main(arguments: list[str]) -> None:
    parser = parser_for(
        "evaluate", "Score a run on newly labelled data, or on new links.", "a .json for the scores"
    )
    parser.add_argument(
        "--all", action="store_true", help="also score the examples that the run was trained on"
    )
    options = parser.parse_intermixed_args(arguments)
    check_ending(options.output, ".json")
    question = Question(pairs=options.pairs)
    model = loaded(options, question)
    from gnnscale.serving.scoring import scores

    found = scores(model, question, options.all)
    metric = found["metric"]
    say(f"on {found['examples']:,} examples: {_listed(found['test_scores'])}", "bold green")
    if found["test"] is None:
        warn(f"Their {metric} is undefined, since their labels are all alike.")
    for name, own in list(found["test_by_class"].items())[:SHOWN_CLASSES]:
        shares = {key: own[key] for key in ("precision", "recall", "f1")}
        say(f"  {name}: {own['examples']:,} examples; {_listed(shares)}".removesuffix("; "))
    if found["baselines"]:
        say(f"baselines, in {metric}: {_listed(found['baselines'])}")
    if (result := model.folder.read_result()) and result.test is not None:
        say(f"the run's own test {metric} was {result.test:.4f}")
    if options.output:
        options.output.parent.mkdir(parents=True, exist_ok=True)
        write_whole(options.output, json.dumps(found, indent=2).encode() + b"\n")
        say(f"wrote {options.output}")


def _listed(scores: dict[str, float | None]) -> str:
    return ", ".join(f"{name} {value:.4f}" for name, value in scores.items() if value is not None)
