import runpy

import pytest

from support import ROOT

# What each example must have printed by its end.
EXPECTED = {
    "compile_and_profile.py": "cycles",
    "bf16_or_int8.py": "Finding: int8 is",
    "compare_chips.py": "server",
    "custom_kernel.py": "The hand-written kernel is",
    "host_operators.py": "aten._linalg_eigh",
    "generation.py": "cycles a token, the prompt included\ncomplete: True",
    "training.py": "cycles\ncomplete: True",
}


@pytest.mark.filterwarnings("ignore:Tilery leaves")
@pytest.mark.parametrize("name", sorted(p.name for p in (ROOT / "examples/pytorch").glob("*.py")))
def test_example(name, capsys):
    runpy.run_path(str(ROOT / "examples/pytorch" / name), run_name="__main__")
    assert EXPECTED[name] in capsys.readouterr().out


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "finding"),
    [("cheapest_chip.py", "The cheapest has"), ("sram_or_bandwidth.py", "spend on dram.channels")],
)
def test_study(name, finding, capsys, monkeypatch, tmp_path):
    monkeypatch.setattr("sys.argv", [name, str(tmp_path)])
    runpy.run_path(str(ROOT / "examples/studies" / name), run_name="__main__")
    assert finding in capsys.readouterr().out.splitlines()[-1]
