"""The report's plots, each of the rows on one dataset, best first."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from gnnscale.core.metrics import is_share, merit, title_of
from gnnscale.runs.report.rows import Row

NAMED = 14  # with more rows than this, only the frontier is named
CURVES = 10
BARS = 15
PHASES = ("prepare", "train", "evaluate")
STYLE: Any = {
    "text.parse_math": False,  # a name with $ in it stays text
    "svg.fonttype": "none",
    "svg.hashsalt": "gnnscale",
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def frontier(rows: Sequence[Row]) -> list[Row]:
    """The rows that no other beats on both validation and working memory, leanest first."""
    best: list[Row] = []
    for row in sorted(rows, key=lambda row: (_memory(row), -_merit(row))):
        if not best or _merit(row) > _merit(best[-1]):
            best.append(row)
    return best


def accuracy_against_memory(rows: Sequence[Row]) -> Figure:
    axes = _axes(4.4)
    edge = frontier(rows)
    errors = (
        [row.scale * (row.deviation("val") or 0) for row in rows] if len(rows) <= NAMED else None
    )
    axes.errorbar(
        [*map(_memory, rows)],
        [*map(_val, rows)],
        errors,
        fmt="o",
        color="0.6",
        ecolor="0.85",
        markersize=4,
    )
    axes.plot(
        [*map(_memory, edge)],
        [*map(_val, edge)],
        "o-",
        drawstyle="steps-post",
        label="frontier",
        zorder=3,
        clip_on=False,
    )
    axes.set(xscale="log", xlabel="working memory (MiB)", ylabel=_score_title(rows[0]))
    spread = max(map(_memory, rows)) / min(map(_memory, rows))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if spread > 4 else range(1, 10)))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.margins(0.15, 0.1)
    if spread < 2:  # or a fraction of a MiB would look like a difference
        axes.set_xlim(min(map(_memory, rows)) / 1.5, max(map(_memory, rows)) * 1.5)
    axes.set_ylim(keep_in_range(rows[0].metric, *axes.get_ylim()))
    axes.legend(loc="lower right")
    _name_points(axes, [*edge, *(row for row in rows if row not in edge and len(rows) <= NAMED)])
    return _figure(axes)


def _name_points(axes: Axes, rows: Sequence[Row]) -> None:
    """Each name goes in the first place beside its point that is free, if any is."""
    _figure(axes).draw_without_rendering()
    taken: list[Any] = []
    for row in rows[: 2 * NAMED]:
        for x, y in ((5, 4), (5, -11), (-5, 4), (-5, -11), (5, 15), (-5, -22)):
            label = axes.annotate(
                _short(row),
                (_memory(row), _val(row)),
                (x, y),
                textcoords="offset points",
                ha="left" if x > 0 else "right",
                fontsize=8,
                in_layout=False,
            )
            extent = label.get_window_extent()
            if (
                not extent.count_overlaps(taken)
                and axes.bbox.x0 < extent.x0
                and extent.x1 < _figure(axes).bbox.x1
            ):
                taken.append(extent)
                break
            label.remove()


def validation_against_time(rows: Sequence[Row]) -> Figure:
    axes = _axes(4)
    lines = []
    ends = []
    for row in rows[:CURVES]:
        epochs = row.counted[0].folder.read_metrics()
        scores = [row.scale * line["val"] for line in epochs]
        lines += axes.plot(
            [line["elapsed"] for line in epochs],
            scores,
            marker="." if len(epochs) < 10 else "",
            linewidth=1.2,
        )
        ends += scores[len(scores) // 5 :]
    if ends:  # the first epochs would squash the rest
        margin = max(map(abs, ends)) / 100 + 0.2 * (max(ends) - min(ends)) or 1
        axes.set_ylim(keep_in_range(rows[0].metric, min(ends) - 2 * margin, max(ends) + margin))
    axes.set(xlabel="training and evaluation (s)", ylabel=_score_title(rows[0]))
    axes.legend(
        lines,
        [_short(row) for row in rows[:CURVES]],
        loc="upper left",
        bbox_to_anchor=(1, 1),
        fontsize=8,
    )
    return _figure(axes)


def memory_by_phase(rows: Sequence[Row]) -> Figure:
    rows = rows[:BARS]
    axes = _axes(1.1 + 0.4 * len(rows))
    for offset, phase in enumerate(PHASES, -1):
        sizes = [_memory_in(phase, row) for row in rows]
        axes.barh([place + 0.27 * offset for place in range(len(rows))], sizes, 0.27, label=phase)
    axes.set_yticks(range(len(rows)), [_short(row) for row in rows])
    axes.set(xlabel="working memory (MiB)", ylim=(len(rows) - 0.5, -0.5))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return _figure(axes)


def keep_in_range(metric: str | None, low: float, high: float) -> tuple[float, float]:
    """An axis shows no value that the metric cannot have."""
    if is_share(metric):
        return max(low, 0), min(high, 100)
    return (low, min(high, 1)) if metric == "r2" else (max(low, 0), high)


def _axes(height: float) -> Axes:
    return Figure(figsize=(9, height), layout="constrained").add_subplot()


def _figure(axes: Axes) -> Figure:
    assert isinstance(axes.figure, Figure)
    return axes.figure


def _val(row: Row) -> float:
    return row.scale * (row.score("val") or 0)


def _merit(row: Row) -> float:
    return merit(row.metric, _val(row))


def _score_title(row: Row) -> str:
    return f"validation {title_of(row.metric)}"


def _memory(row: Row) -> float:
    return max(row.most(lambda result: result.peak_memory_mib.working) or 0, 1)


def _memory_in(phase: str, row: Row) -> float:
    return row.most(lambda result: result.peak_memory_mib.phases.get(phase, {}).get("working")) or 0


def _short(row: Row) -> str:
    name = row.name
    return name if len(name) <= 48 else f"{name[:20]}…{name[-27:]}"
