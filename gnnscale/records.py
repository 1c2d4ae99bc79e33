"""The run directory, written and read."""

import json
import os
from pathlib import Path
from typing import Any

FORMAT = 1


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.metrics = path / "metrics.jsonl"
        self.result = path / "result.json"
        self.log = path / "run.log"
        self.best = path / "best.pt"
        self.state = path / "state.pt"

    def write(self, path: Path, content: bytes) -> None:
        """Replace a file in one step, so that a crash leaves the old one or the new."""
        draft = path.with_name(f".{path.name}.draft")
        try:
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)

    def append_metrics(self, lines: list[dict[str, Any]]) -> None:
        with self.metrics.open("a") as file:
            file.writelines(json.dumps(line) + "\n" for line in lines)

    def write_result(self, status: str, error: str | None = None, **measured: Any) -> None:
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
        self.write(self.result, json.dumps(result, indent=2).encode() + b"\n")

    def read_result(self) -> dict[str, Any] | None:
        return json.loads(self.result.read_text()) if self.result.exists() else None
