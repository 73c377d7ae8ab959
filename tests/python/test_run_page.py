"""The page of a run."""

import re

import pytest
import torch
from torch import nn

import chromium
import tilery
from llm_support import llm_command, write_config  # noqa: F401
from page_support import HOSTILE, look, plotted, text_of
from support import compiled, on_host, profiled
from tilery._native import exact
from tilery._report.formatting import amount, printable
from tilery._report.html.run import run_page

X = torch.ones(8, 64)


@pytest.fixture(scope="module")
def report():
    model = nn.Sequential(nn.Linear(64, 256), nn.Linear(256, 32), nn.Softmax(0)).eval()
    return tilery.estimate(model, X)


def test_a_browser_draws_every_kernel_and_names_stay_text(report, tmp_path):
    run = report.to_dict()
    run["workload"]["model"] = run["chip"]["name"] = HOSTILE
    run["notes"] = [HOSTILE]
    kernels = run["kernels"]
    kernels[0] |= {"name": HOSTILE, "source": HOSTILE, "mapping": HOSTILE}
    kernels[1]["source"] = HOSTILE + "2"
    script = """
      const roofline = one("#kernel-roofline"), table = one("#kernel-table");
      const curve = roofline.data.findIndex((trace) => trace.customdata?.includes("kernel-0"));
      const point = roofline.data[curve].customdata.indexOf("kernel-0");
      const shown = () => all("tbody tr:not([hidden])", table).map((row) => row.id);
      const seen = {
        title: one("h1").textContent,
        markers: all(".scatterlayer .point", roofline).length,
        hover: await hovered(roofline, curve, point),
        boxes: texts("#kernel-modules .slicetext").join(),
        units: texts("#kernel-units td:first-child"),
        costs: texts("#cost h3").length,
        ranked: shown(),
      };
      table.querySelector("th").click();
      seen.sorted = shown();
      roofline.emit("plotly_click", { points: [{ customdata: "kernel-0" }] });
      seen.chosen = texts("tr.chosen td").slice(1, 3);
      one("#kernel-1 button").click();
      await pause();
      seen.found = roofline.data.flatMap((t) => t.selectedpoints.map((i) => t.customdata[i]));
      one("input").value = "<!--2";
      one("input").dispatchEvent(new Event("input"));
      return { ...seen, filtered: shown() };
    """
    seen = look(tmp_path, run_page(run), script)
    rows = [f"kernel-{number}" for number in range(len(kernels))]
    assert seen["title"] == f"{HOSTILE} on {HOSTILE}"
    assert seen["markers"] == len(kernels) >= 3
    assert seen["hover"][:2] == seen["chosen"] == [HOSTILE, HOSTILE]
    assert HOSTILE in seen["boxes"]
    assert seen["units"] == list(run["utilisation"])
    assert seen["costs"] == 5
    assert seen["sorted"] == rows
    assert seen["ranked"] == sorted(rows, key=lambda row: -kernels[rows.index(row)]["cycles"])
    assert seen["found"] == seen["filtered"] == ["kernel-1"]


def test_a_request_would_be_refused_and_noticed(report, tmp_path):
    (tmp_path / "near.css").write_text("h1 { color: red }")
    path = tmp_path / "page.html"
    head = report.to_html().partition("</head>")[0]
    path.write_text(f'{head}<link rel="stylesheet" href="near.css">', encoding="utf-8")
    (message,) = chromium.open_page(path)[1]
    assert re.search("near.css.*Content Security Policy", message)


def test_markers_and_roofs_stand_where_the_report_says(report):
    run = report.to_dict()
    plot = plotted(report.to_html(), "kernel-roofline")
    places = {
        row: place
        for trace in plot["data"]
        for row, *place in zip(trace.get("customdata", []), trace["x"], trace["y"], strict=False)
    }
    unit = {"G": 1e9, "T": 1e12}[plot["layout"]["yaxis"]["title"]["text"][-7]]
    first, flops = run["kernels"][0], 2 * 8 * 64 * 256
    wanted = [flops / first["dram_bytes"], flops / first["seconds"] / unit]
    assert places["kernel-0"] == pytest.approx(wanted)
    (roof,) = (trace for trace in plot["data"] if trace["mode"] == "lines")
    peak = run["chip"]["peak_flops"]["fp32"]
    assert roof["y"][1:] == pytest.approx([peak / unit] * 2)
    assert roof["x"][1] == pytest.approx(peak / run["chip"]["dram_bandwidth"])


def test_the_modules_boxes_add_up_to_the_run(report):
    (boxes,) = plotted(report.to_html(), "kernel-modules")["data"]
    assert sum(boxes["values"]) == report.cycles
    assert {"model[0]", "model[1]"} <= set(boxes["labels"])


def test_a_page_says_what_its_report_lacks():
    def partly_on_host(x):
        return on_host(x + 1) + 1

    with pytest.warns(UserWarning, match="host"):
        incomplete = text_of(tilery.estimate(partly_on_host, X).to_html())
    assert re.search("Incomplete.*ran on the host.*on_host", incomplete)
    unpriced = tilery.estimate(torch.relu, X, options={"cost.enabled": False})
    assert "has no price" in text_of(unpriced.to_html())
    _, on_cpu = profiled(compiled(torch.relu, target="cpu"), X)
    assert "has no chip" in text_of(run_page(on_cpu))
    with pytest.warns(UserWarning, match="nothing ran"), tilery.profile() as idle:
        pass
    assert "Nothing ran" in text_of(idle.report.to_html())


def test_a_generation_has_both_phases(llm, tmp_path):
    config = write_config(tmp_path, "gpt2", n_layer=1)
    result = llm(config, "--input-tokens", 8, "--output-tokens", 2, "--json")
    page = run_page(result)
    assert f"Time per token {amount(result['time_per_token'], 's')}" in text_of(page)
    for phase in ("prefill", "decode"):
        traces = plotted(page, f"{phase}-roofline")["data"]
        assert sum(len(t.get("customdata", [])) for t in traces) == len(result[phase]["kernels"])


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (0.00123456, "s", "1.23 ms"),
        (0.00099996, "s", "1 ms"),
        (7200, "s", "7,200 s"),
        (0, "B", "0 B"),
        (-2.5e9, "B", "-2.5 GB"),
        (-3, "USD", "-$3"),
        (2500, "USD/h", "$2,500/h"),
        (0.0123, "USD/h", "$0.0123/h"),
        (2.5e7, "1/USD", "25M per $"),
        (12.34, "mm2", "12.3 mm²"),
        (None, "W", "-"),
    ],
)
def test_amounts(value, unit, text):
    assert amount(value, unit) == text


def test_exact_sizes_and_printable_names():
    assert [exact(size, "B") for size in (0, 1536, 3 << 20)] == ["0 B", "1.5 KiB", "3 MiB"]
    assert printable("é\x1b[2J\n") == "é\\x1b[2J\\n"
