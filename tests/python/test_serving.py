"""`tilery serving`, against `tilery llm` and figures that can be worked out by hand."""

import json
from pathlib import Path

import pytest

import tilery
from llm_support import serving_command, write_config  # noqa: F401
from tilery._workloads.formats import AS_STORED
from tilery._workloads.llm.capture import load_weightless
from tilery._workloads.llm.decoder import Decoder
from tilery._workloads.rivals.table import Rivals

LENGTHS = {"input_tokens": 32, "output_tokens": 16}
SMALL = LENGTHS | {"max_batch": 4, "chunk_tokens": 64, "count": 200}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """The tests share its captures and simulated steps."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TILERY_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("TILERY_CACHE_MIB")
        yield write_config(tmp_path_factory.mktemp("model"), "llama", num_hidden_layers=2)


def serve(model, chip="edge", **flags):
    return tilery.serving(model, chip, **SMALL | flags).to_dict()


def flags_of(**flags):
    return [x for key, value in flags.items() for x in (f"--{key.replace('_', '-')}", value)]


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "chip", "num_chips", "prompt"),
    [
        ("gpt2", "edge", 1, 128),
        ("llama3-8b", "server", 1, 128),
        ("llama3-8b", "datacenter", 1, 4096),
        ("llama3-70b", "datacenter", 8, 1024),
        ("qwen3-30b-a3b", "datacenter", 1, 1024),
    ],
)
def test_an_idle_server_agrees_with_llm(name, chip, num_chips, prompt):
    lengths = {"input_tokens": prompt, "output_tokens": 128, "num_chips": num_chips}
    alone = tilery.llm(name, chip, **lengths).to_dict()
    served = tilery.serving(name, chip, concurrency=1, count=3, **lengths).to_dict()
    for key in "time_to_first_token", "time_per_token":
        assert served[key]["p50"] == pytest.approx(alone[key], rel=0.05), key


def test_the_host_adds_its_time_to_each_step(model):
    quick, slow = (serve(model, concurrency=1, host_time=x) for x in ("20us", "1.02ms"))
    for key, steps in ("time_to_first_token", 1), ("time_per_token", 1), ("latency", 16):
        assert slow[key]["mean"] - quick[key]["mean"] == pytest.approx(steps * 1e-3)


def test_a_single_queue_waits_as_the_md1_formula_says(model):
    service = serve(model, concurrency=1, max_batch=1)["latency"]["mean"]
    result = serve(model, rate=0.6 / service, max_batch=1, count=50_000)
    wait = result["latency"]["mean"] - service
    assert wait == pytest.approx(service * 0.6 / (2 * (1 - 0.6)), rel=0.05)
    assert result["time"]["busy"] == pytest.approx(0.6, rel=0.02)


def test_the_prices_of_tokens_in_and_out_add_up_to_the_whole(model):
    result = serve(model, concurrency=4)
    parts = [
        result[f"usd_per_million_{x}_tokens"] * result[f"{x}_tokens"] / 1e6
        for x in ("input", "output")
    ]
    assert (result["input_tokens"], result["output_tokens"]) == (200 * 32, 200 * 16)
    assert sum(parts) == pytest.approx(result["cost"]["run_usd"])
    assert parts[0] / sum(parts) == pytest.approx(result["time"]["prefill_share"])
    hours = result["end_to_end_seconds"] / 3600
    assert sum(parts) == pytest.approx(result["cost"]["usd_per_busy_hour"] * hours)
    assert result["joules"] == pytest.approx(result["cost"]["average_watts"] * hours * 3600)
    assert result["interpolation"]["max_error"] < 0.05


def test_two_replicas_serve_twice_the_users(model):
    chip = tilery.Chip.load("edge").replace({"links.count": 2})
    one = serve(model, chip, concurrency=4)
    two = serve(model, chip, concurrency=8, count=400, num_chips=2, parallel="dp=2")
    assert two["requests_per_second"] == pytest.approx(2 * one["requests_per_second"], rel=0.01)
    assert two["joules"] == pytest.approx(2 * one["joules"], rel=0.1)


def test_a_prompts_cache_crosses_the_links_to_the_replica_that_decodes(model):
    flags = {"concurrency": 1, "num_chips": 2, "parallel": "dp=2", "prefill_replicas": 1}
    chips = (
        tilery.Chip.load("edge").replace({"links.count": 2, "links.bandwidth": x})
        for x in ("10 GB/s", "0.1 GB/s")
    )
    quick, slow = (serve(model, chip, **flags) for chip in chips)
    page = 64 * 2 * 2 * 2 * 32 * 2  # tokens, layers, keys and values, heads, their size, bytes
    assert quick["server"]["transferred_bytes"] == 200 * page
    added = slow["latency"]["mean"] - quick["latency"]["mean"]
    assert page / 0.2e9 * 0.95 < added < page / 0.1e9 * 1.3


def test_speculation_gives_the_tokens_that_its_acceptance_implies(model):
    flags = {"concurrency": 1, "output_tokens": 200, "speculate": 3, "acceptance": 0.8}
    free, drafted = serve(model, **flags), serve(model, **flags, draft=model)
    each_step = 1 + 0.8 + 0.8**2 + 0.8**3
    assert free["server"]["steps"] / 200 == pytest.approx(1 + 199 / each_step, rel=0.02)
    assert drafted["time_per_token"]["mean"] > 2 * free["time_per_token"]["mean"]


def test_a_shared_prefix_is_read_once(model):
    flags = {"concurrency": 1, "input_tokens": 80, "shared_prefix": 70}
    assert serve(model, **flags)["server"]["reused_tokens"] == 199 * 64
    assert serve(model, **flags, prefix_cache=False)["server"]["reused_tokens"] == 0


def test_overload_is_reported(model, serving):
    most = serve(model, concurrency=4)["requests_per_second"]
    assert not serve(model, rate=0.5 * most)["overloaded"]
    result = serve(model, rate=2 * most)
    assert (result["overloaded"], result["served"]) == (True, 200)
    assert "OVERLOADED" in serving(model, "--chip", "edge", *flags_of(**SMALL, rate=2 * most))


@pytest.mark.parametrize("policy", ["chunked", "prefill-first", "shortest-first"])
def test_no_policy_hides_a_growing_queue(policy, model, tmp_path):
    (trace := tmp_path / "trace.csv").write_text("input,output\n" + "32,8\n32,8\n64,30\n" * 1000)
    flags = {"requests": trace, "max_batch": 4, "chunk_tokens": 64, "policy": policy}
    most = tilery.serving(model, "edge", concurrency=8, **flags).to_dict()["requests_per_second"]
    assert tilery.serving(model, "edge", rate=1.15 * most, **flags).to_dict()["overloaded"]
    found = tilery.serving(model, "edge", slo="tpot=1s", **flags).to_dict()
    assert found["workload"]["rate"] == pytest.approx(most, rel=0.05)


def test_the_users_first_wave_is_in_no_percentile(model):
    few, many = (serve(model, concurrency=4, count=x)["time_to_first_token"] for x in (40, 4000))
    assert few["p99"] == pytest.approx(many["p99"], rel=0.05)


def test_a_request_that_can_never_fit_is_reported(model, tmp_path):
    (trace := tmp_path / "trace.csv").write_text("time,input,output\n0,30,5\n1,500,5\n2,30,5\n")
    flags = {"requests": trace, "max_batch": 4, "chunk_tokens": 64}
    result = tilery.serving(model, "edge", **flags, cache_tokens=256).to_dict()
    assert [result[x] for x in ("served", "rejected", "complete")] == [2, 1, False]
    assert "number 2, with 504 positions, where the cache holds 256" in result["notes"][0]
    with pytest.raises(tilery.Error, match="no request can ever fit"):
        serve(model, rate=1, input_tokens=500, cache_tokens=256)


def test_the_load_that_is_found_meets_the_targets_and_a_higher_one_does_not(model):
    idle = serve(model, concurrency=1)
    targets = {"ttft": 6 * idle["time_to_first_token"]["p50"]}
    found = serve(model, slo=targets, count=5000)
    assert found["slo"]["met"]
    assert found["time_to_first_token"]["p99"] <= targets["ttft"]
    higher = serve(model, rate=1.1 * found["workload"]["rate"], count=5000)
    assert higher["time_to_first_token"]["p99"] > targets["ttft"]
    never = serve(model, slo={"ttft": 1e-6})
    assert not never["slo"]["met"]
    assert "No load meets the targets" in never["notes"][0]


RIVALS = """
[chips]
"<b>Z1" = { own = "$1.80", rent = 3.6 }

[[study]]
model = %s
chip = "<b>z1"
chips = 2
dtype = "bf16"
date = 2026-05-01
source = "our own runs"
results = [
  { tokens = [32, 16], concurrency = 10, ttft_ms = 10, tpot_ms = 2 },
  { tokens = [512, 16], per_second = 100 },
]
"""


def test_a_users_rival_is_priced_and_shown_with_the_allowance(model, serving, tmp_path):
    (rivals := tmp_path / "rivals.toml").write_text(RIVALS % json.dumps(model))
    page = tmp_path / "page.html"
    flags = model, "--chip", "edge", *flags_of(**SMALL, concurrency=4, rivals=rivals)
    table = serving(*flags, "--json", "--html", page)["comparison"]
    (row,) = table["rivals"]
    assert row["output_tokens_per_second"] == pytest.approx(10 * 16 / 0.040)
    assert row["owning_usd_per_million_output_tokens"] == pytest.approx(2 * 1.8 / 3600 / 4000 * 1e6)
    assert row["rental_usd_per_million_output_tokens"] == pytest.approx(0.5)
    key, slower = "owning_usd_per_million_output_tokens", table["allowance"]["typical"]
    assert table["with_allowance"][key] == pytest.approx(slower * table["simulated"][key])
    text = serving(*flags)
    assert all(x in text for x in ("2 x <b>Z1", "2026-05-01", "our own runs", "the allowance"))
    html = Path(page).read_text(encoding="utf-8")
    assert "tokens a second for each user" in html
    assert "<b>Z1" not in html


def test_a_users_rivals_are_not_passed_over(tmp_path):
    def load(text):
        (tmp_path / "rivals.toml").write_text(text)
        return Rivals.load(tmp_path / "rivals.toml")

    text = RIVALS % '"x"'
    assert load("chips.H100.rent = 9").chips["h100 sxm"]["rent"] == 9
    assert load(text.replace("bf16", "BFloat16")).rows[-1]["dtype"] == "bf16"
    for old, new in ('dtype = "bf16"', ""), ("bf16", "b16"), ("2026-05-01", '"soon"'):
        with pytest.raises(tilery.Error, match=r"dtype|date"):
            load(text.replace(old, new))


@pytest.mark.long
@pytest.mark.parametrize("name", ["deepseek-v3", "gpt-oss-120b", "qwen3-30b-a3b", "llama3-70b"])
def test_the_built_in_models_are_known_to_the_rivals(name):
    outline = load_weightless(Decoder.find(name), "bfloat16", AS_STORED)[1]
    assert Rivals.load().results(outline.parameters)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("", "give a load"),
        ("--rate 1 --concurrency 2", "not both"),
        ("--rate fast", "rate"),
        ("--slo ttft=2", "ttft"),
        ("--slo tftt=2s", "tftt"),
        ("--rate 1 --policy fair", "fair"),
        ("--rate 1 --speculate 2", "--acceptance"),
        ("--rate 1 --page-tokens 48", "power of two"),
        ("--rate 1 --count 60000000", "limit"),
        ("--requests missing.csv", "missing.csv"),
        ("--rate 1 --prefill-replicas 1", "no replica to decode"),
        ("--rate 1 --chip datacenter --num-chips 2 --parallel pp=2", "no pp"),
        ("--rate 1 --chip edge --set dram.capacity=1MiB", "does not fit"),
    ],
)
def test_bad_input_is_named(flags, cause, model, serving):
    assert cause in serving(model, *flags.split(), status=2)


STUDY = """
chip = "edge"
objectives = ["usd_per_million_output_tokens", "p99_time_per_token"]
constraints = { p99_time_to_first_token = "%r s" }
workloads = [{ serving = %s, input_tokens = 32, output_tokens = 16, max_batch = 4, %s }]

[space]
workload.concurrency = [1, 4, 16]
"""


def test_a_study_varies_the_load_under_a_latency_target(model, tmp_path):
    direct = {x: serve(model, concurrency=x) for x in (1, 4, 16)}
    limit = 1.01 * direct[4]["time_to_first_token"]["p99"]
    study = tmp_path / "study.toml"
    study.write_text(STUDY % (limit, json.dumps(model), "chunk_tokens = 64, count = 200"))
    sweep = tilery.sweep(study, tmp_path / "results")
    chips = {int(x["settings"]["workload.concurrency"]): x for x in sweep.to_dict()["chips"]}
    assert [chips[x]["status"] == "ok" for x in direct] == [True, True, False]
    for users in 1, 4:
        figures, result = chips[users]["figures"], direct[users]
        assert figures["p99_time_per_token"] == pytest.approx(result["time_per_token"]["p99"])
        price = result["usd_per_million_output_tokens_all_in"]
        assert figures["usd_per_million_output_tokens"] == pytest.approx(price)
    assert "workload.concurrency" in sweep.to_html()
