"""Compiling and running again and again."""

import ctypes
import gc
import itertools
import json
import subprocess
import sys

import pytest
import torch

import tilery


class MallocInfo(ctypes.Structure):
    _fields_ = [("counts", ctypes.c_size_t * 10)]


def held():
    """Bytes on the C heap, and blocks on Python's."""
    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = MallocInfo
    counts = mallinfo().counts
    hblkhd, uordblks = counts[4], counts[7]
    return hblkhd + uordblks, sys.getallocatedblocks()


def growth(cycle, count, warming=30):
    """For each cycle, once the caches are warm."""
    for _ in range(warming):
        cycle()
    before = held()
    for _ in range(count):
        cycle()
    return [(now - then) / count for now, then in zip(held(), before, strict=True)]


@pytest.mark.long
def test_a_thousand_new_executables_keep_nothing():
    """PyTorch traces once. There are more shapes than a graph keeps, so each is compiled again."""
    model, rows = torch.nn.Linear(64, 64), itertools.cycle(range(2, 302))
    on_chip = torch.compile(model, backend="tilery", dynamic=True)

    def cycle():
        x = torch.randn(next(rows), 64)
        with torch.no_grad(), tilery.profile() as run:
            y = on_chip(x)
        torch.testing.assert_close(y, model(x))
        assert run.report.to_dict()["cache_misses"] == 1

    kept_bytes, kept_blocks = growth(cycle, 1200, warming=600)
    assert kept_bytes < 1000
    assert kept_blocks < 1


def compile_and_run(backend):
    torch.compiler.reset()
    model, x = torch.nn.Linear(64, 64), torch.randn(8, 64)
    with torch.no_grad():
        torch.testing.assert_close(torch.compile(model, backend=backend)(x), model(x))


def profiled():
    with tilery.profile() as run:
        compile_and_run("tilery")
    assert run.report.cycles > 0


@pytest.mark.long
def test_a_thousand_compilations_keep_no_more_than_pytorchs_own():
    """In a new process: here, what earlier tests left could be freed while one side is measured."""
    printed = subprocess.check_output([sys.executable, __file__])
    (their_bytes, their_blocks), (our_bytes, our_blocks) = json.loads(printed)
    print(f"{our_bytes=} {their_bytes=} {our_blocks=} {their_blocks=}")
    # A weight of this model is 16,384 bytes, and its graph hundreds of blocks.
    assert our_bytes < their_bytes + 1000
    assert our_blocks < their_blocks + 10


if __name__ == "__main__":
    print(json.dumps([growth(lambda: compile_and_run("aot_eager"), 200), growth(profiled, 1000)]))
