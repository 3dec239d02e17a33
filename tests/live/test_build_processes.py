"""Scans of a build's processes, on a clock that the test moves."""

import os
import subprocess
import sys
from contextlib import closing, contextmanager
from unittest.mock import Mock

import pytest

from ctview.live import procfs
from ctview.live.build.jobs import RecordedJob
from ctview.live.build.processes import Processes
from ctview.live.sleep import WakeableSleep
from tests.live.watched import started, until
from tests.support import need_tool

pytestmark = [
    pytest.mark.real_tools,
    pytest.mark.skipif(sys.platform != "linux", reason="watching needs Linux"),
]

# Runs each line that it is given, and then answers with a dot.
SHELL = "printf .; while read line; do eval $line; printf .; done"
MANY_FAULTS = f"{sys.executable} -c 'a=bytearray(9999999)'"


def answered(shell, line=None):
    if line:
        shell.stdin.write(f"{line}\n".encode())
    assert shell.stdout.read(1) == b"."
    until(lambda: procfs.stat(shell.pid).state == "S")


@contextmanager
def followed_shell():
    now = Mock(return_value=1.0)
    with started("sh", "-c", SHELL) as shell, closing(WakeableSleep()) as sleep:
        answered(shell)
        with closing(Processes(procfs.stat(shell.pid), {}, now, sleep, Mock())) as processes:
            processes.adopt([shell.pid])
            processes.scan()
            yield shell, processes, now


def test_a_sleeper_is_left_unread_and_its_new_child_is_found(monkeypatch):
    with followed_shell() as (shell, processes, now):
        monkeypatch.setattr(procfs, "read", read := Mock(wraps=procfs.read))
        now.return_value += 0.1
        processes.scan()
        assert not [call for call in read.mock_calls if f"/proc/{shell.pid}/" in call.args[0]]
        assert processes.running[shell.pid].seen == now()
        answered(shell, "sleep 60 & true")
        processes.scan()
        try:
            assert len(processes.running[shell.pid].children) == 1
        finally:
            answered(shell, "kill $!")


def test_what_a_sleeper_ran_between_two_scans_counts_as_missed():
    with followed_shell() as (shell, processes, now):
        now.return_value += 0.1
        processes.scan()
        assert not processes.has_missed
        answered(shell, MANY_FAULTS)
        now.return_value += 0.1
        processes.scan()
        assert processes.has_missed


@contextmanager
def waiting_compiler(shell, processes, tmp_path, then=""):
    """Starts a `clang` that takes many faults and exits once the block is left, all unread."""
    clang, gate = tmp_path / "clang", tmp_path / "gate"
    source = """#include <stdio.h>
#include <stdlib.h>
int main(int count, char **words) {
    write(1, ".", 1);
    fgetc(fopen(getenv("GATE"), "r"));
    for (int n = 0; n < 2000; n++) *(volatile char *)malloc(4096) = 1;
}
"""
    command = [need_tool("cc"), "-w", "-include", "unistd.h", "-x", "c", "-", "-o", clang]
    subprocess.run(command, input=source.encode(), check=True)
    os.mkfifo(gate)
    answered(shell, f"GATE={gate} {clang} -c a.c; {then}")
    processes.scan()
    (compiler,) = processes.running[shell.pid].children
    yield compiler
    gate.write_text("")
    answered(shell)


def job_of(process):
    return RecordedJob(process.command, [process])


def test_the_last_faults_of_a_compiler_are_its_own_and_no_missed_job(tmp_path):
    with followed_shell() as (shell, processes, now):
        with waiting_compiler(shell, processes, tmp_path) as compiler:
            before = procfs.stat(shell.pid).reaped.minor
        now.return_value += 0.005
        processes.exited([compiler.stat.pid])
        assert not processes.has_missed
        assert compiler.own.minor == procfs.stat(shell.pid).reaped.minor - before > 2000
        assert "minor_faults" not in job_of(compiler).partial
        assert "peak_memory" in job_of(compiler).partial


def test_faults_that_may_be_an_unseen_job_s_leave_the_compiler_partial(tmp_path):
    with followed_shell() as (shell, processes, now):
        with waiting_compiler(shell, processes, tmp_path, then=MANY_FAULTS) as compiler:
            pass
        now.return_value += 0.1
        processes.scan()
        assert processes.has_missed
        assert job_of(compiler).partial == ["cpu", "minor_faults", "peak_memory"]
