"""`tilery llm` on several chips: one plan for both phases, and the memory that follows from it."""

import os
from unittest import mock

import pytest

from llm_support import llm_command, write_config  # noqa: F401
from tilery._workloads.llm.programs import Program, Programs

WIDTH, INNER, LAYERS, VOCABULARY, HEADS = 512, 1536, 4, 256, 8
BATCH, PROMPT = 4, 64
MATRIX_BYTES = 2 * LAYERS * (4 * WIDTH * WIDTH + 3 * WIDTH * INNER)
CACHE_BYTES = BATCH * LAYERS * 2 * (PROMPT + 1) * WIDTH * 2


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llm")
    sizes = {"hidden_size": WIDTH, "intermediate_size": INNER, "vocab_size": VOCABULARY}
    heads = {"num_attention_heads": HEADS, "num_key_value_heads": HEADS, "head_dim": 64}
    path = write_config(folder, "llama", num_hidden_layers=LAYERS, **sizes, **heads)
    lengths = f"--input-tokens={PROMPT}", "--output-tokens=2", f"--batch={BATCH}"
    with mock.patch.dict(os.environ, TILERY_CACHE_DIR=str(folder), TILERY_CACHE_MIB="64"):
        yield [path, *lengths, "--set=links.count=2", "--set=compiler.pack_weights=false"]


@pytest.mark.parametrize(
    ("plan", "weight_share", "cache_share"),
    [
        ("tp=4", 1 / 4, 1 / 4),
        ("tp=2,dp=2", 1 / 2, 1 / 4),
        ("tp=2,pp=2", 1 / 4, 1 / 4),
        ("tp=2,cp=2", 1 / 2, 1 / 4),
        ("tp=2,idle=2", 1 / 2, 1 / 2),
    ],
)
def test_both_phases_share_one_copy_of_the_weights(plan, weight_share, cache_share, small, llm):
    result = llm(*small, "--num-chips=4", "--parallel", plan, "--json")
    assert result["complete"], result["notes"]
    assert all(x["plan"].startswith(plan) for x in result["plans"])
    tables = 2 * 2 * VOCABULARY * WIDTH
    assert 0 < result["memory"]["weights"] - weight_share * MATRIX_BYTES < tables + 2**14
    assert result["memory"]["cache"] == pytest.approx(cache_share * CACHE_BYTES, rel=0.02)
    assert result["decode"]["flops"] == llm(*small, "--json")["decode"]["flops"]


def test_the_plan_is_searched_for_once_and_printed(small, llm):
    searches, compile_step = [], Programs._compile

    def counting(self, step, packed, chip, plan=None, placements=()):
        searches.extend([step] if plan is None else [])
        return compile_step(self, step, packed, chip, plan, placements)

    with mock.patch.object(Programs, "_compile", counting):
        text = llm(*small, "--num-chips=4")
    assert [(step.batch, step.prompt) for step in searches] == [(BATCH, 0)]
    for words in ("Plan: ", "predicted", "(chosen)", "The plan was chosen for decoding"):
        assert words in text
    assert max(len(line) for line in text.splitlines() if "http" not in line) <= 100


@pytest.mark.parametrize("chips", [1, 4])
def test_each_step_is_compiled_once_where_weights_are_packed(chips, small, llm):
    compiled, compile_step = [], Programs._compile

    def counting(self, step, packed, *others):
        compiled.append((step.prompt, packed))
        return compile_step(self, step, packed, *others)

    def answer():
        flags = "--set=compiler.pack_weights=true", "--set=shared_sram.size=0 B", "--json"
        return llm(*small, f"--num-chips={chips}", *flags)

    with mock.patch.object(Programs, "_compile", counting):
        quick = answer()
    assert sorted(compiled) == [(0, True), (PROMPT, False)]
    with mock.patch.object(Program, "is_mostly_packed", False):  # then no program stands for two
        slow = answer()
    assert (quick["notes"], quick["plans"]) == (slow["notes"], slow["plans"])
    assert quick["memory"] == pytest.approx(slow["memory"], rel=0.01)
    # The search's own program may have its kernels in another order.
    assert quick["time_per_token"] == pytest.approx(slow["time_per_token"], rel=0.005)


def test_three_chips_hold_what_their_dram_can(small, llm):
    tight = [*small, "--set=dram.capacity=12 MiB"]
    assert "It takes at least 3 chips" in llm(*tight, status=2)
    result = llm(*tight, "--num-chips=3", "--json")
    assert result["complete"]
    assert result["memory"]["total"] <= 12 * 2**20
    message = llm(*tight, "--num-chips=3", "--parallel=dp=3", status=2)
    assert "under the plan dp=3" in message
    assert "leave out --parallel" in message


@pytest.mark.long
@pytest.mark.parametrize("plan", ["auto", "tp=2,dp=2"])
def test_the_largest_batch_fills_the_chips(plan, small, llm):
    flags = "--set=dram.capacity=48 MiB", "--num-chips=4", "--parallel", plan, "--json"
    result = llm(*small, *flags, "--batch=max")
    memory, batch = result["memory"], result["workload"]["batch"]
    assert result["complete"]
    assert 0 <= memory["capacity"] - memory["total"] < 0.1 * memory["cache"]
    assert memory["cache"] >= batch * CACHE_BYTES / BATCH / 4


@pytest.mark.long
def test_replicas_each_read_their_own_long_prompts(small, llm):
    flags = *small, "--input-tokens=2048", "--output-tokens=1", "--json"
    one, four = llm(*flags), llm(*flags, "--num-chips=4")
    assert "dp=4" in [x["plan"] for x in four["plans"][0]["weighed"]]
    assert four["time_to_first_token"] < 0.27 * one["time_to_first_token"]
    assert four["prefill"]["flops"] == one["prefill"]["flops"]
