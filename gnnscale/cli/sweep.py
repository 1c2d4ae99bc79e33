"""What happens before and after a sweep's runs, whichever launcher starts them."""

import json
import math
import sys
from pathlib import Path
from typing import Any

from hydra.core.utils import JobStatus
from hydra.experimental.callback import Callback

from gnnscale.errors import UserError
from gnnscale.jobs.launch import torchrun_rank
from gnnscale.runs.files import write_whole
from gnnscale.runs.folder import RunFolder
from gnnscale.runtime.console import complain, say

COMMAND_FILE = "sweep.json"


class Sweep(Callback):
    """Hydra turns a callback's errors into warnings, so this one exits by itself."""

    def __init__(self, resuming: bool) -> None:
        self.resuming = resuming
        self.has_failed = False

    def on_multirun_start(self, config: Any, **_: Any) -> None:
        self.folder = Path(config.hydra.sweep.dir).absolute()
        try:
            if torchrun_rank() is not None:
                raise UserError(
                    "A sweep cannot run under torchrun, whose ranks meet only once. Start each run "
                    "with a torchrun of its own, or use hardware.processes."
                )
            if self.resuming and not config.hydra.sweeper._target_.endswith(".BasicSweeper"):
                raise UserError(
                    "A search cannot be resumed, since its sweeper would draw other settings. "
                    "Resume a run's own directory, or start a new search."
                )
            if self.resuming:
                return
            self._check_is_free()
        except UserError as error:
            complain(error)
            sys.exit(1)
        self.folder.mkdir(parents=True, exist_ok=True)
        command = {
            "arguments": [
                word for word in sys.argv[1:] if not word.startswith("+hydra.callbacks.sweep")
            ],
            "folder": str(Path.cwd()),
        }
        write_whole(self.folder / COMMAND_FILE, json.dumps(command, indent=2).encode())

    def _check_is_free(self) -> None:
        runs = [RunFolder(path.parent) for path in self.folder.glob("*/**/config.yaml")]
        if any(run.is_run and run.has_learned for run in runs):
            raise UserError(
                f"{self.folder} already holds runs. Choose another directory, or go on with "
                "gnnscale resume."
            )
        command, settings = self.folder / COMMAND_FILE, self.folder / "multirun.yaml"
        if command.exists() != settings.exists():  # a sweep writes both
            name = command.name if command.exists() else settings.name
            raise UserError(
                f"{self.folder} holds a {name} that a sweep would replace. Choose another "
                "directory, or move the file."
            )

    def on_job_end(self, config: Any, job_return: Any, **_: Any) -> None:
        """A run that is refused its directory leaves no result to tell of it."""
        is_completed = job_return.status == JobStatus.COMPLETED
        self.has_failed |= is_completed and job_return.return_value == -math.inf

    def on_multirun_end(self, config: Any, **_: Any) -> None:
        from gnnscale.runs.report.rows import compare, find_runs
        from gnnscale.runs.report.tables import show

        try:
            runs = find_runs([self.folder])
        except UserError:  # each run has said why it did not start
            sys.exit(1)
        say("")
        show(compare(runs))
        say(f"saved in {self.folder}")
        started = [path for path in self.folder.glob("*/") if path.name.isdecimal()]
        is_unfinished = any(run.result.status != "finished" for run in runs)
        if self.has_failed or is_unfinished or len(runs) < len(started):
            sys.exit(1)
