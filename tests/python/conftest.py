import os
import signal

import pytest
import torch

# No test, and no process that one starts, reads or fills the user's cache of executables.
os.environ["TILERY_CACHE_MIB"] = "0"
# A shell starts a background job with Ctrl-C ignored, which the processes under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def fresh_start():
    torch.compiler.reset()
    torch.manual_seed(0)


@pytest.fixture(params=["cpu", "sim"])
def target(request):
    return request.param
