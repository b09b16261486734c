import logging
import os
import signal
import socket
import subprocess
import sys
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import pytest

from depthmark.calibration import InputError
from depthmark.tools.batch import cluster, workers
from depthmark.tools.batch.workers import Workers
from tests.streams import wait_until


def files(count):
    return [SimpleNamespace(path=Path(f"{number}.abs"), number=number) for number in range(count)]


@pytest.fixture
def work():
    """Local, so that workers are sent the function and need not import the tests."""

    def work(file):
        yield file.number, os.getpid()
        if file.number == 3:
            raise InputError(f"{file.path}: cut short")
        if file.number == 5:  # a recording
            yield from ((5 + frame / 100, os.getpid()) for frame in range(1, 30))

    return work


def in_order(count):
    return sorted([*range(count), *(5 + frame / 100 for frame in range(1, 30))])


@pytest.fixture
def always_in_workers(monkeypatch):
    monkeypatch.setattr(workers, "WORTH_WORKERS_BYTES", -1)


def test_a_small_job_starts_no_workers(work, monkeypatch):
    monkeypatch.setattr(workers, "WORTH_WORKERS_S", 600)  # however slow this machine is
    assert {pid for _, pid in Workers(2).map(work, files(9))} == {os.getpid()}


def test_a_job_that_turns_out_long_moves_to_workers_and_keeps_its_order(work, monkeypatch, capsys):
    monkeypatch.setattr(workers, "WORTH_WORKERS_S", 0)
    monkeypatch.setattr(workers, "FILES_AHEAD", 4)
    pool = Workers(2)
    numbers, pids = zip(*pool.map(work, files(40)), strict=True)
    assert list(numbers) == in_order(40)
    assert pids[0] == os.getpid() != pids[-1]
    assert (pool.failures, capsys.readouterr().err) == (1, "depthmark: 3.abs: cut short\n")


@pytest.mark.usefixtures("always_in_workers")
def test_workers_do_not_run_far_ahead_of_a_slow_reader(tmp_path, monkeypatch):
    def work(file):
        (tmp_path / file.path).touch()
        yield file.number

    monkeypatch.setattr(workers, "FILES_AHEAD", 5)
    results = Workers(2).map(work, files(500))
    assert list(islice(results, 12)) == list(range(12))
    wait_until(lambda: len(list(tmp_path.iterdir())) >= 20)
    assert list(islice(results, 8)) == list(range(12, 20))
    results.close()
    assert len(list(tmp_path.iterdir())) == 20


ENDLESS_JOB = """
import contextlib, os, types
from pathlib import Path
from depthmark.tools.batch import workers
from depthmark.tools.interruption import Interruption
workers.WORTH_WORKERS_BYTES = -1
results = workers.Workers(2).map(lambda _: [1], [types.SimpleNamespace(path=Path("a"))] * 10**4)
with Interruption(expected=True), contextlib.closing(results):
    print(next(results), flush=True)
    os.read(0, 1)
"""


@pytest.mark.skipif(os.name != "posix", reason="SIGHUP")
def test_a_hang_up_of_the_whole_job_ends_it_quietly():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", ENDLESS_JOB], process_group=0, **pipes) as job:
        job.stdout.readline()
        os.killpg(job.pid, signal.SIGHUP)
        assert (job.stderr.read(), job.wait()) == (b"", 0)


@pytest.mark.usefixtures("always_in_workers")
def test_a_warning_is_logged_once_whichever_workers_give_it(caplog):
    def work(file):
        logging.getLogger("depthmark").warning("Number %d", file.number // 3)
        yield file.number

    assert list(Workers(2).map(work, files(6))) == list(range(6))
    assert caplog.messages == ["Number 0", "Number 1"]


@pytest.mark.usefixtures("always_in_workers")
def test_a_killed_worker_is_an_error_and_not_a_hang():
    with pytest.raises(InputError, match="a worker was killed"):
        list(Workers(2).map(lambda _: os._exit(1), files(4)))


@pytest.fixture(scope="module")
def scheduler():
    import dask
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": "CRITICAL"}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 1}),
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as local,
    ):
        yield local.scheduler_address


def test_a_cluster_loses_nothing_when_a_worker_is_killed_midway(work, scheduler, tmp_path):
    import psutil

    def fatal_once(file):
        if file.number == 20 and not (victim := tmp_path / "victim").exists():
            victim.write_text(str(os.getpid()))
            psutil.Process().kill()
        yield from work(file)

    pool = Workers(scheduler=scheduler)
    numbers, pids = zip(*pool.map(fatal_once, files(40)), strict=True)
    assert list(numbers) == in_order(40)
    assert pids[numbers.index(20)] not in (os.getpid(), int((tmp_path / "victim").read_text()))
    assert pool.failures == 1


def test_a_file_that_kills_every_worker_is_a_bad_file(scheduler, capsys):
    pool = Workers(scheduler=scheduler)
    assert not list(pool.map(lambda _: os._exit(1), files(1)))
    assert "0.abs: every worker that took this file died" in capsys.readouterr().err


def test_an_absent_scheduler_is_named(work, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_S", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(InputError, match=f"no Dask scheduler answers at {address}"):
            list(Workers(scheduler=address).map(work, files(1)))
