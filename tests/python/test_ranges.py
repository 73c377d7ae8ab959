"""Where the chip's quick way holds only for ordinary numbers, it gives eager's value or raises."""

import pytest
import torch

import tilery
from support import assert_matches_eager, compiled, profiled


@pytest.mark.parametrize("function", [torch.sin, torch.cos])
def test_the_angles_of_ten_million_positions_are_right(function):
    angles = torch.cat([torch.rand(5000) * 1.3e7, torch.tensor([-1e7, torch.inf, torch.nan])])
    assert_matches_eager(function, angles, tolerance=1e-6)


@pytest.mark.parametrize("function", [torch.sin, torch.cos, torch.tan, torch.sinc])
@pytest.mark.parametrize("angle", [1.4e7, -1.7e9, 1e30])
def test_a_larger_angle_is_refused(function, angle):
    with pytest.raises(tilery.Error, match=r"an angle is beyond 1\.3e\+07"):
        compiled(function)(torch.tensor([1.0, angle]))


def test_an_angle_that_is_discarded_is_not_refused():
    assert_matches_eager(lambda x: torch.where(x < 9, x.sin(), 0), torch.tensor([1.0, 1e20]))


def attend(q, k, v, position, fill, is_added):
    hidden = torch.arange(k.shape[-2]) > torch.arange(q.shape[-2])[:, None] + position
    scores = q @ k.mT
    masked = (
        scores + torch.where(hidden, fill, 0.0) if is_added else scores.masked_fill(hidden, fill)
    )
    return masked.softmax(-1) @ v


WIDE = tilery.Chip.load("tpu-v5e-like").replace({"core.matrix.types": "fp32"})
# A prompt; a step whose keys the cores share; and one whose keys the arrays hold.
CASES = {
    "prompt": ("edge", 1, 1024, 1024, 0),
    "step": ("edge", 1, 1, 1024, torch.tensor(100)),
    "held": (WIDE, 8, 1, 4096, torch.tensor(100)),
}


@pytest.mark.parametrize("is_added", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_a_finite_mask_skips_keys_only_while_that_is_right(case, is_added):
    chip, heads, queries, length, position = CASES[case]
    q, (k, v) = torch.randn(1, heads, queries, 64), torch.randn(2, 1, heads, length, 64)
    finite = assert_matches_eager(attend, q, k, v, position, -1e9, is_added, chip=chip)
    torch.compiler.reset()
    infinite = profiled(compiled(attend, chip=chip), q, k, v, position, -torch.inf, is_added)[1]
    assert finite["flops"] == infinite["flops"] < 0.7 * 4 * heads * queries * length * 64
    assert finite["cycles"] < 1.02 * infinite["cycles"]

    torch.compiler.reset()
    function = compiled(attend, chip=chip)
    for sign in (-1, 1) if is_added else (-1,):
        low = torch.full_like(q, sign * 1e4), torch.full_like(k, 1e4)
        with pytest.raises(tilery.Error, match=r"half of its mask's fill of -1e\+09"):
            function(*low, v, position, -1e9, is_added)


def test_a_row_that_a_finite_mask_hides_whole_is_the_mean_of_the_values():
    q, (k, v) = torch.randn(1, 1, 1, 64), torch.randn(2, 1, 1, 1024, 64)
    assert_matches_eager(attend, q, k, v, torch.tensor(-1), -1e9, False)
