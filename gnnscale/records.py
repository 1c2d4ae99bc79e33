"""The run directory, written and read."""

import fcntl
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml

from gnnscale.errors import UserError

FORMAT = 1


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft that takes the file's place in one step, so a crash leaves the old or the new."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        yield draft
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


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


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.dataset = path / "dataset.json"
        self.metrics = path / "metrics.jsonl"
        self.result = path / "result.json"
        self.log = path / "run.log"
        self.best = path / "best.pt"
        self.state = path / "state.pt"

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other commands from writing here. The claim ends with the process."""
        handle = os.open(self.path, os.O_RDONLY)
        try:
            try:
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UserError(
                    f"A run is under way in {self.path}. Wait for it, or choose another directory."
                ) from None
            except OSError:
                pass  # a network file system that cannot lock a directory
            yield
        finally:
            os.close(handle)

    def write_config(self, tree: dict[str, Any]) -> None:
        write_whole(
            self.config,
            yaml.safe_dump(_map_texts(tree, escape), sort_keys=False, allow_unicode=True).encode(),
        )

    def read_config(self) -> dict[str, Any]:
        if (self.path / "multirun.yaml").exists():
            raise UserError(
                f"{self.path} is a sweep. Name one of its runs, such as {self.path / '0'}."
            )
        if not self.config.is_file():
            raise UserError(
                f"{self.path} is not a run directory: it has no config.yaml. Give the path that a "
                "run printed."
            )
        tree = _read(
            self.config,
            lambda text: yaml.load(text, yaml.CSafeLoader),
            ["dataset", "model", "sampler", "hardware", "train"],
        )
        return _map_texts(tree, _unescape)

    def write_dataset(self, record: dict[str, Any]) -> None:
        write_whole(self.dataset, json.dumps({"format": FORMAT, **record}).encode())

    def read_dataset(self) -> dict[str, Any] | None:
        return _read(self.dataset, json.loads, ["about"]) if self.dataset.exists() else None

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
        write_whole(
            self.metrics,
            "".join(json.dumps(line) + "\n" for line in self.read_metrics()[:epochs]).encode(),
        )

    def write_result(
        self, status: str, error: str | None = None, **measured: Any
    ) -> dict[str, Any]:
        """Every result has the same keys, with null for what the run did not get to."""
        result = {
            "format": FORMAT,
            "status": status,
            "error": error,
            **dict.fromkeys(["metric", "val", "test", "best_epoch"]),
            "graph": dict.fromkeys(["nodes", "edges"]),
            "seconds": dict.fromkeys(["total", "prepare", "train", "evaluate", "step"]),
            "peak_memory_mib": dict.fromkeys(["host", "device", "working", "budgeted"]),
        }
        for name, value in measured.items():
            blank = result.get(name)
            result[name] = blank | value if isinstance(blank, dict) else value
        write_whole(self.result, json.dumps(result, indent=2).encode() + b"\n")
        return result

    def read_result(self) -> dict[str, Any] | None:
        return (
            _read(self.result, json.loads, ["seconds", "peak_memory_mib"])
            if self.result.exists()
            else None
        )


def _read(path: Path, parse: Any, sections: list[str]) -> dict[str, Any]:
    try:
        content = parse(path.read_bytes())
    except (ValueError, yaml.YAMLError):
        content = None
    if isinstance(content, dict) and content.get("format", FORMAT) != FORMAT:
        raise UserError(
            f"{path} has format {content['format']}, from a newer gnnscale. Upgrade to read it."
        )
    if not isinstance(content, dict) or not all(
        isinstance(content.get(name), dict) for name in sections
    ):
        raise UserError(f"{path} is damaged, or is not gnnscale's. Restore it, or train again.")
    return content
