import os

import pytest
import torch

# No test, and no process that one starts, reads or fills the user's cache of executables.
os.environ["TILERY_CACHE_MIB"] = "0"


@pytest.fixture(autouse=True)
def fresh_start():
    torch.compiler.reset()
    torch.manual_seed(0)


@pytest.fixture(params=["cpu", "sim"])
def target(request):
    return request.param
