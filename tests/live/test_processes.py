import os
import shutil
import subprocess
import sys
import threading

import pytest

from ctview.live import processes, procfs
from ctview.live.processes import find_process, list_processes, process_named
from ctview.model.errors import CtviewError
from ctview.record.attach_list import running_processes
from tests.live.watched import COUNTED, compiled, ready, started, until, until_zombie
from tests.support import ctview, ctview_json, sample

pytestmark = pytest.mark.real_tools


@pytest.fixture(scope="module")
def counted(tmp_path_factory):
    return compiled(COUNTED, tmp_path_factory.mktemp("counted"))


def refusal(text):
    with pytest.raises(CtviewError) as caught:
        find_process(str(text))
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_by_id_and_by_an_awkward_name(counted):
    name = f") R ({os.getpid()}"
    with ready(counted, "idle", name) as process:
        assert find_process(name) == find_process(str(process.pid)) == process.pid
        (listed,) = (info.stat for info, _ in list_processes() if info.stat.pid == process.pid)
        assert listed.command == name and listed.own.minor > 3000 and listed.rss > 0
        with ready(counted, "idle", name) as twin:
            message = refusal(name)
            assert "2 processes" in message and f"{twin.pid} (" in message
            twin.kill()
            until_zombie(twin.pid)
            assert find_process(name) == process.pid
            assert "zombie" in refusal(twin.pid)
            assert twin.pid not in [info.stat.pid for info, _ in list_processes()]


def test_the_list_shows_what_each_process_is_doing_now(counted):
    faulting = "import mmap\nprint(flush=True)\nwhile 1: mmap.mmap(-1, 4096)[0] = 1"
    with ready(counted, "idle") as idle, started(sys.executable, "-c", faulting) as busy:
        busy.stdout.readline()
        sheet = running_processes()
    cpu, faults = (dict(zip(sheet.keys, c.values, strict=True)) for c in sheet.columns[:2])
    assert cpu[idle.pid] == faults[idle.pid] == 0  # for all its 3,000 earlier faults
    assert 0 < cpu[busy.pid] <= 105 and faults[busy.pid] > 100


def test_a_name_longer_than_the_kernel_keeps(counted, tmp_path):
    program = shutil.copy(counted, tmp_path / f"{os.getpid()}-a-rather-long-name")
    with ready(program, "idle") as process:
        assert find_process(program.name) == find_process(str(program)) == process.pid
        assert "no process is named" in refusal(program.name + "2")


def test_a_bare_name_attaches_only_if_it_is_exact_and_no_file(counted, tmp_path):
    name = f"srv{os.getpid()}"
    program, watch = shutil.copy(counted, tmp_path / name), ["--duration", 0.1, "--json"]
    (folder := tmp_path / "elsewhere").mkdir()
    with ready(program, "idle") as process:
        assert ctview_json(name, *watch, cwd=folder)["timelines"][0]["pid"] == process.pid
        for typo in (name[:-1], name.upper(), f"{name}.ctv", f"./{name}", f"{folder}/{name}"):
            assert process_named(typo) is None
        assert "no such file" in ctview(name[:-1], *watch, cwd=folder).stderr.lower()
        with ready(program, "idle") as twin:
            done = ctview(name, *watch, cwd=folder)
            assert done.returncode == 2
            assert f"{process.pid} (" in done.stderr and f"{twin.pid} (" in done.stderr
        shutil.copy(sample("gprof"), folder / name)
        assert ctview_json(name, *watch, cwd=folder)["formats"] == ["gprof"]


def test_a_server_and_its_children_of_the_same_name_are_one():
    name = f"pg{os.getpid()}"
    script = (
        f"import os; open('/proc/self/comm', 'w').write('{name}'); os.fork(); os.fork()\n"
        "os.write(1, b'\\n'); os.read(0, 1)"
    )
    with started(sys.executable, "-c", script) as server:
        assert all(server.stdout.readline() for _ in range(4))
        assert process_named(name) == find_process(name) == server.pid
        server.stdin.close()


def test_a_bare_name_is_never_what_started_ctview(tmp_path):
    shell = shutil.copy("/bin/sh", tmp_path / f"sh{os.getpid()}")
    (folder := tmp_path / "elsewhere").mkdir()
    line = f"'{sys.executable}' -m ctview {shell.name} --duration 0.1 --json; exit $?"
    done = subprocess.run([shell, "-c", line], cwd=folder, capture_output=True, text=True)
    assert "no such file" in done.stderr.lower()


def test_a_thread_leads_to_its_process():
    script = "import threading; threading.Thread(target=input).start()"
    with started(sys.executable, "-c", script) as process:
        until(lambda: procfs.stat(process.pid).threads == 2)
        (thread,) = set(procfs.thread_ids(procfs.stat(process.pid))) - {process.pid}
        assert find_process(str(thread)) == process.pid


@pytest.mark.parametrize("text", ["0", "4194305", "9" * 19, "9" * 5000, "", "-1", "²", "a\nb"])
def test_no_such_process(text):
    assert refusal(text).startswith("no process")


def test_never_ctview_itself():
    assert "itself" in refusal(os.getpid())
    assert "itself" in refusal(threading.get_native_id())
    assert os.getpid() not in [info.stat.pid for info, _ in list_processes()]


def test_a_kernel_thread(counted, monkeypatch):
    """A container shows none, so one of our own processes is given the flag."""
    real = procfs.read

    def flagged(path):
        text = real(path)
        if path != f"/proc/{process.pid}/stat":
            return text
        fields = text.split()
        fields[8] = b"2129984"  # kthreadd's flags
        return b" ".join(fields)

    with ready(counted, "idle") as process:
        monkeypatch.setattr(procfs, "read", flagged)
        assert "kernel thread" in refusal(process.pid)
        assert process.pid not in [info.stat.pid for info, _ in list_processes()]


def test_another_users_process(counted, monkeypatch):
    real, stranger = procfs.read, os.geteuid() + 1
    with ready(counted, "idle") as process:
        monkeypatch.setattr(os, "geteuid", lambda: stranger)
        monkeypatch.setattr(procfs, "read", lambda path: None if "maps" in path else real(path))
        assert refusal(process.pid).startswith(f"no permission to watch process {process.pid}")


def test_not_linux(monkeypatch):
    monkeypatch.setattr(processes.sys, "platform", "darwin")
    assert "needs Linux" in refusal(1)
