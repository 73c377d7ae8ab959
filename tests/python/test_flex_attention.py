"""`flex_attention` becomes the ordinary graph, and is fused like any other attention."""

import pytest
import torch
from torch.nn.attention.flex_attention import AuxRequest, create_block_mask, flex_attention

from support import assert_matches_eager

pytestmark = pytest.mark.filterwarnings("ignore:flex_attention called without torch.compile")

LENGTH = 256


def attention_kernel(report):
    (kernel,) = (k for k in report["kernels"] if k["name"].startswith("attention"))
    return kernel


def test_a_score_mod_and_packed_documents_with_grouped_heads():
    documents = torch.repeat_interleave(torch.arange(4), torch.tensor([40, 90, 60, 66]))
    slopes = torch.rand(8)

    def score_mod(score, b, h, q, k):
        return 5 * torch.tanh(score / 5) + slopes[h] * (k - q)

    def mask_mod(b, h, q, k):
        return (documents[q] == documents[k]) & (k <= q)

    blocks = create_block_mask(mask_mod, None, None, LENGTH, LENGTH, device="cpu")

    def attend(q, k, v):
        heads = flex_attention(q.transpose(1, 2), k, v, score_mod, blocks, enable_gqa=True)
        return heads.transpose(1, 2).view(2, LENGTH, -1)

    report = assert_matches_eager(
        attend, torch.randn(2, LENGTH, 8, 8), *torch.randn(2, 2, 2, LENGTH, 8), chip="tiny"
    )
    assert attention_kernel(report)["flops"] < 0.35 * (2 * 2 * 8 * LENGTH**2 * 16)


@pytest.mark.long
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-5), (torch.bfloat16, 2e-2)])
def test_a_sliding_window_needs_no_table_and_an_empty_row_is_zero(dtype, tolerance):
    def mask_mod(b, h, q, k):
        return (k < q) & (q - k < 20)

    blocks = create_block_mask(mask_mod, None, None, LENGTH, LENGTH, device="cpu")
    inputs = torch.randn(3, 1, 2, LENGTH, 8, dtype=dtype)
    report = assert_matches_eager(
        lambda *x: flex_attention(*x, block_mask=blocks), *inputs, tolerance=tolerance
    )
    assert len(report["kernels"]) == 1
    assert attention_kernel(report)["mapping"].endswith("skipping masked keys")


@pytest.mark.long
def test_a_bias_from_a_table_and_the_rows_statistics():
    table = torch.randn(2, 39)

    def attend(q, k, v):
        def score_mod(score, b, h, q, k):
            return score + table[h, q - k + 19]

        result, aux = flex_attention(q, k, v, score_mod, return_aux=AuxRequest(lse=True))
        return result, aux.lse

    assert_matches_eager(attend, *torch.randn(3, 1, 2, 20, 8))
