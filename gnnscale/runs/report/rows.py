"""Find runs, and gather those that differ only in their seed or fold into rows."""

import json
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Literal

from gnnscale.core.metrics import is_share, merit, name_of
from gnnscale.errors import UserError
from gnnscale.runs.folder import RunFolder
from gnnscale.runs.result import Result, Seconds
from gnnscale.runs.search import SearchFolder

_GROUPS = ("dataset", "task", "model", "sampler", "hardware")
_OFF = ("null", "false", "0.0")  # as is a key that an earlier release did not have


@dataclass
class Run:
    folder: RunFolder
    settings: dict[str, str]  # every key but the seed and the fold
    result: Result
    seed: int | None = None
    fold: str = ""  # which of several numbered splits

    @property
    def setting(self) -> frozenset[tuple[str, str]]:
        return frozenset(item for item in self.settings.items() if item[1] not in _OFF)


Figure = Callable[[Result], float | None]


@dataclass(eq=False)
class Row:
    setting: dict[str, str]  # the keys that vary
    dataset: str  # rows are ranked only against those on the same data
    runs: list[Run]

    @property
    def name(self) -> str:
        words = (
            value if key in _GROUPS else f"{key.rpartition('.')[2]}={value}"
            for key, value in self.setting.items()
            if value
        )
        return " ".join(words)

    @property
    def counted(self) -> list[Run]:
        """The finished runs, or if there is none, what the others got to."""
        return [run for run in self.runs if run.result.status == "finished"] or self.runs

    def scores(self, split: Literal["val", "test"]) -> list[float]:
        by_seed = {(run.seed, run.fold): getattr(run.result, split) for run in self.counted}
        return [score for score in by_seed.values() if score is not None]  # a seed counts once

    def score(self, split: Literal["val", "test"]) -> float | None:
        return statistics.fmean(self.scores(split)) if self.scores(split) else None

    def deviation(self, split: Literal["val", "test"]) -> float | None:
        return statistics.stdev(self.scores(split)) if len(self.scores(split)) > 1 else None

    def mean(self, figure: Figure) -> float | None:
        return statistics.fmean(self._figures(figure)) if self._figures(figure) else None

    def most(self, figure: Figure) -> float | None:
        return max(self._figures(figure), default=None)

    def _figures(self, figure: Figure) -> list[float]:
        return [value for run in self.counted if (value := figure(run.result)) is not None]

    @property
    def metric(self) -> str | None:
        return _metric_of(self.runs)

    @property
    def scale(self) -> int:
        """A share is shown in percent."""
        return 100 if is_share(self.metric) else 1

    @property
    def is_finished(self) -> bool:
        return self.counted[0].result.status == "finished"

    @property
    def outcome(self) -> str:
        counts = Counter(run.result.status for run in self.runs)
        return ", ".join(
            f"{count} {status.replace('_', ' ')}"
            for status, count in sorted(counts.items(), key=lambda item: item[0] != "finished")
        )


@dataclass
class Comparison:
    keys: list[str]
    rows: list[Row]

    @property
    def is_in_percent(self) -> bool:
        return all(is_share(row.metric) for row in self.rows)

    @property
    def metric(self) -> str:
        metrics = {run.result.metric for row in self.rows for run in row.runs}
        return " or ".join(map(name_of, sorted(filter(None, metrics)))) or "score"

    def by_dataset(self) -> list[tuple[str, "Comparison"]]:
        """Each with a title, and with only the keys that vary within it."""
        groups = [list(rows) for _, rows in groupby(self.rows, lambda row: row.dataset)]
        if len(groups) == 1:
            return [("", self)]
        sections = [compare([run for row in rows for run in row.runs]) for rows in groups]
        titles = [_title(rows[0], _short_path) for rows in groups]
        if len(set(titles)) < len(titles):
            titles = [_title(rows[0], str) for rows in groups]
        return list(zip(titles, sections, strict=True))


def _title(row: Row, shown: Callable[[str], str]) -> str:
    keys = {
        key.removeprefix("dataset").lstrip("."): shown(value)
        for key, value in row.setting.items()
        if key.startswith("dataset") and key != "dataset.metric" and value not in ("", "[]", *_OFF)
    }
    name = keys.pop("", "")
    words = [*filter(None, [keys.pop("path", name)]), *map("=".join, keys.items())]
    return " ".join(words) or name_of(row.metric)


def _short_path(value: str) -> str:
    return "/".join(Path(value).parts[-2:]) if value.startswith("/") else value


def find_runs(directories: Iterable[Path]) -> list[Run]:
    folders: dict[Path, None] = {}
    for directory in directories:
        runs = [
            path.parent.resolve()
            for path in sorted(directory.rglob("config.yaml"))
            if _is_run(RunFolder(path.parent)) and not _is_trial(path.parent, directory)
        ]
        if not runs:
            raise UserError(
                f"There are no runs in {directory}. Give a run's directory, a sweep's, or a "
                "folder above them."
            )
        folders |= dict.fromkeys(runs)
    return [_read(RunFolder(path)) for path in folders]


def _is_run(folder: RunFolder) -> bool:
    return folder.result.exists() or folder.log.exists()


def _is_trial(run: Path, directory: Path) -> bool:
    """A search stands for its winner, unless its trials are what was named."""
    search = SearchFolder(run.parent.parent)
    return search.path.is_relative_to(directory) and search.record.exists() and search.run.is_run


def _read(folder: RunFolder) -> Run:
    try:
        tree = folder.read_config()
        result = folder.read_result() or Result()
    except UserError:
        return Run(folder, {"run": folder.path.name}, Result("unreadable"))
    if result.val is None and (epochs := folder.read_metrics()):
        metric = result.metric or tree["task"].get("metric")
        result.val = max((line["val"] for line in epochs), key=lambda val: merit(metric, val))
        result.epochs = len(epochs)
        result.seconds = Seconds(train=sum(line["seconds"] for line in epochs))
    settings = {}
    for group, node in tree.items():
        for key, value in node.items() if isinstance(node, dict) else ():
            if key != "candidates":
                text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
                settings[group if key == "name" else f"{group}.{key}"] = text
    if settings.get("train.validation", "auto") == "auto":  # what it came to, as earlier runs did
        settings["train.validation"] = (result.train or {}).get("validation", "exact")
    if settings.get("model.edge_features") == "auto":
        settings["model.edge_features"] = json.dumps((result.model or {}).get("edge_features"))
    # What is scored has a column of its own, and the rest changes no weight.
    for key in ("metric", "positive", "baselines"):
        settings.pop(f"task.{key}", None)
    if settings.get("task.threshold") == "auto":
        del settings["task.threshold"]
    if result.auto:
        settings["sampler"] = f"auto ({settings['sampler']})"
    fold = "0"
    if settings.get("dataset.split", "").isdecimal():
        fold = settings["dataset.split"]
        settings["dataset.split"] = "null"
    return Run(folder, settings, result, tree.get("seed"), fold)


def compare(runs: list[Run]) -> Comparison:
    """Ranked by validation, never by test."""
    for group in _alike(runs):
        known = {
            (run.fold, run.result.graph.checksum) for run in group if run.result.graph.checksum
        }
        if len(known) > len(dict(known)):
            # The files changed between them, so they are not seeds of one setting.
            for run in group:
                run.settings["dataset.checksum"] = run.result.graph.checksum or ""
        if len({run.result.metric for run in group} - {None}) > 1:
            for run in group:
                run.settings["dataset.metric"] = run.result.metric or ""
    groups = _alike(runs)
    varied = _varied([group[0].settings for group in groups]) or {"model", "sampler"}
    if len({run.result.metric for run in runs} - {None}) > 1:
        varied.add("dataset.metric")
        for group in groups:
            group[0].settings["dataset.metric"] = _metric_of(group) or ""
    keys = sorted(varied, key=_column_order)
    rows = []
    for group in groups:
        setting = {key: group[0].settings.get(key, "") for key in keys}
        of_dataset = (value for key, value in setting.items() if key.startswith("dataset"))
        rows.append(Row(setting, " ".join(filter(None, of_dataset)), group))
    rows.sort(key=_rank)
    return Comparison(keys, rows)


def _metric_of(runs: list[Run]) -> str | None:
    return next((run.result.metric for run in runs if run.result.metric), None)


def _alike(runs: list[Run]) -> list[list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[run.setting].append(run)
    return list(groups.values())


def _varied(settings: list[dict[str, str]]) -> set[str]:
    """A key must vary under one choice of its group: that gcn has no `heads` says nothing."""
    by_choice = defaultdict(list)
    for setting in settings:
        for group in {key.rpartition(".")[0] for key in setting}:
            by_choice[group, setting.get(group, "")].append(setting)
    varied = set()
    for (group, _), alike in by_choice.items():
        for key in {key for setting in alike for key in setting if key.rpartition(".")[0] == group}:
            if key == "run" or len({_unless_off(setting.get(key)) for setting in alike}) > 1:
                varied.add(key)
    return varied


def _unless_off(value: str | None) -> str | None:
    return None if value in _OFF else value


def _column_order(key: str) -> tuple[int, str]:
    group = key.partition(".")[0]
    return (*_GROUPS, group).index(group), key


def _rank(row: Row) -> tuple[str, bool, float]:
    val = row.score("val")
    return row.dataset, not row.is_finished, math.inf if val is None else -merit(row.metric, val)
