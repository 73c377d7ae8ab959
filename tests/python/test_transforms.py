"""Attention under the transforms of `torch.func`, and with dual tensors."""

import pytest
import torch
from torch import func, nn
from torch.autograd import forward_ad
from torch.nn.functional import scaled_dot_product_attention

import tilery
from support import assert_matches_eager, compiled


def with_duals(function, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(x, x * 2))).tangent


TRANSFORMS = {
    "vmap": lambda f, x: func.vmap(func.vmap(f))(x.expand(2, 3, *x.shape)).contiguous(),
    "jvp": lambda f, x: func.jvp(f, (x,), (x,))[1],
    "jacrev": lambda f, x: func.jacrev(f)(x),
    "hessian": lambda f, x: func.hessian(lambda x: f(x).sin().sum())(x),
    "duals": with_duals,
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_attention(name, target):
    q, k, v = torch.randn(3, 2, 3, 4).unbind()

    def function(q):
        return TRANSFORMS[name](lambda q: scaled_dot_product_attention(q, k, v), q)

    assert_matches_eager(function, q, target=target)


def test_the_gradient_of_attention_under_vmap():
    q, (k, v) = torch.randn(3, 1, 2, 8, 4, requires_grad=True), torch.randn(2, 1, 2, 8, 4)

    def function(q):
        return func.vmap(lambda q: scaled_dot_product_attention(q, k, v))(q).sin().sum()

    torch.testing.assert_close(
        *(torch.autograd.grad(f(q), q) for f in (compiled(function), function))
    )


def test_python_numbers_beside_single_elements_under_vmap():
    assert_matches_eager(lambda x: func.vmap(lambda x: x * 2.5 + 1)(x), torch.arange(4))


def test_a_fused_layer_under_vmap():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    assert_matches_eager(lambda x: func.vmap(lambda x: layer(x))(x), torch.randn(3, 2, 5, 8))


def test_a_tangent_from_outside_is_not_dropped():
    with pytest.raises(tilery.Error, match="tangent"):
        with_duals(compiled(torch.sin), torch.ones(3))


def test_gradients_for_each_sample_through_a_layer_in_training():
    layer, x = nn.TransformerEncoderLayer(8, 2, 16, 0.0, batch_first=True), torch.randn(3, 2, 4, 8)
    gradients = func.vmap(func.grad(lambda x: layer(x).sin().sum()))
    torch.testing.assert_close(
        compiled(lambda x: gradients(x))(x), gradients(x), rtol=1e-3, atol=1e-3
    )
