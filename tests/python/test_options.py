"""The chip that runs is the one the options name, whatever Dynamo has cached."""

import pytest
import torch

import tilery
from support import compiled, profiled

X = torch.ones(4)


def cores(run, x=X):
    return profiled(run, x)[1]["chip"]["core"]["count"]


def with_cores(count):
    return tilery.Chip.load("tiny").replace({"core.count": count})


def double(x):
    return x * 2


def test_a_sweep_that_changes_one_dictionary():
    options = {}
    for count in range(1, 11):
        options["chip"] = with_cores(count)
        assert cores(torch.compile(double, backend="tilery", options=options)) == count


def test_a_sweep_of_isolated_compilations():
    for count in range(1, 11):
        options = {"chip": with_cores(count)}
        run = torch.compile(double, backend="tilery", options=options, isolate_recompiles=True)
        assert cores(run) == count


def test_an_edited_chip_file_is_read_again(tmp_path):
    path = tmp_path / "chip.toml"
    for count in (1, 2):
        path.write_text(with_cores(count).to_toml())
        assert cores(compiled(double, chip=path)) == count
    path.write_text("core.count = ")
    with pytest.raises(tilery.Error, match=r"chip\.toml"):
        compiled(double, chip=path)(X)


@pytest.mark.parametrize("moves", [False, True], ids=["deleted", "other_directory"])
def test_a_model_outlives_its_chip_file(moves, tmp_path, monkeypatch):
    path = tmp_path / "chip.toml"
    path.write_text(with_cores(3).to_toml())
    monkeypatch.chdir(tmp_path)
    run = compiled(double, chip="chip.toml")
    assert cores(run) == 3
    if moves:
        monkeypatch.chdir(tmp_path.parent)
    else:
        path.unlink()
    with pytest.warns(UserWarning, match="is gone"):
        assert (cores(run), cores(run, torch.ones(2, 2))) == (3, 3)
    torch.compiler.reset()
    with pytest.raises(tilery.Error, match=r"chip\.toml"):
        run(X)
