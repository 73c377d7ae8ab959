import subprocess
import sys

from support import ROOT


def check(root, **files):
    for name, text in files.items():
        path = root.joinpath(*name.split("_")).with_suffix(".hpp")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f'#include "{each}.hpp"\n' for each in text.split()))
    command = [sys.executable, ROOT / "scripts/check_includes.py", root]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_circle_of_folders_fails_with_its_includes(tmp_path):
    assert (
        check(tmp_path, a_x="a/y b/x tilery/error", a_y="", b_x="b/c/x", b_c_x="").returncode == 0
    )
    done = check(tmp_path, b_c_x="a/y")
    assert done.returncode == 1
    assert all(f"includes {name}.hpp" in done.stdout for name in ("a/y", "b/x", "b/c/x"))


def test_a_folder_answers_for_those_inside_it(tmp_path):
    assert check(tmp_path, a_x="b/x", b_x="", b_c_x="a/x").returncode == 1
