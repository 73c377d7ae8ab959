"""Draws a sweep's Pareto plot as a PNG, from a file with what `tilery sweep --json` printed."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from plotly.io import to_html

import chromium
from tilery._report.html.fronts import fronts
from tilery._report.html.plots import plain

WIDTH, HEIGHT = 880, 540


def draw(sweep: Path, image: Path, title: str = "") -> None:
    plots = fronts(json.loads(sweep.read_text(encoding="utf-8")))
    if not plots:
        sys.exit(f"{sweep} has no chip with figures to plot")
    usual_title, figure = plots[0]
    figure["layout"] |= {
        "width": WIDTH,
        "height": HEIGHT,
        "title": {"text": plain(title or usual_title), "x": 0.02, "y": 0.96},
        "margin": {"l": 64, "r": 24, "t": 100, "b": 60},
    }
    plot = to_html(figure, config={"staticPlot": True}, full_html=False, validate=False)
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "plot.html")
        page.write_text(f'<meta charset="utf-8"><body style="margin: 0">{plot}', encoding="utf-8")
        _, messages = chromium.open_page(page, image, (WIDTH, HEIGHT), zoom=2)
    if messages:
        sys.exit(f"the plot may be wrong, since the browser said: {messages}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep", type=Path, metavar="SWEEP.json")
    parser.add_argument("image", type=Path, metavar="IMAGE.png")
    parser.add_argument("--title", default="")
    draw(**vars(parser.parse_args()))
