"""What happens before and after a sweep's runs, whichever launcher starts them."""

import json
import sys
from pathlib import Path
from typing import Any

from hydra.experimental.callback import Callback

from gnnscale.console import console
from gnnscale.records import write_whole
from gnnscale.report.rows import compare, find_runs
from gnnscale.report.tables import show

COMMAND_FILE = "sweep.json"


class Sweep(Callback):
    """Hydra turns a callback's errors into warnings, so this one exits by itself."""

    def __init__(self, resuming: bool) -> None:
        self.resuming = resuming

    def on_multirun_start(self, config: Any, **_: Any) -> None:
        self.folder = Path(config.hydra.sweep.dir).absolute()
        if self.resuming:
            return
        if any(self.folder.glob("*/state.pt")):
            sys.exit(
                f"error: {self.folder} already holds runs. Choose another directory, or go on "
                "with gnnscale resume."
            )
        self.folder.mkdir(parents=True, exist_ok=True)
        command = {
            "arguments": [
                word for word in sys.argv[1:] if not word.startswith("+hydra.callbacks.sweep")
            ],
            "folder": str(Path.cwd()),
        }
        write_whole(self.folder / COMMAND_FILE, json.dumps(command, indent=2).encode())

    def on_multirun_end(self, config: Any, **_: Any) -> None:
        runs = find_runs([self.folder])
        console.print()
        show(compare(runs))
        console.print(f"saved in {self.folder}")
        if any(run.status != "finished" for run in runs):
            sys.exit(1)
