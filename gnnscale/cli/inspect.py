"""`gnnscale inspect OVERRIDES`: what was read, and the graph's statistics."""

from gnnscale.config import overrides
from gnnscale.config.settings import parse
from gnnscale.runtime.environment import allow_own_classes, prepare_environment

HELP = """\
usage: gnnscale inspect [dataset=NAME] [dataset.KEY=VALUE ...]

Prepare a graph, and print how it was read, its degrees, its class balance and its homophily.
"""


def main(arguments: list[str]) -> None:
    if "--help" in arguments or "-h" in arguments:
        print(HELP, end="")
        return
    config = parse(overrides.composed(arguments))
    prepare_environment()
    allow_own_classes()
    from gnnscale.config.build import build
    from gnnscale.jobs.summary import describe, describe_labels, describe_links, describe_structure

    parts = build(config)
    subject = parts.plan.task.kind.subject
    describe(config.dataset.name, parts.stored, subject)
    describe_structure(parts.stored)
    if subject != "links":
        describe_labels(parts.stored)
    if subject in ("links", "edges"):
        describe_links(parts.examples)
