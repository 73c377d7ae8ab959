"""Draws price against speed as a PNG, from what examples/studies/serving_price.py saves."""

import argparse
import json
import sys
from pathlib import Path

import images
from tilery._report.html.plots import SERIES
from tilery._report.html.serving import price_plot


def draw(saved: list[Path], image: Path) -> None:
    figures = {}
    for path in saved:
        found = json.loads(path.read_text(encoding="utf-8"))
        result = next(iter(found["results"].values()))
        title = (
            "{model} in {weight_dtype} on {num_chips} chips, "
            "{input_tokens:,.0f} tokens in and {output_tokens:,.0f} out: the cost of owning"
        ).format(**result["workload"])
        figure = price_plot(found["curves"], result["comparison"])
        figures[title] = figure or sys.exit(f"{path} has no prices to plot")
    # A GPU keeps its colour from one plot to the next.
    gpus = [x for figure in figures.values() for x in figure["data"] if x["mode"] == "markers"]
    names = sorted({x["name"] for x in gpus})
    for trace in gpus:
        trace["marker"]["color"] = SERIES[names.index(trace["name"]) % len(SERIES)]
    images.save(figures, image)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("saved", type=Path, nargs="+", metavar="MODEL.json")
    parser.add_argument("image", type=Path, metavar="IMAGE.png")
    draw(**vars(parser.parse_args()))
