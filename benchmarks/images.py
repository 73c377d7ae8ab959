"""A page's plots as a PNG."""

import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from plotly.io import to_html

import chromium
from tilery._report.html.plots import Json, plain

WIDTH, HEIGHT = 880, 540


def save(figures: Mapping[str, Json], image: Path) -> None:
    """One under another, with their titles."""
    html = '<meta charset="utf-8"><body style="margin: 0">'
    for title, figure in figures.items():
        figure["layout"] |= {
            "width": WIDTH,
            "height": HEIGHT,
            "title": {"text": plain(title), "x": 0.02, "y": 0.96},
            "margin": {"l": 64, "r": 24, "t": 120, "b": 60},
        }
        html += to_html(figure, config={"staticPlot": True}, full_html=False, validate=False)
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "plot.html")
        page.write_text(html, encoding="utf-8")
        _, messages = chromium.open_page(page, image, (WIDTH, HEIGHT * len(figures)), zoom=2)
    if messages:
        sys.exit(f"the plot may be wrong, since the browser said: {messages}")
