"""Installing outside the checkout, and what is said when the system lacks a package."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

import tilery
from support import ROOT, run


@pytest.mark.long
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_a_fresh_environment_runs_and_verifies(route, tmp_path):
    """The git route installs the last commit, without changes in the working tree."""
    tools = tmp_path / "un environnement/bin"
    run(sys.executable, "-m", "venv", tools.parent, cwd=tmp_path)
    path = os.pathsep.join([str(tools), str(Path(shutil.which("cmake")).parent), os.defpath])
    # With the compiler spelt as in the tests' build, ccache has most of the objects.
    fresh = {"PATH": path, "CXX": "c++", "TILERY_CACHE_DIR": str(tmp_path / "cache")}

    def call(*command):
        return run(*command, cwd=tmp_path, **fresh).stdout

    call("pip", "install", re.search(r"torch==\S+", (ROOT / "scripts/setup").read_text())[0])
    source = f"git+{ROOT.as_uri()}"
    if route == "wheel":
        build = f"--config-settings=build-dir={ROOT}/build/wheel"
        call("pip", "wheel", "--no-deps", build, "--wheel-dir", tmp_path, ROOT)
        (source,) = tmp_path.glob("*.whl")
    call("pip", "install", source)

    assert str(tools.parent) in call("python", "-c", "import tilery; print(tilery.__file__)")
    report = json.loads(call("tilery", "run", "resnet18", "--json", "--html", "run.html"))
    assert report["complete"]
    assert report["check"]["passed"]
    assert json.loads(call("tilery", "verify", "mlp", "--chip", "tiny", "--json"))["identical"]
    assert "--chip" in call("tilery-cc", "--help")


def test_a_missing_library_is_named_with_its_command(tmp_path):
    package, native = tmp_path / "tilery", Path(tilery._native.__file__)
    (package / "_base").mkdir(parents=True)
    for name in ("__init__.py", "_base/__init__.py", "_base/libraries.py"):
        shutil.copy(Path(tilery.__file__).parent / name, package / name)
    (package / native.name).write_bytes(native.read_bytes().replace(b"libfmt.so.", b"libfmt.no."))
    message = run(sys.executable, "-c", "import tilery", cwd=tmp_path, status=1).stderr
    assert "needs the system library libfmt.no." in message
    assert re.search("sudo apt-get install .*libfmt-dev", message)


def test_a_build_names_every_missing_package(tmp_path):
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("fmt", "hwy", "Python")]
    message = run("cmake", ROOT, "-DTILERY_PYTHON=ON", *hidden, cwd=tmp_path, status=1).stderr
    assert "sudo apt-get install libfmt-dev libhwy-dev python3-dev" in message


def test_a_build_names_a_missing_compiler(tmp_path):
    (tmp_path / "self.cmake").write_text("message(${CMAKE_COMMAND})")  # past any wrapper script
    command = run("cmake", "-P", "self.cmake", cwd=tmp_path).stderr.strip()
    message = run(command, ROOT, cwd=tmp_path, status=1, PATH=str(tmp_path), CXX="").stderr
    assert "sudo apt-get install g++" in message
