"""`gnnscale inspect OVERRIDES`: what was read, and the graph's statistics."""

import sys
from pathlib import Path

from gnnscale import overrides
from gnnscale.config import parse
from gnnscale.environment import prepare_environment

HELP = """\
usage: gnnscale inspect [dataset=NAME] [dataset.KEY=VALUE ...]

Prepare a graph, and print how it was read, its degrees, its class balance and its homophily.
"""


def main(arguments: list[str]) -> None:
    if "--help" in arguments or "-h" in arguments:
        print(HELP, end="")
        return
    dataset = parse(overrides.composed(arguments)).dataset
    prepare_environment()
    sys.path.append(str(Path.cwd()))
    from gnnscale.assemble import load_dataset
    from gnnscale.data.summary import describe, describe_structure

    data = load_dataset(dataset)
    describe(dataset["name"], data)
    describe_structure(data)
