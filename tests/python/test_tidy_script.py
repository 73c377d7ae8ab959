"""Batching and remembering passes must not let scripts/tidy.py miss a finding, or invent one."""

import json
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "scripts" / "tidy.py"
SETTINGS = """
Checks: '-*,modernize-use-nullptr,misc-unused-using-decls'
WarningsAsErrors: '*'
HeaderFilterRegex: '.*'
"""


def tidy(folder: Path, texts: dict[str, str]) -> tuple[int, str]:
    (folder / ".clang-tidy").write_text(SETTINGS)
    for name, text in texts.items():
        (folder / name).write_text(text)
    commands = [
        {"directory": str(folder), "file": str(file), "command": f"c++ -w -o a.o -c '{file}'"}
        for file in folder.glob("*.cpp")
    ]
    (folder / "compile_commands.json").write_text(json.dumps(commands))
    done = subprocess.run(
        [sys.executable, SCRIPT, folder, *folder.glob("*.?pp")], capture_output=True, text=True
    )
    return done.returncode, done.stdout


def test_files_may_share_private_names(tmp_path: Path) -> None:
    status, output = tidy(tmp_path, {f"{name}.cpp": "static int same;" for name in "abc"})
    assert (status, output) == (0, "clang-tidy: 3 of 3 files checked, 0 failed\n")


def test_findings_are_reported_at_their_own_line_until_fixed(tmp_path: Path) -> None:
    texts = {
        "a.cpp": "int a;",
        "b.cpp": "\nint* b = 0;",
        "c.cpp": "namespace n { int f(); }\nusing n::f;",
    }
    for checked in (3, 2):
        status, output = tidy(tmp_path, texts)
        assert status == 1
        assert "b.cpp:2:10: error: use nullptr" in output
        assert "c.cpp:2:10: error: using decl 'f' is unused" in output
        assert f"{checked} of 3 files checked, 2 failed" in output


def test_a_changed_header_is_checked_again(tmp_path: Path) -> None:
    texts = {"a.cpp": '#include "a.hpp"', "b.cpp": "int b;", "a.hpp": "inline int* a;"}
    assert tidy(tmp_path, texts)[0] == 0
    status, output = tidy(tmp_path, {"a.hpp": "inline int* a = 0;"})
    assert status == 1
    assert "a.hpp:1:17: error: use nullptr" in output
