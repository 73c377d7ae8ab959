"""The option for shortcuts. tests/sdk/shortcuts holds them to the detailed model."""

import pytest
import torch

import tilery


def test_a_long_estimate_names_its_shortcuts_and_can_do_without():
    with torch.device("meta"):
        model = torch.nn.Linear(8192, 8192, dtype=torch.bfloat16)
        x = torch.empty(2048, 8192, dtype=torch.bfloat16)
    quick, detailed = (
        tilery.estimate(model, x, chip="server", options={"simulator.shortcuts": each}).to_dict()
        for each in (True, False)
    )
    assert "steady state" in " ".join(quick["notes"])
    assert "steady state" not in " ".join(detailed["notes"])
    assert detailed["workload"]["options"]["simulator.shortcuts"] == "false"
    for key in ("cycles", "energy_joules"):
        assert quick[key] == pytest.approx(detailed[key], rel=0.01)


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("simulator.shortcuts", "is true or false, not 'never'"),
        ("simulator.shortcut", "did you mean simulator.shortcuts"),
    ],
)
def test_a_mistake_in_the_option_is_named(key, message):
    with pytest.raises(tilery.Error, match=message):
        tilery.estimate(torch.nn.ReLU(), torch.ones(4), options={key: "never"})
