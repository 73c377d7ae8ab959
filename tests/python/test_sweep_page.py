"""The page of a sweep, and its plot as an image."""

import json

import pytest
from PIL import Image, ImageColor

import images
import pareto_plot
import tilery
from page_support import HOSTILE, look, plotted, text_of
from sweep_support import write_study
from tilery._report.html.plots import BLUE
from tilery._report.html.sweep import sweep_page

NAME = json.dumps(HOSTILE)
# The tallest array does not fit the scratchpad, and over four cores are extrapolated.
STUDY = f"""
    name = {NAME}
    chip = "tiny"
    workloads = [{{ model = "mlp", name = {NAME}, batch = 64 }}]
    objectives = ["latency", "area"]
    constraints.area = "25 mm2"
    set."core.scratchpad.size" = "16 KiB"
    [space]
    "core.count" = [1, 2, 8, 16]
    "name, core.matrix.rows" = [[{NAME}, 8], ["taller", 16], ["too tall", 1024]]
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return tilery.sweep(write_study(tmp_path_factory.mktemp("page"), STUDY), jobs=1)


@pytest.fixture
def sweep(results):
    return results.to_dict(reports=False)


def ranked(sweep):
    return sorted((chip for chip in sweep["chips"] if chip["rank"]), key=lambda chip: chip["rank"])


def test_a_browser_draws_the_front_and_names_stay_text(sweep, tmp_path):
    script = """
      const front = one("#front");
      const curve = front.data.findIndex((trace) => trace.customdata?.includes("row-1"));
      const seen = {
        title: one("h1").textContent,
        markers: all(".scatterlayer .point", front).length,
        hollow: front.data.flatMap((t) => (t.marker?.symbol.endsWith("-open") ? t.customdata : [])),
        hover: await hovered(front, curve, front.data[curve].customdata.indexOf("row-1")),
        effect: await hovered(one("#effect-1"), 1, 0),
        rows: all("#chips tbody tr").map((row) => row.id),
        failed: all("#failed tbody tr").map((row) => texts("td", row).slice(2)),
      };
      front.emit("plotly_click", { points: [{ customdata: "row-1" }] });
      await pause();
      const download = decodeURIComponent(one("dialog[open] a[download]").href.split(",")[1]);
      return { ...seen, files: [one("dialog[open] pre").textContent, download] };
    """
    seen = look(tmp_path, sweep_page(sweep), script)
    assert seen["title"] == f"Sweep: {HOSTILE}"
    assert seen["markers"] == 8
    assert sorted(seen["hollow"]) == ["row-10", "row-11", "row-7", "row-8"]
    assert seen["hover"][1:3] == ["core.count = 1", f"name, core.matrix.rows = {HOSTILE}, 8"]
    assert seen["effect"][:2] == [f"{HOSTILE}, 8", "latency times 1"]
    best_first = [f"row-{chip['number']}" for chip in ranked(sweep)]
    assert (len(seen["rows"]), seen["rows"][: len(best_first)]) == (12, best_first)
    reasons = [point["reason"] for point in sweep["points"][2::3]]
    assert seen["failed"] == [[HOSTILE, "infeasible", reason] for reason in reasons]
    assert seen["files"] == [sweep["chips"][0]["chip_file"]] * 2


def test_the_line_joins_the_front_and_the_answer_is_explained(sweep):
    page, chips = sweep_page(sweep), ranked(sweep)
    front = [chip["figures"] for chip in reversed(chips) if chip["on_front"]]
    plot = plotted(page, "front")
    assert len(front) > 1
    unit = {"ms": 1e-3, "us": 1e-6}[plot["layout"]["yaxis"]["title"]["text"].split()[1]]
    assert plot["data"][0]["x"] == [figures["area"] for figures in front]
    assert plot["data"][0]["y"] == pytest.approx([figures["latency"] / unit for figures in front])
    best, second = (chip["figures"]["latency"] for chip in chips[:2])
    for words in (
        f"The answer: chip {chips[0]['number']} ",
        f"lowest latency of the {len(chips)} chips",
        "must be at most 25 mm²",
        f"with latency {second / best - 1:.1%} higher",
        "with a better latency had to be excluded",
    ):
        assert words in text_of(page)
    assert "Unfinished" not in text_of(page)


@pytest.mark.parametrize("kept", [(), ("infeasible",), ("infeasible", "excluded")])
def test_a_sweep_with_no_answer_yet_says_so(sweep, kept):
    chips = [chip for chip in sweep["chips"] if chip["status"] in kept]
    points = [sweep["points"][chip["number"] - 1] for chip in chips]
    so_far = {"chips": chips, "points": points, "finished": len(points), "effects": []}
    text = text_of(sweep_page(sweep | so_far))
    assert f"Unfinished: {len(points)} of 12 points" in text
    assert "No chip ran every workload" in text
    assert "The answer" not in text


@pytest.mark.parametrize(
    ("objectives", "plots"),
    [
        (["latency"], 1),
        (["latency", "price", "watts"], 3),
        (["latency", "area", "watts", "price"], 3),
    ],
)
def test_objectives_are_plotted_in_pairs(sweep, objectives, plots):
    page = sweep_page(sweep | {"objectives": objectives, "constraints": []})
    assert page.count('class="plot" id="front') == plots
    # A front of one figure, or of more than two, is no line.
    assert {trace["mode"] for trace in plotted(page, "front")["data"]} == {"markers"}


@pytest.mark.long
def test_the_plot_as_an_image(sweep, tmp_path):
    stored, image = tmp_path / "sweep.json", tmp_path / "front.png"
    stored.write_text(json.dumps(sweep))
    pareto_plot.draw(stored, image)
    with Image.open(image) as drawn:
        assert drawn.size == (2 * images.WIDTH, 2 * images.HEIGHT)
        counts = {colour: n for n, colour in drawn.convert("RGB").getcolors(1 << 24)}
    assert counts[ImageColor.getrgb(BLUE)] > 500
