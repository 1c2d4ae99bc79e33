"""A comparison as a terminal table, CSV or Markdown."""

import csv
import io
import re

from rich import box
from rich.table import Table
from rich.text import Text

from gnnscale.core.metrics import is_share
from gnnscale.runs.report.rows import Comparison, Row
from gnnscale.runs.result import Result
from gnnscale.runs.spreadsheet import inert
from gnnscale.runtime.console import console, printable

FIGURES_WIDTH = 66  # of a terminal, that all but the keys take
COSTS = ["prepare s", "epoch s", "to best s", "working MiB", "peak MiB"]


def titles(comparison: Comparison) -> list[str]:
    unit = " %" if comparison.is_in_percent else ""
    return [f"val{unit}", f"test{unit}", *COSTS, "runs"]


def figures(row: Row) -> dict[str, float | None]:
    """Preparation is the slowest seed's, since the others found it cached.

    Memory is the highest.
    """
    return {
        "val": row.score("val"),
        "val_deviation": row.deviation("val"),
        "test": row.score("test"),
        "test_deviation": row.deviation("test"),
        "prepare_seconds": row.most(lambda result: result.seconds.prepare),
        "epoch_seconds": row.mean(_epoch_seconds),
        "seconds_to_best": row.mean(lambda result: result.seconds.to_best),
        "working_mib": row.most(lambda result: result.peak_memory_mib.working),
        "peak_mib": row.most(_peak_mib),
    }


def _epoch_seconds(result: Result) -> float | None:
    return result.seconds.train / result.epochs if result.seconds.train and result.epochs else None


def _peak_mib(result: Result) -> float | None:
    return result.peak_memory_mib.device or result.peak_memory_mib.host


def cells(row: Row, comparison: Comparison) -> list[str]:
    val, val_deviation, test, test_deviation, *costs = figures(row).values()
    formats = ["{:,.2f}", "{:,.3f}", "{:,.2f}", "{:,.0f}", "{:,.0f}"]
    shown = [
        "" if cost is None else form.format(cost) for form, cost in zip(formats, costs, strict=True)
    ]
    return [
        *row.setting.values(),
        _score(val, val_deviation, row, comparison),
        _score(test, test_deviation, row, comparison),
        *shown,
        row.outcome,
    ]


def _score(mean: float | None, deviation: float | None, row: Row, comparison: Comparison) -> str:
    numbers = [number for number in (mean, deviation) if number is not None]
    if not is_share(row.metric):
        return " ± ".join(f"{number:.4g}" for number in numbers)
    unit = "" if comparison.is_in_percent or not numbers else "%"
    return " ± ".join(f"{100 * number:.1f}" for number in numbers) + unit


def caption(comparison: Comparison) -> str:
    has_folds = any(len({run.fold for run in row.runs}) > 1 for row in comparison.rows)
    repeats = "folds and seeds" if has_folds else "seeds"
    return f"Mean {comparison.metric} ± deviation over {repeats}, ranked by validation."


def show(comparison: Comparison) -> None:
    """A table for each dataset."""
    for number, (title, section) in enumerate(comparison.by_dataset()):
        if title:
            console.print("\n" * bool(number) + printable(title), style="bold")
        _show_table(section)


def _show_table(comparison: Comparison) -> None:
    table = Table(
        box=box.SIMPLE_HEAD if console.is_terminal else None,
        pad_edge=False,
        collapse_padding=console.is_terminal,
    )
    keys = len(comparison.keys)
    is_merged = (
        console.is_terminal and sum(map(len, comparison.keys)) > console.width - FIGURES_WIDTH
    )
    for key in ["setting"] if is_merged else comparison.keys:
        table.add_column(Text(printable(key)), overflow="fold")
    for title in titles(comparison):
        table.add_column(
            title.replace(" ", "\n", 1) if title != "to best s" and console.is_terminal else title,
            justify="left" if title == "runs" else "right",
            no_wrap=title != "runs",
        )
    for row in comparison.rows:
        texts = cells(row, comparison)
        table.add_row(
            *(
                Text(printable(cell))
                for cell in ([row.name, *texts[keys:]] if is_merged else texts)
            ),
            style=None if row.is_finished else "red",
        )
    # A pipe has no edge to wrap at.
    width = console.width
    console.width = console.width if console.is_terminal else 10_000
    console.print(table, soft_wrap=False)
    console.width = width
    console.print(caption(comparison))


def as_csv(comparison: Comparison) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*map(inert, comparison.keys), *figures(comparison.rows[0]), "runs"])
    for row in comparison.rows:
        numbers = ("" if value is None else f"{value:.6g}" for value in figures(row).values())
        writer.writerow([*map(inert, row.setting.values()), *numbers, inert(row.outcome)])
    return text.getvalue()


def as_markdown(comparison: Comparison) -> str:
    def line(texts: list[str]) -> str:
        return "| " + " | ".join(map(_plain, texts)) + " |\n"

    rule = (
        "|"
        + " --- |" * len(comparison.keys)
        + " ---: |" * (len(titles(comparison)) - 1)
        + " --- |\n"
    )
    return (
        line(comparison.keys + titles(comparison))
        + rule
        + "".join(line(cells(row, comparison)) for row in comparison.rows)
        + f"\n{_plain(caption(comparison))}\n"
    )


def _plain(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&~$]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))
