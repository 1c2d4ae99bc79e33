"""A search's directory: the winner's run, with the trials and their record beside it."""

import csv
import io
import json
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from gnnscale.core.metrics import merit
from gnnscale.runs.files import replacing, write_whole
from gnnscale.runs.folder import RunFolder, check_format, read_file
from gnnscale.runs.spreadsheet import inert

FORMAT = 1


@dataclass
class Trial:
    number: int
    settings: dict[str, Any]
    # It is pruned for a poor score, and cut for want of time.
    status: Literal["running", "finished", "pruned", "cut", "failed"] = "running"
    metric: str | None = None
    val: float | None = None
    curve: list[float] = field(default_factory=list)  # the best merit by each checkpoint
    seconds: float = 0.0
    pace: float | None = None  # its training's seconds, over those that were foreseen
    error: str | None = None

    @property
    def merit(self) -> float | None:
        return None if self.val is None else merit(self.metric, self.val)


@dataclass
class Record:
    arguments: list[str]
    started_in: str
    seconds: float = 0.0  # spent so far
    traits: dict[str, Any] | None = None  # of the graph, once a trial has read it
    trials: list[Trial] = field(default_factory=list)
    winner: int | None = None  # once its files are in place
    importances: dict[str, float] = field(default_factory=dict)

    @property
    def best(self) -> Trial | None:
        """A finished trial if there is one: another's score may be an estimate."""
        scored = (trial for trial in self.trials if trial.status in ("finished", "cut"))
        return max(
            (trial for trial in scored if trial.val is not None),
            key=lambda trial: (trial.status == "finished", trial.merit),
            default=None,
        )


class SearchFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.run = RunFolder(path)
        self.record = self.run.search
        self.table = path / "trials.csv"
        self.trials = path / "trials"

    def trial(self, number: int) -> RunFolder:
        return RunFolder(self.trials / str(number))

    def read(self) -> Record:
        return read_file(self.record, _record)

    def write(self, record: Record) -> None:
        content = {"format": FORMAT, **asdict(record)}
        write_whole(self.record, json.dumps(content, indent=1).encode())

    def write_table(self, record: Record) -> None:
        keys = list(dict.fromkeys(key for trial in record.trials for key in trial.settings))
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(["trial", "status", "val", "seconds", *map(inert, keys)])
        for trial in record.trials:
            values = (inert(str(trial.settings.get(key, ""))) for key in keys)
            writer.writerow(
                [trial.number, trial.status, trial.val, round(trial.seconds, 1), *values]
            )
        write_whole(self.table, text.getvalue().encode())

    def promote(self, number: int) -> None:
        """Make a trial the directory's own run, which then only lacks its test."""
        trial = self.trial(number)
        self.run.result.unlink(missing_ok=True)
        for file in trial.files:
            if file.exists() and file != trial.result:
                with replacing(self.path / file.name) as draft:
                    shutil.copyfile(file, draft)


def _record(path: Path) -> Record:
    content = json.loads(path.read_bytes())
    check_format(path, content.pop("format"), newest=FORMAT)
    return Record(**content | {"trials": [Trial(**trial) for trial in content["trials"]]})
