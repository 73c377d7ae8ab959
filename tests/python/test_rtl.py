"""The target `rtl` from Python. Only the stock `tiny` core is ever built."""

import json
import os
import signal
import subprocess
import sys

import pytest
import torch

import tilery
from tilery._cli.main import main


def on(target, model, chip="tiny"):
    return torch.compile(model, backend="tilery", options={"chip": chip, "target": target})


@pytest.mark.parametrize("cores", [1, 2])
def test_rtl_gives_the_simulators_bytes(cores):
    model = torch.nn.Sequential(torch.nn.Linear(20, 24), torch.nn.GELU(), torch.nn.Softmax(-1))
    chip = tilery.Chip.load("tiny").replace({"core.count": cores})
    x = torch.randn(19, 20)
    with torch.no_grad():
        result = on("rtl", model, chip)(x)
        assert torch.equal(result, on("sim", model, chip)(x))
        torch.testing.assert_close(result, model(x))


def test_the_command_line_runs_on_rtl(capsys):
    assert main(["run", "mlp", "--batch", "1", "--chip", "tiny", "--target", "rtl", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["target"] == "rtl"
    assert report["complete"]
    assert report["cycles"] > 0


def test_a_chip_that_is_too_large_is_refused(capsys):
    assert main(["run", "mlp", "--chip", "server", "--target", "rtl"]) == 2
    assert "'server' is too large for the target 'rtl'" in capsys.readouterr().err


def test_a_missing_verilator_is_named(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert main(["run", "mlp", "--chip", "tiny", "--target", "rtl"]) == 2
    assert "sudo apt-get install verilator" in capsys.readouterr().err


def test_a_build_shows_progress_and_ctrl_c_stops_it(tmp_path):
    os.mkfifo(tmp_path / "alive")
    verilator = tmp_path / "verilator"
    verilator.write_text(
        '#!/bin/sh\n[ "$1" = --version ] && echo Verilator 5.006 && exit\n'
        f'exec sleep 1000 > "{tmp_path}/alive"\n'
    )
    verilator.chmod(0o700)
    environment = {
        **os.environ,
        "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}",
        "TILERY_CACHE_DIR": str(tmp_path),
        "TERM": "xterm",
    }
    command = [sys.executable, "-m", "tilery", "run", "mlp", "--chip", "tiny", "--target", "rtl"]
    ours, theirs = os.openpty()
    with subprocess.Popen(command, stderr=theirs, env=environment) as process:
        os.close(theirs)
        try:
            screen = b""
            while b"build RTL" not in screen:
                screen += os.read(ours, 4096)
            with (tmp_path / "alive").open() as alive:
                process.send_signal(signal.SIGINT)
                assert process.wait() == 130
                assert alive.read() == ""  # it ends only once the tool is gone
        finally:
            process.kill()
            os.close(ours)
