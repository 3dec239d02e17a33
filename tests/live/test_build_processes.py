"""Scans of a build's processes, on a clock that the test moves."""

import sys
from contextlib import closing, contextmanager
from unittest.mock import Mock

import pytest

from ctview.live import procfs
from ctview.live.build.processes import Processes
from ctview.live.sleep import WakeableSleep
from tests.live.watched import started, until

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
