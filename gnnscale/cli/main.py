"""The command. Nothing here imports torch, so help and mistyped keys are answered at once."""

import importlib
import os
import signal
import sys

from gnnscale.errors import UserError, explain

COMMANDS = ("evaluate", "explain", "inspect", "predict", "report", "resume", "tune")


def main() -> None:
    arguments = sys.argv[1:]
    name = arguments.pop(0) if arguments and arguments[0] in COMMANDS else "train"
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that errors reach us, and not Hydra's printer
    if sys.stdout is None:  # closed, so the next file to be opened would take its place
        sys.stdout = os.fdopen(os.open(os.devnull, os.O_WRONLY), "w")
        os.dup2(sys.stdout.fileno(), 1)
        os.set_inheritable(1, True)
    from gnnscale.runtime.console import complain

    try:
        importlib.import_module(f"gnnscale.cli.{name}").main(arguments)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)
    except BrokenPipeError:
        sys.exit(141)
    except (UserError, OSError) as error:
        complain(explain(error))
        sys.exit(1)
