"""A step's work on the host follows what it changes, and still no change is missed."""

import mmap
import os

import pytest
import torch
import transformers
from torch import nn
from torch.testing import assert_close

import tilery
from sample_models import Cache
from support import compiled, on_host, unshared
from tilery import _native
from tilery._frontends.torch.execution.runtime import Runtime

LENGTH = 4096  # so that the cache spans many pages


def arguments(position):
    return torch.tensor([position]), torch.randn(2, 1, 16)


def traffic(runtime):
    native = runtime.native
    return torch.tensor([native.uploaded_bytes, native.returned_bytes, native.compared_bytes])


def third_step(capacity, chips, runtimes):
    """The bytes sent, returned and compared, and those of the largest tensor that it makes."""
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=64,
        hidden_size=64,
        intermediate_size=64,
        num_hidden_layers=1,
        num_attention_heads=2,
        max_position_embeddings=32768,
    )
    model = transformers.LlamaModel(config).eval()
    caches = [transformers.StaticCache(config, max_cache_len=capacity) for _ in range(2)]
    for cache in caches:
        model(torch.tensor([[1, 2, 3]]), None, None, cache)

    def step(token, cache=caches[0]):
        return model(token, None, None, cache).last_hidden_state

    torch.compiler.reset()
    run = compiled(
        step, chip=unshared("server"), strict=True, num_chips=chips, parallel=f"tp={chips}"
    )
    for token in torch.arange(3).view(3, 1, 1):
        before = [traffic(each) for each in runtimes]
        with torch.profiler.profile(profile_memory=True) as profile:
            y = run(token)
        assert_close(y, step(token, caches[1]), atol=1e-4, rtol=1e-4)
    ours, theirs = ([(x.keys, x.values) for x in cache.layers] for cache in caches)
    assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    made = max(event.cpu_memory_usage for event in profile.events())
    return [*(traffic(runtimes[-1]) - before[-1]).tolist(), made]


@pytest.fixture
def runtimes(monkeypatch):
    """Holds the one that launched last."""
    found, launch = [], Runtime.launch

    def noting(self, *rest):
        found[:] = [self]
        return launch(self, *rest)

    monkeypatch.setattr(Runtime, "launch", noting)
    return found


@pytest.mark.parametrize("chips", [1, 2])
@torch.no_grad()
def test_a_token_costs_the_same_bytes_at_any_capacity(chips, runtimes):
    small, large = (third_step(capacity, chips, runtimes) for capacity in (256, 32768))
    assert large[:2] == small[:2]
    assert large[1] < 2048  # of 16 MiB
    assert large[3] == small[3]
    if _native.can_watch_writes():
        # A page for each row and for each tensor's ends, beside the small weights.
        assert large[2] <= small[2] + 8 * mmap.PAGESIZE


def write_through_data(rows, _):
    rows.data[1, 3, 5] += 1


def write_through_numpy(rows, _):
    rows.numpy()[1, 2, 0] += 1


def write_first_element(rows, _):
    rows.numpy()[0, 0, 0] += 1


def write_in_the_kernel(rows, folder):
    (folder / "row").write_bytes(torch.randn(16).numpy().tobytes())
    with (folder / "row").open("rb", buffering=0) as file:
        file.readinto(memoryview(rows.numpy()[1, 1]).cast("B"))


@pytest.mark.parametrize(
    "write", [write_through_data, write_through_numpy, write_first_element, write_in_the_kernel]
)
def test_every_kind_of_write_is_seen_by_every_device(write, tmp_path):
    model, reference = Cache(LENGTH), Cache(LENGTH)
    runs = [compiled(model, chip=unshared(name)) for name in ("edge", "tiny")]
    for position in range(4):
        for run in runs:
            inputs = arguments(3000 + position)
            assert_close((run(*inputs), model.rows), (reference(*inputs), reference.rows))
        if position:
            write(model.rows, tmp_path)
            reference.rows.copy_(model.rows)


@pytest.mark.parametrize("access", [mmap.ACCESS_WRITE, mmap.ACCESS_COPY])
def test_a_write_to_the_file_behind_a_weight_is_seen(access, tmp_path):
    path, row = tmp_path / "weight", torch.tensor([2000])
    path.write_bytes(bytes(LENGTH * 64))
    model = nn.Embedding(LENGTH, 16)
    with path.open("r+b", buffering=0) as file:
        memory = mmap.mmap(file.fileno(), 0, access=access)
        model.weight = nn.Parameter(torch.frombuffer(memory, dtype=torch.float32).view(-1, 16))
        run = compiled(model.requires_grad_(False))
        for value in (0.0, 0.0, 1.0):
            os.pwrite(file.fileno(), torch.full([16], value).numpy().tobytes(), 2000 * 64)
            assert (run(row) == value).all()


def test_pages_that_are_given_back_are_seen():
    memory = mmap.mmap(-1, LENGTH * 64, mmap.MAP_PRIVATE)
    model, row = nn.Embedding(LENGTH, 16), torch.tensor([2000])
    model.weight = nn.Parameter(torch.frombuffer(memory, dtype=torch.float32).view(-1, 16).fill_(1))
    run = compiled(model.requires_grad_(False))
    assert all(run(row).all() for _ in range(2))
    memory.madvise(mmap.MADV_DONTNEED)
    assert not run(row).any()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_sees_its_own_writes():
    model = Cache(LENGTH)
    run = compiled(model)

    def sees_a_write():
        model.rows.numpy()[1, 0] += 1
        return torch.equal(run(*arguments(9)), model.rows[:, :4].sum(1))

    assert all(sees_a_write() for _ in range(2))
    if (child := os.fork()) == 0:
        try:
            os._exit(0 if all(sees_a_write() for _ in range(3)) else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert sees_a_write()


@pytest.mark.filterwarnings("ignore:Tilery leaves")
def test_a_call_that_fails_after_its_update_leaves_the_state_as_it_was():
    def step(model, position, row, index):
        return on_host(model(position, row))[index]

    model, reference, run = Cache(LENGTH), Cache(LENGTH), compiled(step)
    for position in range(3):
        inputs = *arguments(position), torch.tensor([1])
        assert_close(run(model, *inputs), step(reference, *inputs))
        with pytest.raises(tilery.Error, match="range"):
            run(model, *arguments(3), torch.tensor([2]))
        assert_close(model.rows, reference.rows)


@pytest.mark.parametrize("dtype", [torch.int64, torch.bfloat16])
@pytest.mark.parametrize("chips", [1, 2])
def test_columns_of_state_come_back(dtype, chips):
    model = nn.Module()
    model.register_buffer("table", torch.zeros(6, 3000, dtype=dtype))
    expected = model.table.clone()
    run = compiled(
        lambda at, column: model.table.index_copy_(1, at, column)[:, :2] + 1,
        chip="server",
        num_chips=chips,
    )
    for at in torch.tensor([[0], [2999], [1500], [63]]):
        column = torch.randint(-99, 99, (6, 1)).to(dtype)
        run(at, column)
        assert torch.equal(model.table, expected.index_copy_(1, at, column))
