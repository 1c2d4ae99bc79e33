"""A comparison as a terminal table, CSV or Markdown."""

import csv
import io
import re

from rich import box
from rich.table import Table
from rich.text import Text

from gnnscale.runs.report.rows import Comparison, Row
from gnnscale.runs.result import Result
from gnnscale.runs.spreadsheet import inert
from gnnscale.runtime.console import console, printable

TITLES = ["val %", "test %", "prepare s", "epoch s", "to best s", "working MiB", "peak MiB", "runs"]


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


def cells(row: Row) -> list[str]:
    val, val_deviation, test, test_deviation, *costs = figures(row).values()
    formats = ["{:,.2f}", "{:,.3f}", "{:,.2f}", "{:,.0f}", "{:,.0f}"]
    shown = [
        "" if cost is None else form.format(cost) for form, cost in zip(formats, costs, strict=True)
    ]
    return [
        *row.setting.values(),
        _percent(val, val_deviation),
        _percent(test, test_deviation),
        *shown,
        row.outcome,
    ]


def _percent(mean: float | None, deviation: float | None) -> str:
    if mean is None:
        return ""
    return f"{100 * mean:.1f}" + ("" if deviation is None else f" ± {100 * deviation:.1f}")


def caption(comparison: Comparison) -> str:
    return f"Mean {comparison.metric} ± deviation over seeds, ranked by validation."


def show(comparison: Comparison) -> None:
    table = Table(
        box=box.SIMPLE_HEAD if console.is_terminal else None,
        pad_edge=False,
        collapse_padding=console.is_terminal,
    )
    for key in comparison.keys:
        table.add_column(Text(printable(key)), overflow="fold")
    for title in TITLES:
        table.add_column(
            title.replace(" ", "\n", 1) if title != "to best s" and console.is_terminal else title,
            justify="left" if title == "runs" else "right",
            no_wrap=title != "runs",
        )
    for row in comparison.rows:
        table.add_row(
            *(Text(printable(cell)) for cell in cells(row)),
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

    rule = "|" + " --- |" * len(comparison.keys) + " ---: |" * (len(TITLES) - 1) + " --- |\n"
    return (
        line(comparison.keys + TITLES)
        + rule
        + "".join(line(cells(row)) for row in comparison.rows)
        + f"\n{_plain(caption(comparison))}\n"
    )


def _plain(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&~$]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))
