"""A comparison as one HTML page that needs no other file."""

import base64
import io
from html import escape
from itertools import groupby, islice

from matplotlib import rc_context
from matplotlib.figure import Figure

from gnnscale.runs.report import plots
from gnnscale.runs.report.rows import Comparison, Row
from gnnscale.runs.report.tables import caption, cells, titles

PLOTTED_DATASETS = 6
PLOTS = [
    (
        plots.accuracy_against_memory,
        "Accuracy against memory",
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
h2 {{ margin: 2rem 0 0 }} p {{ color: #555; margin: .3rem 0 }}
img {{ width: 100%; max-width: 60rem }}
.rows {{ max-height: 30rem; overflow: auto }}
table {{ border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }}
th {{ position: sticky; top: 0; background: #eee }}
th, td {{ padding: .25rem .6rem; border-bottom: 1px solid #ddd;
          text-align: right; white-space: nowrap }}
:is(th, td):nth-child(-n+{keys}) {{ text-align: left; white-space: normal }}
:is(th, td):last-child {{ text-align: left }}
.frontier {{ background: #e6f1fa }} .unfinished {{ color: #a22 }}
</style>
<h1>gnnscale report</h1>
<p>{caption} Shaded rows are on the frontier.</p>
<div class="rows"><table><thead>{head}</thead><tbody>
{body}
</tbody></table></div>
{figures}
</html>
"""


def as_html(comparison: Comparison) -> str:
    finished = (row for row in comparison.rows if row.is_finished and row.score("val") is not None)
    by_dataset = {name: list(rows) for name, rows in groupby(finished, lambda row: row.dataset)}
    on_frontier = {id(row) for rows in by_dataset.values() for row in plots.frontier(rows)}
    with rc_context(plots.STYLE):
        figures = [
            f"<h2>{title}{escape(f': {name}' if name else '')}</h2><p>{note}</p>"
            + _image(plot(rows), title)
            for name, rows in islice(by_dataset.items(), PLOTTED_DATASETS)
            for plot, title, note in PLOTS
        ]
    if len(by_dataset) > PLOTTED_DATASETS:
        figures.append(
            f"<p>Only the first {PLOTTED_DATASETS} of {len(by_dataset)} datasets are plotted.</p>"
        )
    return PAGE.format(
        keys=len(comparison.keys),
        caption=escape(caption(comparison)),
        head="<tr>"
        + "".join(f"<th>{escape(title)}</th>" for title in comparison.keys + titles(comparison))
        + "</tr>",
        body="\n".join(_line(row, comparison, id(row) in on_frontier) for row in comparison.rows),
        figures="\n".join(figures),
    )


def _line(row: Row, comparison: Comparison, on_frontier: bool) -> str:
    kind = "frontier" if on_frontier else "" if row.is_finished else "unfinished"
    errors = " ".join(dict.fromkeys(run.result.error for run in row.runs if run.result.error))
    return (
        f'<tr class="{kind}" title="{escape(errors)}">'
        + "".join(f"<td>{escape(cell)}</td>" for cell in cells(row, comparison))
        + "</tr>"
    )


def _image(figure: Figure, title: str) -> str:
    """As an image, in which nothing can run whatever the names in it are."""
    drawing = io.BytesIO()
    figure.savefig(drawing, format="svg", metadata={"Date": None})
    code = base64.b64encode(drawing.getvalue()).decode()
    return f'<img alt="{title}" src="data:image/svg+xml;base64,{code}">'
