"""Plots of how good one run is: on its test, beside its baselines, and among a search's trials."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter, ScalarFormatter

from gnnscale.core.metrics import is_share, merit, title_of
from gnnscale.runs.report.plots import keep_in_range
from gnnscale.runs.result import Result
from gnnscale.runs.search import Record

Titled = tuple[str, Figure]


def figures(result: Result, diagnostics: dict[str, Any], search: Record | None) -> Iterator[Titled]:
    if result.test is not None and any(score is not None for score in result.baselines.values()):
        yield "Beside the baselines", _baselines(result)
    for name, (title, plot) in _DIAGNOSTICS.items():
        if name in diagnostics:
            yield title, plot(**diagnostics[name])
    if search and search.best:
        yield "The search's trials", _trials(search)


def _axes(height: float = 3.4, width: float = 4.6) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.add_subplot()


def _baselines(result: Result) -> Figure:
    scale = 100 if is_share(result.metric) else 1
    named = {"this model": result.test, **result.baselines}
    scores = {name: scale * score for name, score in named.items() if score is not None}
    figure, axes = _axes(1 + 0.4 * len(scores))
    bars = axes.barh(list(scores), list(scores.values()), color=["C0", *["0.7"] * len(scores)])
    labels = [f"{score:.1f}" if scale > 1 else f"{score:.4g}" for score in scores.values()]
    for bar, label in zip(bars, labels, strict=True):
        place = bar.get_y() + bar.get_height() / 2
        axes.text(1.02, place, label, va="center", transform=axes.get_yaxis_transform())
    is_error = merit(result.metric, 1) < 0
    axes.set_xlabel(f"test {title_of(result.metric)}" + ", lower is better" * is_error)
    axes.set_xlim(keep_in_range(result.metric, *axes.get_xlim()))
    axes.invert_yaxis()
    return figure


def _confusion(classes: list[str], counts: list[list[int]]) -> Figure:
    """Shaded by each true class's shares, so that a rare one shows."""
    size = min(max(3.4, 1.4 + 0.36 * len(classes)), 8)
    figure, axes = _axes(size, size + 1.2)
    shares = [[count / max(sum(row), 1) for count in row] for row in counts]
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1)
    for true, row in enumerate(counts):
        for said, count in enumerate(row):
            colour = "white" if shares[true][said] > 0.6 else "black" if count else "0.75"
            text = f"{count:,}" if count < 10_000 or len(row) < 6 else f"{count / 1000:,.0f}k"
            axes.text(said + 0.5, true + 0.5, text, ha="center", va="center", color=colour, size=8)
    names = [name if len(name) <= 20 else f"{name[:19]}…" for name in classes]
    places = [number + 0.5 for number in range(len(names))]
    slant: Any = {"rotation": 45, "ha": "right"} if sum(map(len, names)) > 40 else {}
    axes.set_xticks(places, names, **slant)
    axes.set_yticks(places, names)
    axes.set(xlabel="predicted", ylabel="true")
    axes.invert_yaxis()
    return figure


def _precision_recall(recall: list[float], precision: list[float], chance: float) -> Figure:
    figure, axes = _axes()
    axes.step(recall, precision, clip_on=False, label="this model")
    axes.axhline(chance, color="0.6", linestyle="--", label="by chance")
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1))
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_formatter(PercentFormatter(1))
    axes.legend()
    return figure


def _errors(name: str, true: list[float], said: list[float]) -> Figure:
    figure, axes = _axes()
    errors = [ours - theirs for ours, theirs in zip(said, true, strict=True)]
    axes.scatter(true, errors, 8, alpha=0.5, linewidths=0)
    axes.axhline(0, color="0.4", linewidth=1)
    axes.set(xlabel=f"true {name}"[:60], ylabel="predicted less true")
    return figure


def _hits(k: list[int], share: list[float]) -> Figure:
    figure, axes = _axes()
    axes.plot(k, share, "o-", markersize=3, clip_on=False)
    axes.set(xscale="log", xlabel="K", ylabel="held-out links in the top K", ylim=(0, 1))
    axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _trials(search: Record) -> Figure:
    figure, axes = _axes()
    metric = search.best.metric if search.best else None
    scale = 100 if is_share(metric) else 1
    scored = [
        (each.number, scale * each.val, each) for each in search.trials if each.val is not None
    ]
    for label, style in {"finished": "o", "stopped early": "x"}.items():
        own = [point for point in scored if (point[2].status == "finished") == (style == "o")]
        axes.plot([n for n, _, _ in own], [val for _, val, _ in own], style, ms=4, label=label)
    finished = [(n, val) for n, val, trial in scored if trial.status == "finished"]
    best = accumulate(
        (val for _, val in finished), lambda *two: max(two, key=lambda v: merit(metric, v))
    )
    axes.step([n for n, _ in finished], list(best), where="post", color="0.5", label="best so far")
    axes.set(xlabel="trial", ylabel=f"validation {title_of(metric)}")
    axes.set_ylim(keep_in_range(metric, *axes.get_ylim()))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()
    return figure


_DIAGNOSTICS: dict[str, tuple[str, Any]] = {
    "confusion": ("Confusion matrix", _confusion),
    "precision_recall": ("Precision against recall", _precision_recall),
    "errors": ("Errors against truth", _errors),
    "hits": ("Hits against list length", _hits),
}
