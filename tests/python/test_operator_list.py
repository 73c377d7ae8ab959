"""docs/operators.md says what the code does."""

import runpy

import pytest

from support import ROOT


def test_the_page_is_current():
    script = runpy.run_path(str(ROOT / "scripts" / "operators.py"))
    written = script["PAGE"].read_text()
    if script["VERSION"] not in written:
        pytest.skip("the page lists the operators of another version of PyTorch")
    assert written == script["page"](), "run scripts/operators.py"
