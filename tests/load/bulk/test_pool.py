import gc
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from ctview.load.bulk import parse_files
from ctview.load.files import load
from ctview.load.options import LoadOptions
from ctview.load.task import LoadTask
from ctview.model.ctv_format import encode
from ctview.model.errors import Cancelled

# So that these tests also hold on a machine with one core.
THREE_CORES = (
    "import ctview.load.bulk.parse_files as w; w.usable_cores = lambda: 3; "
    "from ctview.__main__ import main; main()"
)


@pytest.fixture(autouse=True)
def three_cores(monkeypatch):
    monkeypatch.setattr(parse_files, "usable_cores", lambda: 3)


def fill(build, orders, count=130):
    build.write({f"{n:03}": f"{n + 1} {orders}" for n in range(count)}, padding=150_000)
    return [str(build.folder)]


def until(condition):
    deadline = time.monotonic() + 20
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


def others(build, parent):
    return {pid for pid, _ in build.parses()} - {parent}


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("cache", [True, False])
def test_workers_give_what_one_process_gives_and_print_nothing(build, monkeypatch, capfd, cache):
    gc.collect()  # or files that earlier tests dropped could be closed during this one
    names, descriptors = fill(build, "meet"), psutil.Process().num_fds()
    shared = load(names, LoadOptions(cache=cache))
    helpers = others(build, os.getpid())
    assert helpers and not any(map(psutil.pid_exists, helpers))
    assert psutil.Process().num_fds() == descriptors
    assert capfd.readouterr() == ("", "")
    monkeypatch.setattr(parse_files, "usable_cores", lambda: 1)
    assert encode(shared) == encode(load(names, LoadOptions(cache=False)))


def test_a_worker_that_dies_costs_one_file_and_only_this_time(build, monkeypatch):
    names = fill(build, "meet die")
    profile = load(names)
    lost = sorted(name for pid, name in build.parses() if pid != os.getpid())
    assert lost and len(profile.units) <= 130 - len(lost)
    assert len(profile.units) + len(profile.warnings) == 130
    for name in lost:
        assert any(f"{name}: left out" in w and "died" in w for w in profile.warnings)
    monkeypatch.setattr(parse_files, "usable_cores", lambda: 1)
    again = load(names)
    assert (len(again.units), again.warnings) == (130, [])


@pytest.mark.parametrize("python", ["/nonexistent", "/usr/bin/false"])
def test_everything_loads_where_no_worker_starts(build, monkeypatch, python):
    monkeypatch.setattr(sys, "executable", python)
    profile = load(fill(build, ""))
    assert (len(profile.units), profile.warnings) == (130, [])


def test_cancelling_ends_the_workers(build):
    names = fill(build, "meet hang")
    task = LoadTask(lambda progress: load(names, progress=progress))
    helpers = until(lambda: others(build, os.getpid()))
    until(lambda: any(pid == os.getpid() for pid, _ in build.parses()))
    task.progress.cancel()
    assert isinstance(task.future.exception(20), Cancelled)
    assert not any(map(psutil.pid_exists, helpers))


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_no_worker_outlives_ctview(build, how):
    command = [sys.executable, "-c", THREE_CORES, "report", *fill(build, "meet hang")]
    ctview = subprocess.Popen(
        command, stderr=subprocess.PIPE, preexec_fn=lambda: signal.signal(2, signal.SIG_DFL)
    )
    until(lambda: others(build, ctview.pid))
    helpers = [child.pid for child in psutil.Process(ctview.pid).children()]
    ctview.send_signal(how)
    assert ctview.communicate(timeout=20)[1].strip() == b""
    assert len(helpers) == 2
    until(lambda: all(map(has_ended, helpers)))


def test_workers_start_only_for_work_that_can_be_shared():
    mib = 1 << 20
    assert parse_files.workers_worth_starting([500 * mib]) == 0
    assert parse_files.workers_worth_starting([500 * mib, mib]) == 0
    assert parse_files.workers_worth_starting([mib] * 3) == 0
    assert parse_files.workers_worth_starting([mib] * 100) == 2
