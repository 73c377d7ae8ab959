"""What the compiler promises PyTorch models about sorts, scatters and narrow integers."""

import torch

import tilery
from support import assert_matches_eager


def test_sort_scan_scatter_and_random_numbers_give_the_same_bytes_on_rtl():
    def model(x, rows):
        values, places = x.sort(dim=1, descending=True)
        return (
            places,
            values.cumsum(1),
            x.index_add(0, rows, values),
            x.index_copy(0, rows, values),
            torch.rand_like(x),
            torch.randn_like(x),
        )

    arguments = torch.randn(4, 11), torch.tensor([2, 0, 2, 3])
    comparison = tilery.verify(model, arguments, chip="tiny")
    assert comparison.identical, comparison
    result = comparison.to_dict()
    assert result["complete"]
    assert len(result["outputs"]) == 6
    assert any(kernel["name"].startswith("scatter") for kernel in result["kernels"])


def test_scaled_int8_weights_cross_dram_as_int8():
    class Quantised(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("weight", torch.randint(-128, 128, (512, 512), dtype=torch.int8))
            self.register_buffer("scale", torch.rand(512, 1) / 1000)

        def forward(self, x):
            return torch.nn.functional.linear(x, self.weight.float() * self.scale)

    report = assert_matches_eager(Quantised(), torch.randn(2, 512))
    counters = report["counters"]
    assert 512 * 512 <= counters["dram_read_bytes"] + report["sram_weight_bytes"] < 1.2 * 512 * 512
    assert counters["dram_write_bytes"] == 2 * 512 * 4


def test_an_int64_that_is_discarded_may_overflow():
    assert_matches_eager(lambda x: torch.where(x > 0, x.log().long() + 1, 0), torch.arange(9.0))
