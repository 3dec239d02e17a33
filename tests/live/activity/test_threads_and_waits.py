"""Each thread's exact times, where and why it waits, and the findings about them."""

import os
import subprocess
import sys

import pytest

from ctview.live import procfs, yama
from ctview.live.counters import thread_clocks
from ctview.live.waits.causes import by_functions
from ctview.model.wait_causes import Cause
from ctview.record.attach import attach
from tests.live.activity.roles import (
    SOURCE,
    costs,
    faults_found,
    finding_ids,
    line,
    program,
    record,
    recorded,
)
from tests.live.watched import final, started
from tests.support import ROOT, need_tool, rows

pytestmark = pytest.mark.real_tools
ON_ONE_CORE = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
NO_PERF_EVENTS = [sys.executable, ROOT / "tests/refusing.py", "perf_event_open"]


def assert_true_times(run):
    cpu, blocked = (costs(run.report, "threads", metric) for metric in ("cpu", "blocked"))
    assert len(run.truth) == 3
    for name, (true_cpu, true_blocked) in run.truth.items():
        assert cpu[name] == pytest.approx(true_cpu, rel=0.05, abs=0.06)
        assert blocked[name] == pytest.approx(true_blocked, rel=0.15, abs=0.1)


def test_threads_have_the_times_that_they_measure_themselves():
    assert_true_times(recorded("contend"))


@pytest.mark.parametrize("way", [{"launcher": NO_PERF_EVENTS}, {"options": ["--no-lines"]}])
def test_the_times_need_no_perf_events(way):
    assert_true_times(record(program(), "contend", **way))


def test_threads_and_waits_add_up_to_the_totals():
    report = recorded("contend").report
    for metric in ("blocked", "runnable"):
        for view in ("threads", "waits", "functions"):
            summed = sum(costs(report, view, metric).values())
            assert summed == pytest.approx(report["total"][metric], rel=1e-3)
    assert sum(costs(report, "threads", "cpu").values()) == pytest.approx(
        report["total"]["cpu"], abs=0.03
    )


def test_a_contended_lock_is_found_on_its_line():
    report = recorded("contend").report
    (finding,) = (found for found in report["findings"] if found["id"] == "lock-contention")
    assert f"lock at {line('lock')}" in finding["title"]
    blocked = costs(report, "waits", "blocked")
    workers = sum(time for _, time in recorded("contend").truth.values())
    assert blocked[f"lock at {line('lock')}"] > 0.75 * workers
    assert costs(report, "waits", "stalled")[f"thread or child at {line('join')}"] == 0


def test_a_lock_that_is_held_for_seconds_is_contention_once_a_waiter_gets_it():
    report = recorded("hold").report
    assert "lock-contention" in finding_ids(report)
    stalled, blocked = (costs(report, "waits", metric) for metric in ("stalled", "blocked"))
    assert stalled[f"lock at {line('hold')}"] > 3.5
    assert blocked.get(f"long-held lock at {line('hold')}", 0) < 0.1


def test_an_openmp_critical_section_is_a_lock(tmp_path):
    source, target = SOURCE.with_name("critical.c"), tmp_path / "critical"
    subprocess.run([need_tool("gcc"), "-O2", "-g", "-fopenmp", source, "-o", target], check=True)
    report = record(target, environment=os.environ | {"OMP_WAIT_POLICY": "passive"}).report
    assert "lock-contention" in finding_ids(report)


def test_brief_threads_are_neither_kernel_time_nor_another_threads_time():
    report = recorded("brief").report
    functions, threads = costs(report, "functions", "cpu"), costs(report, "threads", "cpu")
    assert functions["(not sampled)"] > 0.5 * report["total"]["cpu"]
    assert any("first sample after 3 ms" in warning for warning in report["warnings"])
    brief = [row["self"]["cpu"] for row in report["views"]["threads"] if row["tid"] > row["pid"]]
    assert max(brief, default=0) < 0.01 and threads["(other ended threads)"] > 0.5


def test_exec_by_another_thread_counts_its_time_once():
    report = recorded("exec").report
    summed = sum(costs(report, "threads", "cpu").values())
    assert summed == pytest.approx(report["total"]["cpu"], abs=0.05)


def test_threads_that_start_anew_for_each_round_are_compared_by_round():
    (finding,) = faults_found(record(*ON_ONE_CORE, program(), "rounds").report)[:1]
    assert finding["id"] == "thread-imbalance" and "sets of threads" in finding["evidence"]


def test_each_wait_has_its_cause():
    blocked = costs(recorded("causes").report, "waits", "blocked")
    for cause, mark in ("pipe or socket", "pipe"), ("sleep", "sleep"), ("condition", "condition"):
        assert blocked[f"{cause} at {line(mark)}"] == pytest.approx(0.7, abs=0.2)


@pytest.mark.parametrize("mode", ["take-turns", "parked", "even"])
def test_idle_pools_parked_threads_and_even_work_are_no_finding(mode):
    assert finding_ids(recorded(mode).report) == []


def test_time_in_the_run_queue_is_counted_and_placed():
    report = record(*ON_ONE_CORE, program(), "even").report
    assert report["total"]["runnable"] > 1.5 * 1.2  # each of three waits for the two others
    name, seconds = next(iter(costs(report, "waits", "runnable").items()))
    assert name.startswith("no free core at roles.c:")
    assert seconds > 0.5 * report["total"]["runnable"]


def test_one_thread_with_most_of_the_work_is_found():
    (finding,) = faults_found(recorded("uneven").report)
    assert finding["id"] == "thread-imbalance" and "(worker-0)" in finding["evidence"]
    assert finding["seconds_at_stake"] == pytest.approx(0.6, abs=0.15)


@pytest.mark.parametrize(("schedule", "is_uneven"), [("static", True), ("dynamic,16", False)])
def test_an_uneven_openmp_loop_is_found(tmp_path, schedule, is_uneven):
    source, target = SOURCE.with_name("triangle.c"), tmp_path / "triangle"
    subprocess.run([need_tool("gcc"), "-O2", "-g", "-fopenmp", source, "-o", target], check=True)
    # On one core, other work on the machine slows both threads alike.
    report = record(
        *ON_ONE_CORE, target, environment=os.environ | {"OMP_SCHEDULE": schedule}
    ).report
    assert ("thread-imbalance" in finding_ids(report)) == is_uneven


def test_under_yama_waits_keep_their_causes_and_a_note_says_what_is_missing(monkeypatch):
    read = procfs.read
    monkeypatch.setattr(procfs, "read", lambda path: None if "syscall" in path else read(path))
    monkeypatch.setattr(yama, "obstacle", lambda pid: "kernel.yama.ptrace_scope is 1")
    with started("sleep", "30") as process:
        profile = final(attach(process.pid, 0.1, duration=1))
    blocked = {wait["name"]: wait["self"]["blocked"] for wait in rows(profile, "waits")}
    assert blocked["sleep"] == pytest.approx(1, abs=0.3)
    assert any("no source line: kernel.yama" in warning for warning in profile.warnings)


def test_a_kernel_without_scheduler_statistics_gives_no_blocked_time(monkeypatch):
    monkeypatch.setattr(thread_clocks, "_reading", lambda folder: thread_clocks._Reading())
    with started(program(), "uneven", stderr=subprocess.DEVNULL) as process:
        profile = final(attach(process.pid, 0.1))
    assert "blocked" not in profile.metrics and "runnable" not in profile.metrics
    assert any("no scheduler statistics" in warning for warning in profile.warnings)
    assert max(thread["self"]["cpu"] for thread in rows(profile, "threads")) > 0.5


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["libc.so.6+0x85e40", "pthread_mutex_lock", "work"], Cause.LOCK),
        (["libc.so.6+0x85e40", "pthread_cond_timedwait", "mutex_lock_user"], Cause.CONDITION),
        (["syscall", "std::sys::sync::mutex::futex::Mutex::lock_contended"], Cause.LOCK),
        (["sem_wait", "PGSemaphoreLock", "LWLockAcquire"], Cause.LOCK),
        (["syscall", "__cxa_guard_acquire", "table"], Cause.LOCK),
        (["pthread_cond_timedwait", "take_gil"], Cause.LOCK),
        (["sem_wait", "next_job"], None),
    ],
)
def test_functions_tell_the_kind_of_a_futex(names, cause):
    assert by_functions(names) is cause
