"""Where a run speaks: the terminal or a pipe, and its log."""

import logging
import os
import re
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from gnnscale.errors import NOTES_VARIABLE

Item = TypeVar("Item")

QUIET_SECONDS = 10  # a piped run says how far a long job has got this often

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Nobody is reading, as after `| head`. That is no reason to stop a run."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


log = logging.getLogger("gnnscale")
# No markup: names from configs and data stay text.
console = _Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
_collected: list[list[str]] = []
_bars = Progress(
    TextColumn("{task.description}", markup=False),
    BarColumn(bar_width=20),
    TextColumn("{task.fields[note]}", markup=False),
    TimeElapsedColumn(),
    console=console,
    transient=True,
    refresh_per_second=4,
)


def printable(text: str) -> str:
    """With control characters spelled out, so that a name in a file cannot steer the terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def say(line: str, style: str | None = None) -> None:
    line = printable(line)
    log.info(line)
    console.print(line, style=style)


def warn(line: str, style: str | None = "bold yellow", about: str = "") -> None:
    """Say what a caller in Python must hear too, who is also told what it is `about`."""
    say(line, style)
    note = printable(" ".join([*([f"{about}:"] if about else []), *line.split()]))
    if _collected:
        _collected[-1].append(note)
    elif path := os.environ.get(NOTES_VARIABLE):
        with Path(path).open("a") as file:
            print(note, file=file)


@contextmanager
def quietly() -> Iterator[list[str]]:
    """Print nothing, and collect the warnings."""
    was_quiet = console.quiet
    console.quiet = True
    _collected.append([])
    try:
        yield _collected[-1]
    finally:
        _collected.pop()
        console.quiet = was_quiet


def complain(error: object) -> None:
    print(printable(f"error: {error}"), file=sys.stderr)


class Bar:
    def __init__(self, description: str, total: float | None) -> None:
        self.description = description = printable(description)
        self.total = total
        self.spoke = time.monotonic()
        self.note = ""
        self.task = _bars.add_task(description, total=total, note="")

    def update(self, done: float, note: str | None = None) -> None:
        self.note = note = note or self.note
        _bars.update(self.task, completed=done, note=note)
        if not console.is_terminal and self.total and time.monotonic() > self.spoke + QUIET_SECONDS:
            self.spoke = time.monotonic()
            say(f"{self.description}: {done / self.total:.0%} {note}".strip())


@contextmanager
def bar(description: str, total: float | None = None) -> Iterator[Bar]:
    """A progress bar in a terminal, and an occasional plain line elsewhere."""
    shown = Bar(description, total)
    is_shown = console.is_terminal and not console.quiet
    if is_shown:
        _bars.start()
    try:
        yield shown
    finally:
        _bars.remove_task(shown.task)
        if is_shown and not _bars.tasks:
            _bars.stop()


def track(items: Sequence[Item], description: str) -> Iterator[Item]:
    with bar(description, len(items)) as shown:
        for done, item in enumerate(items):
            shown.update(done)
            yield item
