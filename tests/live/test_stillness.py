"""A process that does not run is not read again, and none of its figures suffers."""

import sys

import pytest

from ctview.live import procfs
from ctview.live.counters.thread_clocks import ThreadClocks
from ctview.live.idle_check import IdleCheck
from ctview.record.attach import attach
from tests.live.watched import COUNTED, compiled, go, ready, started, until

pytestmark = [
    pytest.mark.real_tools,
    pytest.mark.skipif(sys.platform != "linux", reason="watching needs Linux"),
]


def test_stillness_ends_when_the_process_runs_or_goes():
    stillness = IdleCheck()
    with started("cat") as process:
        assert not stillness.are_idle([process.pid])
        until(lambda: procfs.stat(process.pid).state == "S" and stillness.are_idle([process.pid]))
        process.stdin.write(b"!")
        assert process.stdout.read(1) == b"!"
        until(lambda: procfs.stat(process.pid).state == "S")
        assert not stillness.are_idle([process.pid])
    assert not any(stillness.are_idle([process.pid]) for _ in range(2))


def test_an_idle_process_is_left_unread_and_its_waking_is_counted(tmp_path, monkeypatch):
    scans, scan = [], ThreadClocks._read_threads

    def counted_scan(*given, **named):
        scans.append(given)
        return scan(*given, **named)

    monkeypatch.setattr(ThreadClocks, "_read_threads", counted_scan)
    with ready(compiled(COUNTED, tmp_path), "threads") as process:
        feed = attach(process.pid, 0.1)
        try:
            until(lambda: feed.snapshot().total.get("waiting", 0) > 0.3)
            before = len(scans)
            until(lambda: feed.snapshot().total["waiting"] > 1.3)
            assert len(scans) == before
            assert feed.snapshot().total["minor_faults"] == 0
            faults, _ = go(process)
            until(lambda: feed.snapshot().total["minor_faults"] >= faults and len(scans) > before)
        finally:
            feed.stop()
