"""A tensor whose values eager refuses is refused, and the message names the value's use."""

import pytest
import torch
from torch import tensor
from torch.nn import functional

import tilery
from support import assert_matches_eager, compiled

BCE = functional.binary_cross_entropy
HALF = torch.full([2], 0.5)
REFUSED = {
    "input": ("between 0 and 1", BCE, tensor([0.5, 1.5]), HALF),
    "nan": ("between 0 and 1", BCE, tensor([0.5, torch.nan]), HALF),
    "target": ("between 0 and 1", BCE, HALF, tensor([0.5, -1e-9]), HALF),
    "label": ("target", functional.multilabel_margin_loss, HALF, tensor([-1, 2])),
    "quantile": ("between 0 and 1", torch.quantile, HALF, tensor([-0.5])),
    "fill": ("overflows", torch.masked_fill, HALF.char(), HALF > 0, tensor(300)),
    "two_axes": ("index 7 ", lambda x, i: x[i, i], torch.eye(3), tensor([7])),
    "class": ("index 5 ", functional.nll_loss, torch.eye(3), tensor([0, 5, 1])),
    "chance": ("bernoulli", torch.bernoulli, tensor([1.5])),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_eager_refuses_raises(name, target):
    message, function, *args = REFUSED[name]
    with pytest.raises((RuntimeError, IndexError)):
        function(*args)
    with pytest.raises((tilery.Error, RuntimeError), match=message):
        compiled(lambda *args: function(*args), target=target)(*args)


def test_probabilities_at_the_ends_and_any_weight_are_taken(target):
    def function(x, y, weight):
        return BCE(x, y), BCE(x, y, weight, reduction="none"), BCE(x[:0], y[:0])

    x, y = tensor([0, 1, 0.3]), tensor([1, 1, 0.2])
    assert_matches_eager(function, x, y, tensor([2, torch.inf, torch.nan]), target=target)
