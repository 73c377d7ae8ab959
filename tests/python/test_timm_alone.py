import subprocess
import sys

import pytest

PROGRAM = """
import importlib.util, sys
from tilery._workloads.models import timm_alone

timm_alone.install()
import timm, torch

assert timm.create_model("resnet10t", num_classes=7)(torch.randn(2, 3, 32, 32)).shape == (2, 7)
assert "torchvision" not in sys.modules and importlib.util.find_spec("torchvision") is None
timm.data.create_transform(32)
"""


def test_timm_builds_models_without_torchvision_and_says_what_needs_it():
    if subprocess.run([sys.executable, "-c", "import torchvision"], check=False).returncode == 0:
        pytest.skip("torchvision is installed")
    result = subprocess.run(
        [sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=False
    )
    assert "needs torchvision, which is not installed" in result.stderr.splitlines()[-1]
