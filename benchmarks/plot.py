"""Sweep every sampler on PubMed, and save the report's first plot as docs/samplers.svg."""

import base64
import re
import tempfile
from pathlib import Path

from common import COMMAND, SAMPLERS, timed

SWEEP = f"dataset=pubmed model=gcn model.layers=3 sampler={','.join(SAMPLERS)} seed=range(5)"

with tempfile.TemporaryDirectory() as runs:
    page = Path(runs) / "report.html"
    timed(*COMMAND, "-m", *SWEEP.split(), f"hydra.sweep.dir={runs}")
    timed(*COMMAND, "report", runs, "-o", page)
    drawing = base64.b64decode(re.search(r'base64,([^"]+)', page.read_text())[1])
(Path(__file__).parents[1] / "docs" / "samplers.svg").write_bytes(drawing)
