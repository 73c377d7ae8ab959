"""complex64 on the chip, and triangular solves, against eager PyTorch."""

import math

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import tilery
from support import assert_matches_eager, compiled, profiled

generator = torch.Generator().manual_seed(0)
Z, W = torch.randn(2, 5, 6, dtype=torch.complex64, generator=generator)
X = torch.randn(5, 6, generator=generator)
ROWS = torch.tensor([4, 0, -2])


def arithmetic(z, w, x):
    products = z * w, z * x[0], x * 2j, z * (1 - 2j), z @ w.T, z[None] @ w.mH[None]
    quotients = z / w, x / w, z / x, z / 3, 1 / z, z * 1e30 / (w * 1e30)
    sums = z + w, x - z, torch.add(z, w, alpha=2j), z + 1, -z, z.sum(0), z.mean(), z.cumsum(1)
    return *products, *quotients, *sums, z.abs(), z.angle(), z.exp(), z * w.conj()


def structure(z, w, x):
    made = torch.polar(x.abs(), x), torch.complex(x, x[0]), x.to(z.dtype), torch.full_like(z, 2j)
    moved = z.T * 1, z[1:, ::2] * 1, z[ROWS], z.flip(0), z.split(4, 1)[1] * 1, z.repeat(2, 1)
    mixed = torch.cat([z, x]), torch.where(x > 0, z, x.long()), z.index_put([ROWS], w[:3])
    return *made, *moved, *mixed, z.real * z.imag, z.bool(), z[:0] * 2


@pytest.mark.parametrize("function", [arithmetic, structure])
def test_complex_operators_match_eager(function, target):
    assert_matches_eager(function, Z, W.T.contiguous().T, X, target=target)


class Rotary(nn.Module):
    """With a complex weight, and complex state."""

    def __init__(self):
        super().__init__()
        self.turns, self.phase = (
            nn.Buffer(torch.polar(torch.ones(5, 3), X[:, :3])),
            nn.Buffer(Z + 0),
        )

    def forward(self, x, scale):
        self.phase.mul_(1j)
        turned = torch.view_as_complex(x.float().unflatten(-1, (-1, 2))) * self.turns * scale
        return torch.view_as_real(turned).flatten(-2).type_as(x)


def test_rotary_embeddings_take_one_launch():
    eager, model = Rotary(), Rotary()
    run = compiled(model, strict=True)
    for scale in (0.5, 1.5, 2.5):  # which becomes an argument of the launch
        y, report = profiled(run, X.bfloat16(), scale)
        assert_close((y, model.phase), (eager(X.bfloat16(), scale), eager.phase))
        assert report["launches"] == 1


def test_complex_rotary_embeddings_cost_about_what_real_ones_do():
    def of_pairs(x, angles):
        turns = torch.polar(torch.ones_like(angles), angles)
        return torch.view_as_real(torch.view_as_complex(x.unflatten(-1, (-1, 2))) * turns)

    def of_halves(x, angles):
        angles, (a, b) = torch.cat([angles, angles], -1), x.chunk(2, -1)
        return x * angles.cos() + torch.cat([-b, a], -1) * angles.sin()

    inputs = torch.empty(64, 32, 128), torch.empty(64, 1, 64)
    pairs, halves = (tilery.estimate(f, inputs).cycles for f in (of_pairs, of_halves))
    assert pairs < 2 * halves


def test_a_conjugate_view_is_sent_with_its_own_values():
    assert_matches_eager(lambda z, w: z * w, Z.conj(), Z, target="cpu")


def test_other_complex_operators_run_on_the_host():
    def function(z):
        return (z * z).sqrt() + z

    with pytest.warns(UserWarning, match="no such operator for complex"):
        y, report = profiled(compiled(function, target="cpu"), Z)
    assert_close(y, function(Z))
    assert report["host_ops"] == ["aten.sqrt.default"]


@pytest.mark.parametrize(
    ("size", "target"), [(1, "cpu"), (11, "sim"), (150, "cpu")], ids=["1", "11", "150"]
)
def test_triangular_solves_match_eager_and_ignore_the_other_triangle(size, target):
    def solve(lower, b):
        return [
            torch.linalg.solve_triangular(
                lower.mT if upper else lower,
                b if left else b.mT,
                upper=upper,
                left=left,
                unitriangular=upper != left,
            )
            for upper in (False, True)
            for left in (False, True)
        ]

    a = torch.randn(2, 1, size, size) / math.sqrt(size) + torch.diag(torch.rand(size) + 2)
    a = a.where(torch.ones(size, size).tril().bool(), math.nan)
    assert_matches_eager(solve, a, torch.randn(3, size, 5), target=target)


def test_solves_of_one_system_share_its_inverse():
    def solve(a, *sides):
        return [torch.linalg.solve_triangular(a, b, upper=False) for b in sides]

    a, b, c = torch.randn(2, 8, 8) + 4 * torch.eye(8), torch.randn(2, 8, 3), torch.randn(2, 8, 5)
    one, two = assert_matches_eager(solve, a, b), assert_matches_eager(solve, a, b, c)
    assert two["flops"] - one["flops"] == 2 * 2 * 8 * 8 * 5
