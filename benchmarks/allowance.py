"""How much longer real H200s take to serve than a simulated chip of their sizes.

Prints that table of docs/serving.md. Each measured row is served with its own plan, lengths and
concurrency. The ratio is of the mean time for a whole answer, which at a fixed concurrency is the
inverse of throughput.
"""

import argparse
import itertools
import re
import statistics
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import tilery
from pages import ROOT, rewrite, table
from tilery._base.settings import Settings
from tilery._workloads.llm.decoder import Decoder
from tilery._workloads.rivals.table import Rivals
from tilery._workloads.serving.deployment import Deployment, Question
from tilery._workloads.serving.estimate import graphs_of
from tilery._workloads.serving.plans import Layout
from tilery._workloads.serving.requests import Requests
from tilery._workloads.serving.run import Limits
from tilery._workloads.serving.spec import parse_serving

PAGE = ROOT / "docs/serving.md"
DATA = ROOT / "sdk/python/tilery/_workloads/rivals/chips.toml"
_FP8 = dict.fromkeys(("weight_dtype", "activation_dtype", "kv_dtype"), "fp8")
# The types that each was run in are not published, beyond its weights'.
MODELS: dict[str, dict[str, str]] = {
    "Llama 3.1 70B": {"serving": "llama3-70b", **_FP8},
    "gpt-oss-120b": {"serving": "gpt-oss-120b"},
    "DeepSeek-R1": {"serving": "deepseek-v3"},
}
_TURNS = 10  # of each user
_CHUNK = 2048


def _plan(row: dict[str, Any]) -> str:
    return row["plan"] or f"tp={row['num_chips']}"


def rows_of(model: str) -> list[dict[str, Any]]:
    rows = (x for x in Rivals.load().rows if (x["chip"], x["model"]) == ("H200", model))
    return sorted((x for x in rows if x["concurrency"]), key=_plan)


def ratios(model: str, rows: Sequence[dict[str, Any]]) -> Iterator[tuple[float, float]]:
    """For each row, which must be in the order of their plans: of an answer, and of a token."""
    spec = parse_serving(MODELS[model] | {"concurrency": 1})
    graphs = graphs_of(spec, [Decoder.find(spec.model)], use_cache=True)[0]
    chip = tilery.Chip.load(ROOT / "examples/chips/h200.toml")
    lengths = Requests([x["input_tokens"] for x in rows], [x["output_tokens"] for x in rows])
    for plan, group in itertools.groupby(rows, _plan):
        own = list(group)
        settings = Settings.parse({"cost.enabled": False}, own[0]["num_chips"])
        most = Limits(max(x["concurrency"] for x in own), _CHUNK)
        question = Question(spec, graphs, None, lengths, chip, settings)
        deployment = Deployment(question, Layout.parse(plan, settings.num_chips), most)
        for row in own:
            users, prompt, answer = row["concurrency"], row["input_tokens"], row["output_tokens"]
            load = Requests([prompt], [answer]).repeated(_TURNS * users)
            run = deployment.run(load, None, users, most)
            figures = run.figures_of(run.served)  # the measurements count the first wave too
            whole, each = (figures[x]["mean"] or 0 for x in ("latency", "time_per_token"))
            measured = row["time_to_first_token"] + row["time_per_token"] * (answer - 1)
            found = measured / whole, row["time_per_token"] / each
            print(model, plan, prompt, users, *(f"{x:.2f}" for x in found), file=sys.stderr)
            yield found


def _ends(values: Sequence[float]) -> tuple[float, float, float]:
    low, *_, high = statistics.quantiles(values, n=10)
    return low, statistics.median(values), high


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--model", choices=MODELS, action="append", help="only this one")
    parser.add_argument("--update", action="store_true", help="rewrite the page and the data")
    arguments = parser.parse_args()
    if arguments.update and arguments.model:
        parser.error("--update needs all the models")
    found = {model: list(ratios(model, rows_of(model))) for model in arguments.model or MODELS}
    found["all"] = list(itertools.chain(*found.values()))
    lines = []
    for model, pairs in found.items():
        low, typical, high = _ends([x for x, _ in pairs])
        each = statistics.median(x for _, x in pairs)
        lines.append(
            [model, str(len(pairs)), f"{typical:.2f}", f"{low:.2f} to {high:.2f}", f"{each:.2f}"]
        )
    header = ["model", "rows", "median", "10th to 90th percentile", "time per token alone"]
    print(text := table(header, lines, "lrrrr"))
    if arguments.update:
        rewrite(PAGE, "allowance", text)
        ends = f"low = {low:.2f}\ntypical = {typical:.2f}\nhigh = {high:.2f}"
        old = DATA.read_text(encoding="utf-8")
        DATA.write_text(re.sub(r"low = .*\ntypical = .*\nhigh = .*", ends, old), encoding="utf-8")
    return 0


if __name__ == "__main__":
    sys.exit(main())
