"""Find runs, and gather those that differ only in their seed into rows."""

import json
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gnnscale.errors import UserError
from gnnscale.records import RunFolder

_GROUPS = ("dataset", "model", "sampler", "hardware")


@dataclass
class Run:
    folder: RunFolder
    settings: dict[str, str]  # every key but the seed
    result: dict[str, Any]
    seed: int | None = None

    @property
    def status(self) -> str:
        return str(self.result["status"])

    @property
    def checksum(self) -> str:
        return str(self.result.get("graph", {}).get("checksum", ""))

    def figure(self, key: str) -> float | None:
        """A number of the result, by its dotted name."""
        value: Any = self.result
        for name in key.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        return value if isinstance(value, int | float) else None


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
        return [run for run in self.runs if run.status == "finished"] or self.runs

    def figures(self, key: str) -> list[float]:
        runs = self.counted
        if key in ("val", "test"):  # a repeated seed is no new sample
            runs = list({run.seed: run for run in runs}.values())
        return [value for run in runs if (value := run.figure(key)) is not None]

    def mean(self, key: str) -> float | None:
        return statistics.fmean(self.figures(key)) if self.figures(key) else None

    def deviation(self, key: str) -> float | None:
        return statistics.stdev(self.figures(key)) if len(self.figures(key)) > 1 else None

    def most(self, key: str) -> float | None:
        return max(self.figures(key), default=None)

    @property
    def is_finished(self) -> bool:
        return self.counted[0].status == "finished"

    @property
    def outcome(self) -> str:
        counts = Counter(run.status for run in self.runs)
        return ", ".join(
            f"{count} {status.replace('_', ' ')}"
            for status, count in sorted(counts.items(), key=lambda item: item[0] != "finished")
        )


@dataclass
class Comparison:
    keys: list[str]
    rows: list[Row]

    @property
    def metric(self) -> str:
        return (
            " or ".join(
                sorted(
                    {
                        str(run.result["metric"])
                        for row in self.rows
                        for run in row.runs
                        if run.result.get("metric")
                    }
                )
            )
            or "score"
        )


def find_runs(directories: Iterable[Path]) -> list[Run]:
    folders: dict[Path, None] = {}
    for directory in directories:
        found = [
            path.parent.resolve()
            for path in sorted(directory.rglob("config.yaml"))
            if _is_run(RunFolder(path.parent))
        ]
        if not found:
            raise UserError(
                f"There are no runs in {directory}. Give a run's directory, a sweep's, or a "
                "folder above them."
            )
        folders |= dict.fromkeys(found)
    return [_read(RunFolder(path)) for path in folders]


def _is_run(folder: RunFolder) -> bool:
    return folder.result.exists() or folder.log.exists()


def _read(folder: RunFolder) -> Run:
    try:
        tree, result = folder.read_config(), folder.read_result()
    except UserError:
        return Run(folder, {"run": folder.path.name}, {"status": "unreadable"})
    result = result or {"status": "unfinished"}
    if result.get("val") is None and (epochs := folder.read_metrics()):
        result |= {"val": max(line["val"] for line in epochs), "epochs": len(epochs)}
        result["seconds"] = {"train": sum(line["seconds"] for line in epochs)}
    if result.get("epochs") and result["seconds"].get("train"):
        result["seconds"]["epoch"] = result["seconds"]["train"] / result["epochs"]
    settings = {}
    for group, node in tree.items():
        for key, value in node.items() if isinstance(node, dict) else ():
            if key not in ("_target_", "candidates") or node["name"] in ("pyg", "files"):
                settings[group if key == "name" else f"{group}.{key}"] = (
                    value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
                )
    if "auto" in result:
        settings["sampler"] = f"auto ({settings['sampler']})"
    return Run(folder, settings, result, tree.get("seed"))


def compare(runs: list[Run]) -> Comparison:
    """Ranked by validation, never by test."""
    alike: dict[tuple[tuple[str, str], ...], list[Run]] = defaultdict(list)
    for run in runs:
        alike[tuple(sorted(run.settings.items()))].append(run)
    for same in [
        same for same, group in alike.items() if len({run.checksum for run in group} - {""}) > 1
    ]:
        # The files changed between them, so they are not seeds of one setting.
        for run in alike.pop(same):
            run.settings["dataset.checksum"] = run.checksum
            alike[tuple(sorted(run.settings.items()))].append(run)
    # A key must vary under one choice of its group: that gcn has no `heads` says nothing.
    values: dict[tuple[str, str], set[str]] = defaultdict(set)
    for settings in map(dict, alike):
        for key, value in settings.items():
            values[key, settings.get(key.rpartition(".")[0], "")].add(value)
    varied = {key for (key, _), found in values.items() if len(found) > 1 or key == "run"} or {
        "model",
        "sampler",
    }
    if len({run.result.get("metric") for run in runs} - {None}) > 1:
        varied.add("dataset.metric")
        for group in alike.values():
            group[0].settings["dataset.metric"] = group[0].result.get("metric") or ""
    keys = sorted(
        varied,
        key=lambda key: ((*_GROUPS, key.partition(".")[0]).index(key.partition(".")[0]), key),
    )
    rows = []
    for group in alike.values():
        setting = {key: group[0].settings.get(key, "") for key in keys}
        rows.append(
            Row(
                setting,
                " ".join(
                    value for key, value in setting.items() if key.startswith("dataset") and value
                ),
                group,
            )
        )
    rows.sort(
        key=lambda row: (
            row.dataset,
            not row.is_finished,
            row.mean("val") is None,
            -(row.mean("val") or 0),
        )
    )
    return Comparison(keys, rows)
