"""PyTorch's transformer modules in eval mode, where each layer is one fused operator."""

import pytest
import torch
from torch import nn

from support import assert_matches_eager, compiled, profiled

CAUSAL = torch.ones(5, 5, dtype=torch.bool).triu(1)
PADDING = torch.arange(5) >= torch.tensor([[5], [3]])
MASKS = pytest.mark.parametrize(
    ("mask", "padding"),
    [(None, None), (CAUSAL, None), (None, PADDING), (CAUSAL.repeat(4, 1, 1), PADDING)],
    ids=["plain", "causal", "padded", "both"],
)


def randomised(module):
    for parameter in module.parameters():
        nn.init.normal_(parameter, std=0.4)
    return module.eval()


def encoder_layer(**settings):
    return randomised(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, **settings))


@MASKS
def test_multi_head_attention(mask, padding):
    layer = randomised(nn.MultiheadAttention(8, 2, batch_first=True))

    def function(x):
        def attend(**settings):
            return layer(x, x, x, padding, attn_mask=mask, **settings)

        return *attend(), *attend(average_attn_weights=False), attend(need_weights=False)[0]

    assert_matches_eager(function, torch.randn(2, 5, 8))


def test_weights_that_are_not_needed_are_none():
    layer, x = randomised(nn.MultiheadAttention(8, 2, batch_first=True)), torch.randn(2, 5, 8)
    assert profiled(compiled(layer, strict=True), x, x, x, need_weights=False)[0][1] is None


@MASKS
def test_encoder_layers(mask, padding):
    first, second = encoder_layer(), encoder_layer(norm_first=True, activation="gelu")
    assert_matches_eager(
        lambda x: second(first(x, mask, padding), mask, padding), torch.randn(2, 5, 8)
    )


def test_an_encoder_with_a_float_mask_and_changing_shapes():
    encoder = nn.TransformerEncoder(encoder_layer(), 2).eval()
    run = compiled(encoder, strict=True)
    for length in (5, 7):
        x, mask = torch.randn(2, length, 8), nn.Transformer.generate_square_subsequent_mask(length)
        y, report = profiled(run, x, mask, is_causal=True)
        with torch.no_grad():
            torch.testing.assert_close(y, encoder(x, mask, is_causal=True))
        assert report["complete"]


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@pytest.mark.parametrize("is_nested", [True, False])
def test_an_encoder_s_padded_positions(is_nested, target):
    norm = randomised(nn.LayerNorm(8))
    encoder = nn.TransformerEncoder(encoder_layer(), 2, norm, is_nested).eval()
    for padding in (PADDING, PADDING.flip(1)):  # eager zeroes only padding that is at the end
        x = torch.randn(2, 5, 8)
        assert_matches_eager(
            lambda x, padding: encoder(x, None, padding), x, padding, target=target
        )


@pytest.mark.parametrize("norm_first", [False, True])
def test_an_encoder_layer_under_autocast(norm_first):
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, norm_first=norm_first).eval()
    with torch.autocast("cpu"):
        assert_matches_eager(layer, torch.randn(2, 5, 8), tolerance=0.03)
