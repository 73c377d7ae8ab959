"""Sweeps whose processes die, on this machine and on a Dask cluster of its own."""

import contextlib
import os
import pty
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import tilery
from sweep_support import (
    SMALL,
    has_ended,
    stored_rows,
    wait_for,
    without_host_times,
    worker_processes,
    write_study,
)
from tilery._sweep import store

STUDY = """
    chip = "tiny"
    workloads = [{ model = "mlp", batch = 16 }]
    [space]
    core.count = [1, 2, 3, 4]
    core.matrix.rows = [4, 8, 12, 16]
    core.vector.lanes = [8, 12, 16]
"""
POINTS = 48
# The lanes that are no power of two share one row.
ROWS = 33


@pytest.fixture(name="unbroken", scope="module")
def unbroken_sweep(tmp_path_factory):
    study = write_study(tmp_path_factory.mktemp("unbroken"), STUDY)
    return study, tilery.sweep(study)


def assert_same_rows(sweep, unbroken):
    assert sweep.to_csv() == unbroken.to_csv()
    assert without_host_times(sweep.to_dict()) == without_host_times(unbroken.to_dict())


def test_a_killed_sweep_resumes_without_losing_or_repeating_a_point(unbroken, tmp_path):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "tilery", "sweep", unbroken[0], "--out", tmp_path, "--jobs=1"]
    terminal = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen(command, stderr=theirs, env=terminal) as process:
        os.close(theirs)
        os.set_blocking(ours, False)
        screen = bytearray()

        def has_started():
            with contextlib.suppress(BlockingIOError):
                screen.extend(os.read(ours, 65536))
            return len(stored_rows(tmp_path)) > 3

        def find_worker():
            has_started()  # a full terminal would hold the sweep up
            return stored_rows(tmp_path) and worker_processes(process.pid)

        (worker,) = wait_for(find_worker)
        wait_for(has_started)
        worker.suspend()  # the sweep stays midway from here on
        wait_for(lambda: has_started() and f" of {POINTS} points".encode() in screen)
        process.kill()
    os.close(ours)
    with contextlib.suppress(psutil.NoSuchProcess):
        worker.resume()
    wait_for(lambda: has_ended(worker))

    before = stored_rows(tmp_path)
    assert len(before) < ROWS
    assert "UNFINISHED" in str(tilery.Sweep.load(tmp_path))
    assert_same_rows(tilery.sweep(unbroken[0], tmp_path), unbroken[1])
    after = stored_rows(tmp_path)
    assert len(after) == ROWS
    assert before.items() <= after.items()


def test_a_killed_worker_costs_no_row(unbroken, tmp_path):
    def kill_one():
        (worker,) = wait_for(lambda: stored_rows(tmp_path) and worker_processes())
        wait_for(lambda: len(stored_rows(tmp_path)) > 2)
        worker.kill()

    with ThreadPoolExecutor() as threads:
        killed = threads.submit(kill_one)
        assert_same_rows(tilery.sweep(unbroken[0], tmp_path, jobs=1), unbroken[1])
        killed.result()
    assert worker_processes() == []


def test_crashes_and_timeouts_are_recorded_and_can_be_retried(tmp_path, monkeypatch):
    """Workers start with this file, which makes them crash on one chip and hang on another."""
    (tmp_path / "sitecustomize.py").write_text(
        "import os, time\n"
        "from tilery._sweep import job\n"
        "usual = job.perform\n"
        "def perform(work, replay):\n"
        "    if 'core.count = 2' in work.chip: os.kill(os.getpid(), 11)\n"
        "    if 'core.count = 3' in work.chip: open(__file__ + '.hung', 'w'), time.sleep(999)\n"
        "    return usual(work, replay)\n"
        "job.perform = perform\n"
    )
    text = "workloads = ['mlp']\ntimeout = '1 h'\nspace.core.count = [1, 2, 3, 4]"
    study, hung = write_study(tmp_path, text), tmp_path / "sitecustomize.py.hung"

    class Alarm(threading.Timer):
        """The hour passes as soon as the worker hangs."""

        def run(self):
            assert self.interval == 3600
            while not self.finished.wait(0.01):
                if hung.exists():
                    hung.unlink()
                    self.function()

    def outcomes(**options):
        points = tilery.sweep(study, jobs=1, **options).to_dict(reports=False)["points"]
        return [(point["status"], point["reason"]) for point in points]

    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        patch.setattr(threading, "Timer", Alarm)
        first = outcomes()
    assert [status for status, _ in first] == ["ok", "crashed", "timeout", "ok"]
    assert f"signal {signal.SIGSEGV}" in first[1][1]
    assert "longer than the timeout" in first[2][1]
    assert outcomes() == first
    assert outcomes(retry=True) == [("ok", "")] * 4


def test_a_longer_timeout_runs_a_late_point_again(tmp_path):
    for timeout, status in [("1 ns", "timeout"), ("1 h", "ok")]:
        sweep = tilery.sweep(write_study(tmp_path, f"workloads = ['mlp']\ntimeout = '{timeout}'"))
        assert sweep.to_dict()["points"][0]["status"] == status


def test_one_sweep_at_a_time_writes_to_a_folder(tmp_path):
    with store.writing(tmp_path / "a"), pytest.raises(tilery.Error, match="another sweep"):
        tilery.sweep(write_study(tmp_path, SMALL), tmp_path / "a")


@pytest.fixture(name="cluster")
def dask_cluster(tmp_path):
    """A scheduler and two workers, each a process that listens on loopback alone."""
    from distributed import Client

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address = f"tcp://127.0.0.1:{port}"
    local = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    worker = ["worker", address, "--nthreads=1", "--no-nanny", f"--local-directory={tmp_path}"]
    with contextlib.ExitStack() as stack:
        processes = []
        for kind, *flags in (["scheduler", f"--port={port}"], worker, worker):
            command = [sys.executable, "-m", f"distributed.cli.dask_{kind}", *flags, *local]
            processes.append(stack.enter_context(subprocess.Popen(command)))
            stack.callback(processes[-1].kill)
        with Client(address, timeout=300, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=300)
        yield address, processes


def test_dask_gives_the_same_rows_even_when_a_worker_dies(unbroken, cluster, report, tmp_path):
    address, (scheduler, *workers) = cluster
    study, expected = unbroken
    remote = tilery.sweep(study, tmp_path / "a", scheduler=address)
    assert_same_rows(remote, expected)
    last = remote.to_dict()["points"][-1]["report"]
    keys = "core.count=4", "core.matrix.rows=16", "core.vector.lanes=16"
    command = report("estimate", "mlp", "--batch=16", "--chip=tiny", *(f"--set={x}" for x in keys))
    assert (last["cycles"], last["kernels"]) == (command["cycles"], command["kernels"])
    (doomed,), (_,) = (worker_processes(worker.pid) for worker in workers)

    def kill_midway(victim, folder, rows):
        wait_for(lambda: len(stored_rows(folder)) >= rows)
        assert len(stored_rows(folder)) < ROWS
        victim.kill()

    # Its process is stopped, so the worker holds an unfinished point when it dies.
    doomed.suspend()
    with ThreadPoolExecutor() as threads:
        killed = threads.submit(kill_midway, workers[0], tmp_path / "b", 4)
        assert_same_rows(tilery.sweep(study, tmp_path / "b", scheduler=address), expected)
        killed.result()
        with contextlib.suppress(psutil.NoSuchProcess):
            doomed.resume()
        wait_for(lambda: has_ended(doomed))

        (last,) = worker_processes(workers[1].pid)
        last.suspend()
        killed = threads.submit(kill_midway, scheduler, tmp_path / "c", 1)
        with pytest.raises(tilery.Error, match=r"Dask cluster .* Finished points are kept"):
            tilery.sweep(study, tmp_path / "c", scheduler=address)
        killed.result()
        last.kill()


def test_a_scheduler_that_does_not_answer(tmp_path, monkeypatch):
    monkeypatch.setattr("tilery._sweep.cluster._CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(tilery.Error, match="cannot reach the Dask scheduler"):
            tilery.sweep(write_study(tmp_path, SMALL), scheduler=address)
