"""What the training loop leaves behind as it goes: epoch lines and checkpoints."""

import time
from typing import Any

from gnnscale.console import console, log, say
from gnnscale.engine import checkpoint
from gnnscale.errors import UserError
from gnnscale.records import FORMAT, RunFolder

SAVE_SECONDS = 0.5  # epochs shorter than this are saved several at a time


class Journal:
    """With no folder, as on every rank but the first, it writes nothing."""

    def __init__(self, folder: RunFolder | None, tensorboard: bool = False) -> None:
        self.folder, self.saved_at, self.best_epoch = folder, time.monotonic(), 0
        self.unsaved: list[dict[str, Any]] = []
        self.board = _board(folder) if folder and tensorboard else None

    def note(self, line: dict[str, Any]) -> str:
        """Record an epoch, and return it in words."""
        self.unsaved.append(line)
        loss = "none" if line["loss"] is None else f"{line['loss']:.4f}"
        words = (
            f"epoch {line['epoch']}  loss {loss}  val {line['val']:.4f}  memory "
            f"{line['working_mib']:,.0f} MiB"
        )
        (log.info if console.is_terminal else say)(words)
        return words

    def is_due(self) -> bool:
        return time.monotonic() > self.saved_at + SAVE_SECONDS

    def save(self, state: dict[str, Any]) -> None:
        """The state goes last: whatever it counts is then on disk, and a resume drops the rest."""
        if self.folder:
            self.folder.append_metrics(self.unsaved)
            if state["progress"]["best_epoch"] != self.best_epoch:
                checkpoint.save(self.folder.best, state["best"])
                self.best_epoch = state["progress"]["best_epoch"]
            checkpoint.save(self.folder.state, {"format": FORMAT, **state})
        if self.board:
            for line in self.unsaved:
                for name, value in line.items():
                    if name != "epoch" and value is not None:
                        self.board.add_scalar(name, value, line["epoch"])
            self.board.flush()
        self.unsaved, self.saved_at = [], time.monotonic()

    def rewind(self) -> dict[str, Any] | None:
        """The saved state, if there is one, with everything written after it undone."""
        if not self.folder:
            return None
        state = checkpoint.load(self.folder.state) if self.folder.state.exists() else None
        self.folder.keep_metrics(state["progress"]["epoch"] if state else 0)
        if state and state["best"]:
            checkpoint.save(self.folder.best, state["best"])
        return state


def _board(folder: RunFolder) -> Any:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError as error:
        raise UserError(
            "train.tensorboard=true needs TensorBoard: pip install tensorboard."
        ) from error
    return SummaryWriter(folder.path / "tensorboard")
