"""A comparison as one HTML page that needs no other file."""

import base64
import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from html import escape

from matplotlib import rc_context
from matplotlib.figure import Figure

from gnnscale.core.metrics import is_share, name_of
from gnnscale.errors import UserError
from gnnscale.runs.report import plots, quality
from gnnscale.runs.report.rows import Comparison, Row, Run
from gnnscale.runs.report.tables import caption, cells, titles
from gnnscale.runs.search import Record, SearchFolder

PLOTTED_DATASETS = 8
LISTED_CLASSES = 200
PLOTS = [
    (
        plots.accuracy_against_memory,
        "Score against memory",
        "No setting beats those on the frontier on both.",
    ),
    (
        plots.validation_against_time,
        "Validation against wall time",
        f"The first seed of the best {plots.CURVES} settings at most.",
    ),
    (
        plots.memory_by_phase,
        "Memory by phase",
        f"The best {plots.BARS} settings at most. A cached preparation costs nothing.",
    ),
]
PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>gnnscale report</title>
<style>
body {{ font: 15px/1.4 system-ui, sans-serif;
        max-width: 72rem; margin: 2rem auto; padding: 0 1rem; color: #222 }}
h2 {{ margin: 3rem 0 0; padding-top: 1rem; border-top: 2px solid #ddd; overflow-wrap: anywhere }}
h3 {{ margin: 2rem 0 0 }} p {{ color: #555; margin: .3rem 0 }}
img {{ max-width: 100% }} figure {{ margin: 1rem 0 0 }} figcaption {{ font-weight: 600 }}
.plots {{ display: flex; flex-wrap: wrap; gap: 0 3rem; align-items: start }}
.rows {{ max-height: 30rem; overflow: auto; margin-top: .5rem }}
table {{ border-collapse: collapse; font-variant-numeric: tabular-nums }}
th {{ position: sticky; top: 0; background: #eee }}
th, td {{ padding: .25rem .6rem; border-bottom: 1px solid #ddd;
          text-align: right; white-space: nowrap }}
.text {{ text-align: left; white-space: normal }}
.frontier {{ background: #e6f1fa }} .unfinished {{ color: #a22 }}
</style>
<h1>gnnscale report</h1>
{sections}
</html>
"""


def as_html(comparison: Comparison) -> str:
    sections = comparison.by_dataset()
    parts = []
    with rc_context(plots.STYLE):
        for number, (title, section) in enumerate(sections):
            parts += [f"<h2>{escape(title)}</h2>"] if title else []
            parts += _section(section, is_plotted=number < PLOTTED_DATASETS)
    if len(sections) > PLOTTED_DATASETS:
        parts.append(
            f"<p>Only the first {PLOTTED_DATASETS} of {len(sections)} datasets are plotted.</p>"
        )
    return PAGE.format(sections="\n".join(parts))


def _section(comparison: Comparison, is_plotted: bool) -> Iterator[str]:
    finished = [row for row in comparison.rows if row.is_finished and row.score("val") is not None]
    frontier = plots.frontier(finished) if len(finished) > 1 else []
    shading = " Shaded rows are on the frontier." if frontier else ""
    yield f"<p>{escape(caption(comparison))}{shading}</p>"
    lines = (_setting(row, comparison, row in frontier) for row in comparison.rows)
    yield _table(comparison.keys + titles(comparison), lines, len(comparison.keys))
    if not (finished and is_plotted):
        return
    yield from _quality(finished[0], is_alone=len(finished) == 1)
    for plot, title, note in PLOTS[len(finished) == 1 :]:
        yield f"<h3>{title}</h3><p>{note}</p>{_image(plot(finished), title)}"


def _quality(row: Row, is_alone: bool) -> Iterator[str]:
    run = row.counted[0]
    result = run.result
    which = "" if is_alone else f" of the best setting ({row.name})"
    yield "<h3>How good is it?</h3>"
    yield f"<p>On the test split, for {escape(f'the run {run.folder.path.name}{which}')}.</p>"
    if scores := result.test_scores:
        shown = [_score(name, score) for name, score in scores.items()]
        yield _table(list(map(name_of, scores)), [_line(shown, 0)], 0)
    yield '<div class="plots">'
    for title, figure in quality.figures(result, run.folder.read_diagnostics(), _search_of(run)):
        yield f"<figure><figcaption>{title}</figcaption>{_image(figure, title)}</figure>"
    if result.test_by_class:
        yield f"<figure><figcaption>By class</figcaption>{_by_class(run)}</figure>"
    yield "</div>"


def _by_class(run: Run) -> str:
    classes = list(run.result.test_by_class.items())
    if len(classes) > LISTED_CLASSES:
        classes = sorted(classes, key=lambda item: -(item[1]["examples"] or 0))[:LISTED_CLASSES]
    lines = []
    for name, own in classes:
        shares = [_score(key, own[key]) for key in ("precision", "recall", "f1")]
        lines.append(_line([name, *shares, f"{own['examples']:,}", f"{own['predicted']:,}"], 1))
    return _table(["class", "precision", "recall", "F1", "examples", "predicted"], lines, 1)


def _search_of(run: Run) -> Record | None:
    with suppress(UserError, OSError):
        return SearchFolder(run.folder.path).read()
    return None


def _score(metric: str, score: float | None) -> str:
    if score is None:
        return ""
    return f"{score:.1%}" if is_share(metric) else f"{score:.4g}"


def _setting(row: Row, comparison: Comparison, on_frontier: bool) -> str:
    kind = "frontier" if on_frontier else "" if row.is_finished else "unfinished"
    errors = " ".join(dict.fromkeys(run.result.error for run in row.runs if run.result.error))
    attributes = f' class="{kind}" title="{escape(errors)}"'
    return _line(cells(row, comparison), len(comparison.keys), attributes=attributes)


def _line(texts: list[str], words: int, tag: str = "td", attributes: str = "") -> str:
    """The first so many cells are `words`, and the rest numbers."""
    openings = (f'<{tag} class="text">' if n < words else f"<{tag}>" for n in range(len(texts)))
    line = (f"{start}{escape(text)}</{tag}>" for start, text in zip(openings, texts, strict=True))
    return f"<tr{attributes}>{''.join(line)}</tr>"


def _table(head: list[str], lines: Iterable[str], words: int) -> str:
    body = "\n".join(lines)
    return (
        f'<div class="rows"><table><thead>{_line(head, words, "th")}</thead><tbody>\n{body}\n'
        "</tbody></table></div>"
    )


def _image(figure: Figure, title: str) -> str:
    """As an image, in which nothing can run whatever the names in it are."""
    drawing = io.BytesIO()
    figure.savefig(drawing, format="svg", metadata={"Date": None})
    code = base64.b64encode(drawing.getvalue()).decode()
    return f'<img alt="{escape(title)}" src="data:image/svg+xml;base64,{code}">'
