"""The command. Nothing here imports torch, so help and config errors are instant."""

import importlib
import signal
import sys
from typing import NoReturn

from gnnscale.errors import UserError
from gnnscale.launch import start_early
from gnnscale.rules import COMMANDS


def main() -> None:
    arguments, name = sys.argv[1:], "train"
    if arguments and arguments[0] in COMMANDS:
        name = arguments.pop(0)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if name == "train" and not any(word.startswith("-") for word in arguments):
            start_early()
        importlib.import_module(f"gnnscale.commands.{name}").main(arguments)
    except KeyboardInterrupt:
        _exit("Interrupted.", 130)
    except BrokenPipeError:
        sys.exit(141)
    except UserError as error:
        _exit(f"error: {error}", 1)
    except OSError as error:
        _exit(f"error: {error}. Check the path, its permissions and the free disk space.", 1)


def _exit(message: str, code: int) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(code)
