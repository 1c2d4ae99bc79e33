"""The run directory, written and read."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypeVar

import yaml

from gnnscale.core.schema import Schema
from gnnscale.errors import UserError
from gnnscale.runs.files import write_whole
from gnnscale.runs.result import FORMAT as RESULT_FORMAT
from gnnscale.runs.result import Result
from gnnscale.runs.upgrade import upgraded_config, upgraded_schema
from gnnscale.runtime.folders import locked_folder

FORMAT = 2  # of dataset.json and state.pt
TABLES = "input_tables"  # those that came from memory

Content = TypeVar("Content")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.schema = path / "dataset.json"
        self.metrics = path / "metrics.jsonl"
        self.result = path / "result.json"
        self.log = path / "run.log"
        self.best = path / "best.pt"
        self.decision = path / "decision.json"
        self.state = path / "state.pt"
        self.example_keys = path / "trained_on.npz"
        self.diagnostics = path / "diagnostics.json"
        self.tables = path / TABLES
        self.place_in_sweep = path / "sweep_job.txt"
        self.traits = path / "traits.json"  # of the graph, where this is a search's trial
        self.search = path / "search.json"  # where this is, or is to be, a search's winner

    @property
    def files(self) -> list[Path]:
        return [
            self.config,
            self.schema,
            self.metrics,
            self.result,
            self.log,
            self.best,
            self.decision,
            self.state,
            self.example_keys,
            self.diagnostics,
            self.place_in_sweep,
        ]

    @property
    def is_run(self) -> bool:
        """Whether gnnscale wrote here. A config alone may be the user's."""
        with suppress(UserError):
            return bool(self.read_config()) and (self.log.exists() or bool(self.read_result()))
        return False

    @property
    def has_learned(self) -> bool:
        """Whether the run holds anything that starting it again would lose."""
        if self.best.exists() or self.state.exists():
            return True
        result = self.read_result()
        return result is not None and result.val is not None

    def check_is_free(self) -> None:
        """A new run may replace only a run that got nowhere."""
        present = [file.name for file in self.files if file.exists()]
        if present and not self.is_run:
            raise UserError(
                f"{self.path} holds a {present[0]} that a run would replace. Choose another "
                "directory, or move the file."
            )
        if self.has_learned or self.search.exists():
            raise UserError(
                f"{self.path} already holds a run or a search. Choose another directory, or go on "
                "with gnnscale resume."
            )

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other commands from writing here."""
        with ExitStack() as stack:
            try:
                stack.enter_context(locked_folder(self.path, wait=False))
            except BlockingIOError:
                raise UserError(
                    f"A run is under way in {self.path}. Wait for it, or choose another directory."
                ) from None
            yield

    def write_config(self, tree: dict[str, Any]) -> None:
        text = yaml.safe_dump(_map_texts(tree, escape), sort_keys=False, allow_unicode=True)
        write_whole(self.config, text.encode())

    def read_config(self) -> dict[str, Any]:
        if (self.path / "multirun.yaml").exists():
            raise UserError(
                f"{self.path} is a sweep. Name one of its runs, such as {self.path / '0'}."
            )
        if self.search.exists() and not self.config.exists():
            raise UserError(f"{self.path} is an unfinished search: gnnscale resume {self.path}")
        if not self.config.is_file():
            raise UserError(
                f"{self.path} is not a run directory: it has no config.yaml. Give the path that a "
                "run printed."
            )
        tree = read_file(self.config, _config)
        return tree | {"dataset": _map_texts(tree["dataset"], self._moved)}

    def _moved(self, text: str) -> str:
        """The run's own tables go with it, wherever it is taken."""
        _, mark, name = text.rpartition(f"/{TABLES}/")
        return (
            str((self.tables / name).absolute()) if mark and (self.tables / name).exists() else text
        )

    def write_schema(self, schema: Schema) -> None:
        write_whole(self.schema, json.dumps({"format": FORMAT, **asdict(schema)}).encode())

    def read_schema(self) -> Schema | None:
        if not self.schema.exists():
            return None
        schema = read_file(self.schema, _schema)
        return replace(schema, inputs=list(map(self._moved, schema.inputs)))

    def read_diagnostics(self) -> dict[str, Any]:
        with suppress(OSError, ValueError):
            return dict(json.loads(self.diagnostics.read_bytes()))
        return {}

    def write_decision(self, decision: dict[str, Any]) -> None:
        write_whole(self.decision, json.dumps(decision).encode())

    def append_metrics(self, lines: list[dict[str, Any]]) -> None:
        with self.metrics.open("a") as file:
            file.write("".join(json.dumps(line) + "\n" for line in lines))

    def read_metrics(self) -> list[dict[str, Any]]:
        """Up to any line that a kill or a full disk cut short."""
        lines = []
        with suppress(FileNotFoundError, ValueError):
            for line in self.metrics.read_bytes().splitlines():
                lines.append(json.loads(line))
        return lines

    def keep_metrics(self, epochs: int) -> None:
        lines = self.read_metrics()[:epochs]
        write_whole(self.metrics, "".join(json.dumps(line) + "\n" for line in lines).encode())

    def write_result(self, result: Result) -> None:
        write_whole(self.result, json.dumps(result.to_json(), indent=2).encode() + b"\n")

    def read_result(self) -> Result | None:
        return read_file(self.result, _result) if self.result.exists() else None


def read_file(path: Path, parse: Callable[[Path], Content]) -> Content:
    try:
        return parse(path)
    except (ValueError, TypeError, LookupError, AttributeError, yaml.YAMLError) as error:
        raise UserError(
            f"{path} is damaged, or is not gnnscale's. Restore it, or train again."
        ) from error


def _config(path: Path) -> dict[str, Any]:
    tree = yaml.load(path.read_bytes(), yaml.CSafeLoader)
    for group in ("dataset", "model", "sampler", "hardware", "train"):
        if not isinstance(tree[group], dict):
            raise TypeError(group)
    return upgraded_config(_map_texts(tree, _unescape))


def _schema(path: Path) -> Schema:
    content = json.loads(path.read_bytes())
    is_first_format = check_format(path, content.pop("format")) == 1
    return Schema.from_json(upgraded_schema(content) if is_first_format else content)


def _result(path: Path) -> Result:
    content = json.loads(path.read_bytes())
    check_format(path, content["format"], newest=RESULT_FORMAT)
    return Result.from_json(content)


def check_format(path: Path, number: int, newest: int = FORMAT) -> int:
    if number > newest:
        raise UserError(f"{path} has format {number}, from a newer gnnscale. Upgrade to read it.")
    return number


def escape(text: str) -> str:
    """Text that OmegaConf will not interpolate."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def _unescape(text: str) -> str:
    return re.sub(r"(\\*)\1\\\$\{", r"\1${", text)


def _map_texts(node: Any, change: Any) -> Any:
    if isinstance(node, dict):
        return {key: _map_texts(value, change) for key, value in node.items()}
    if isinstance(node, list):
        return [_map_texts(value, change) for value in node]
    return change(node) if isinstance(node, str) else node
