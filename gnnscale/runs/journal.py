"""What a training run writes as it goes: its log, its schema, epoch lines and checkpoints."""

import json
import logging
import time
from collections.abc import Callable
from logging.handlers import MemoryHandler
from typing import Any

import numpy as np

from gnnscale.core.dataset import Dataset
from gnnscale.core.schema import Schema
from gnnscale.errors import UserError
from gnnscale.runs import checkpoint
from gnnscale.runs.files import replacing, write_whole
from gnnscale.runs.folder import FORMAT, RunFolder, check_format
from gnnscale.runtime.console import console, log, say
from gnnscale.store.identity import example_keys, split_rows

SAVE_SECONDS = 0.5  # epochs shorter than this are saved several at a time


class Journal:
    """It writes nothing before `begin`, or with no folder, as on every rank but the first."""

    def __init__(self, folder: RunFolder | None, tensorboard: bool) -> None:
        self.folder = folder
        self.board_class = _board_class() if tensorboard else None
        self.saved_at = time.monotonic()
        self.best_epoch = 0
        self.unsaved: list[dict[str, Any]] = []
        self.board: Any = None
        # It keeps what is said until it has a target.
        self.early_log = MemoryHandler(capacity=1)
        if folder:
            log.addHandler(self.early_log)
            log.setLevel(logging.INFO)
            logging.raiseExceptions = False  # a full disk is reported once, by the checkpoint

    def saved_state(self) -> dict[str, Any] | None:
        if not self.folder or not self.folder.state.exists():
            return None
        state = checkpoint.load(self.folder.state)
        with checkpoint.fitting(self.folder.state, self.folder.config):
            check_format(self.folder.state, state["format"])
        return state

    def saved_schema(self) -> Schema | None:
        return self.folder.read_schema() if self.folder else None

    def begin(self, config: dict[str, Any], state: dict[str, Any] | None) -> None:
        """Undo whatever was written after the state."""
        if not self.folder:
            return
        self.folder.result.unlink(missing_ok=True)  # it would outlive the weights that it describes
        self.folder.diagnostics.unlink(missing_ok=True)
        handler = logging.FileHandler(self.folder.log, encoding="utf-8")
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        self.early_log.setTarget(handler)
        self.early_log.flush()
        self.note_config(config)
        self.folder.keep_metrics(state["progress"]["epoch"] if state else 0)
        if state and state["best"]:
            self._save_best(state)
        if self.board_class:
            self.board = self.board_class(self.folder.path / "tensorboard")

    def note_config(self, config: dict[str, Any]) -> None:
        if self.folder:
            self.folder.write_config(config)

    def note_schema(
        self, schema: Schema, is_resumed: bool, dense_checksum: Callable[[], int]
    ) -> None:
        """Save a new run's, and hold a resumed run to its own."""
        if not self.folder:
            return
        if not is_resumed:
            self.folder.write_schema(schema)
            return
        saved = self.folder.read_schema()
        if saved is None:
            raise UserError(
                f"{self.folder.schema} is missing, so the run's data cannot be checked. Restore "
                "it, or start a new run."
            )
        if saved.checksum != schema.checksum and saved.checksum != dense_checksum():
            raise UserError(
                "The dataset has changed since this run began. Put its files back as they were, "
                "or start a new run."
            )

    def note_examples(self, stored: Dataset) -> None:
        """So that a later graph's can be told from those that were learned from."""
        if self.folder:
            split = split_rows(stored)
            keys = example_keys(stored, np.concatenate(split))
            parts = np.split(keys, np.cumsum([*map(len, split)])[:-1])
            with replacing(self.folder.example_keys) as draft, draft.open("wb") as file:
                np.savez(file, train=parts[0], val=parts[1], test=parts[2])

    def note_diagnostics(self, diagnostics: dict[str, Any]) -> None:
        if self.folder:
            write_whole(self.folder.diagnostics, json.dumps(diagnostics).encode())

    def note(self, line: dict[str, Any], metric: str) -> str:
        """Record an epoch, and return it in words."""
        self.unsaved.append(line)
        loss = "none" if line["loss"] is None else f"{line['loss']:.4f}"
        words = (
            f"epoch {line['epoch']}  loss {loss}  val {metric} {line['val']:.4f}  memory "
            f"{line['working_mib']:,.0f} MiB"
        )
        (log.info if console.is_terminal else say)(words)
        return words

    def note_decision(self, decision: dict[str, Any] | None) -> None:
        if self.folder and decision:
            self.folder.write_decision(decision)
        elif self.folder:
            self.folder.decision.unlink(missing_ok=True)

    def _save_best(self, state: dict[str, Any]) -> None:
        assert self.folder is not None
        self.note_decision(state.get("decision"))
        checkpoint.save(self.folder.best, state["best"])

    def is_due(self) -> bool:
        return time.monotonic() > self.saved_at + SAVE_SECONDS

    def save(self, state: dict[str, Any]) -> None:
        """A resume drops the lines that the state does not count, and rewrites the best weights."""
        if self.folder:
            self.folder.append_metrics(self.unsaved)
            checkpoint.save(self.folder.state, {**state, "format": FORMAT})
            if state["progress"]["best_epoch"] != self.best_epoch:
                self._save_best(state)
                self.best_epoch = state["progress"]["best_epoch"]
        if self.board:
            for line in self.unsaved:
                for name, value in line.items():
                    if name != "epoch" and value is not None:
                        self.board.add_scalar(name, value, line["epoch"])
            self.board.flush()
        self.unsaved = []
        self.saved_at = time.monotonic()


def _board_class() -> Any:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError as error:
        raise UserError(
            "train.tensorboard=true needs TensorBoard: pip install tensorboard."
        ) from error
    return SummaryWriter
