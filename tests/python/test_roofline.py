"""The GPUs' roofline: it follows from the graph, and not from how a chip runs it."""

import pytest
import torch

import tilery
from cost_support import changed, cost_of, report_of

X = torch.ones(64, 32)
ROW = 32 * 4


def moved(function, *arguments, **keys):
    return tilery.estimate(function, arguments, **keys).to_dict()["tensor_bytes"]


def test_the_bytes_are_the_same_on_any_chips():
    table, rows = torch.nn.Embedding(10**4, 32), torch.arange(8, dtype=torch.int32)
    ring = {"chip": changed("edge", {"links.count": 2}), "num_chips": 3}
    for where in ({"chip": "tiny"}, ring):
        actual = moved(lambda rows, x: (table(rows), x @ x.T), rows, X, **where)
        assert actual == 8 * 4 + 2 * 8 * ROW + 64 * ROW + 64 * 64 * 4


CASES = {  # with the rows that are read, and those that are written
    "overlapping slices": (lambda x: x[:16] + x[4:12].sum(0), 16, 16),
    "slices apart": (lambda x: x[:8] + x[40:56:2], 16, 8),
    "padding": (lambda x: torch.nn.functional.pad(x[:8], (0, 0, 2, 2)) + 1, 8, 12),
    "windows": (lambda x: x[:10].unfold(0, 4, 2).sum(-1), 10, 4),
    "more lookups than rows": (lambda x: x[torch.arange(128) % 64], 64, 128),
}


@pytest.mark.parametrize("case", CASES)
def test_an_input_counts_once_and_as_far_as_it_is_read(case):
    function, read, written = CASES[case]
    assert moved(function, X) == (read + written) * ROW


def test_an_update_counts_the_rows_that_it_changes():
    model = torch.nn.Module()
    model.register_buffer("state", torch.zeros(1000, 32))
    model.forward = lambda x, rows: model.state.index_copy_(0, rows, x)[:0].sum()
    assert moved(model, X, torch.arange(64)) == pytest.approx(2 * 64 * ROW, abs=64 * 8 + 4)


def test_masked_attention_is_in_no_bound():
    def attend(q):
        return torch.nn.functional.scaled_dot_product_attention(q, q, q, is_causal=True)

    report = tilery.estimate(attend, torch.ones(1, 2, 128, 32))
    assert report.to_dict()["flops"] > 0
    assert "run.float_flops = 0\n" in report.explain_cost()


@pytest.mark.parametrize(
    "choose",
    [
        lambda x, experts, picks: x[:, None] @ experts[picks],
        lambda x, experts, picks: (x @ experts)[picks, torch.arange(4)],
    ],
    ids=["gathered matrices", "every expert"],
)
def test_spare_work_makes_it_an_estimate(choose):
    x, experts = torch.ones(4, 32).bfloat16(), torch.ones(4, 32, 32).bfloat16()
    report = tilery.estimate(choose, (x, experts, torch.arange(4)))
    assert {x["kind"] for x in report.to_dict()["cost"]["baselines"]} == {"roofline estimate"}
    assert "This is no bound" in str(report)
    assert "at least" not in str(report)


def test_a_model_too_large_for_the_gpu_is_marked():
    for size, fits in ((80 * 2**30, True), (80 * 2**30 + 1, False)):
        keys = {"held_bytes": size, "matrix_macs": 1}
        assert [x["fits"] for x in cost_of(**keys)["baselines"]] == [fits, fits]
        assert ("do not fit one H100" in str(report_of(**keys))) != fits
