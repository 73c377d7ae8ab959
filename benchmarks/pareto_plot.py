"""Draws a sweep's Pareto plot as a PNG, from a file with what `tilery sweep --json` printed."""

import argparse
import json
import sys
from pathlib import Path

import images
from tilery._report.html.fronts import fronts


def draw(sweep: Path, image: Path, title: str = "") -> None:
    plots = fronts(json.loads(sweep.read_text(encoding="utf-8")))
    if not plots:
        sys.exit(f"{sweep} has no chip with figures to plot")
    usual_title, figure = plots[0]
    images.save({title or usual_title: figure}, image)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep", type=Path, metavar="SWEEP.json")
    parser.add_argument("image", type=Path, metavar="IMAGE.png")
    parser.add_argument("--title", default="")
    draw(**vars(parser.parse_args()))
