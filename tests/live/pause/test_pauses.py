"""Whole stacks, kernel time and waiting, as a user without root gets them with either sampler."""

import json
import os
import platform
import re
import shlex
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest

from ctview.live import procfs, yama
from ctview.live.pause import pauser
from ctview.live.pause.running import RunningThreads, checks_for_leaks
from ctview.live.pause.watched_processes import WatchedProcess, WatchedProcesses
from ctview.live.perf.code_files import CodeFiles
from ctview.live.perf.sampler import LineSampler, PerfUnavailable
from ctview.live.perf.system_call import may_sample_kernel
from ctview.record.attach import attach
from ctview.record.start import record
from tests.live.activity.roles import faults_found
from tests.support import ROOT, need_tool, row, unavailable
from tests.terminal import Terminal

pytestmark = pytest.mark.real_tools

SOURCE = Path(__file__).parent / "programs/awkward.c"
REFUSING = [sys.executable, ROOT / "tests/refusing.py"]
# To the kernel, root without its capabilities is an ordinary user. It can still read this tree.
ORDINARY = [] if os.getuid() else ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
WAYS = {"events": ORDINARY, "pauses": [*ORDINARY, *REFUSING, "perf_event_open"], "root": []}
CTVIEW = [sys.executable, "-m", "ctview"]
either_way = pytest.mark.parametrize("way", ["events", "pauses"])


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        unavailable("sampling is for Linux on x86-64")
    folder = tmp_path_factory.mktemp("awkward")

    @cache
    def compiled(*flags):
        target = folder / f"awkward{len(list(folder.iterdir()))}"
        command = [need_tool("gcc"), "-g", "-O2", *flags, SOURCE, "-pthread", "-o", target]
        subprocess.run(command, check=True, capture_output=True)
        return target

    return compiled


@pytest.fixture
def recorded(tmp_path):
    def run(way, *command, options=("--pause",), status=0):
        launcher = WAYS.get(way) if isinstance(way, str) else way
        words = [*launcher, *CTVIEW, "record", "--json", "--top=0", *options, "--", *command]
        done = subprocess.run(list(map(str, words)), capture_output=True, cwd=tmp_path, timeout=240)
        assert done.returncode == status, done.stderr
        return json.loads(done.stdout)

    return run


@pytest.fixture
def refused(monkeypatch):
    """Refuses perf events to this process, and gives the threads that it pauses."""

    def refuse(self, pid):
        raise PerfUnavailable("not here")

    paused, pause = [], pauser.pause
    monkeypatch.setattr(LineSampler, "follow", refuse)
    monkeypatch.setattr(pauser, "pause", lambda tid, space: paused.append(tid) or pause(tid, space))
    return paused


def part(report, name, view="functions", metric="cpu", side="total"):
    """Returns a row's share of the whole."""
    found = (row[side].get(metric, 0) for row in report["views"][view] if row["name"] == name)
    return sum(found) / report["total"][metric]


def line(mark):
    lines = SOURCE.read_text().splitlines()
    (number,) = (number for number, text in enumerate(lines, 1) if f"/* {mark} */" in text)
    return f"awkward.c:{number}"


@contextmanager
def running(*command, **settings):
    with subprocess.Popen(list(map(str, command)), **settings) as process:
        try:
            yield process
        finally:
            os.kill(process.pid, signal.SIGKILL)  # Popen would wait first, and take a pause


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def switches(pid):
    """Returns how often it gave up the CPU, which a spinning program does only when stopped."""
    return procfs.number_after(procfs.read(f"/proc/{pid}/status"), b"\nvoluntary_ctxt_switches:")


@either_way
@pytest.mark.parametrize(
    ("arguments", "caller"),
    [
        ("recursion 200", "descend"),
        ("recursion 1500", "descend"),
        ("large", "large"),
        ("brief", "fleeting"),
        ("realigned", "realigned"),
        ("handler", "interrupted"),
        ("assembly", "assembly"),
        ("stubs", "stubs"),
    ],
)
def test_awkward_stacks_reach_the_root(build, recorded, way, arguments, caller):
    report = recorded(way, build(), *arguments.split())
    assert part(report, "(cut stack)") < 0.1
    assert part(report, "main") > 0.7
    assert part(report, caller) == pytest.approx(part(report, "main"), abs=0.05)


@either_way
def test_a_stack_that_is_too_deep_hangs_under_one_root(build, recorded, way):
    report = recorded(way, build(), "recursion", 20_000)
    assert part(report, "(cut stack)") >= part(report, "spin") > 0.5
    assert any("of cpu is under (cut stack)" in warning for warning in report["warnings"])


@pytest.mark.parametrize("way", WAYS)
def test_time_in_system_calls_is_on_the_calling_line(build, recorded, way):
    report = recorded(way, build(), "slurp")  # it fails on a short read
    assert part(report, line("slurp"), "lines", side="self") > 0.8


@pytest.fixture(scope="module")
def mixtures(build, tmp_path_factory):
    program, source = tmp_path_factory.mktemp("mix") / "mixtures", SOURCE.with_name("mixtures.c")
    subprocess.run([need_tool("gcc"), "-g", "-O2", source, "-pthread", "-o", program], check=True)
    return program


def own_share(report, pattern):
    """Returns the share of CPU time that the functions with such a name have themselves."""
    names = {row["name"] for row in report["views"]["functions"] if re.search(pattern, row["name"])}
    return sum(part(report, name, side="self") for name in names)


@pytest.mark.parametrize(
    ("way", "kind", "misleading"),
    [
        ("events", "cheap", "getppid"),
        ("pauses", "cheap", "getppid"),
        ("pauses", "requests", "epoll_wait"),
        ("pauses", "naps", "nanosleep"),
        ("pauses", "bursts", "memset"),
    ],
)
def test_shares_agree_with_perf_events_that_see_the_kernel(
    mixtures, recorded, way, kind, misleading
):
    """Each kind has a function in which plain requests to stop would land far too often."""
    if not may_sample_kernel():
        unavailable("the true shares need perf events that see the kernel")
    truth, report = recorded("root", mixtures, kind, 2), recorded(way, mixtures, kind, 2)
    expected = own_share(truth, misleading) / (1 - part(truth, "(not sampled)"))
    assert own_share(report, misleading) == pytest.approx(expected, abs=0.15)
    assert own_share(report, "count_to") > own_share(report, misleading)


def test_pauses_work_when_all_threads_share_one_cpu_with_ctview(mixtures, recorded):
    one_cpu = [need_tool("taskset"), "-c", min(os.sched_getaffinity(0)), *WAYS["pauses"]]
    report = recorded(one_cpu, mixtures, "threads", 6)  # one CPU gives few samples a second
    assert part(report, "compute") == pytest.approx(0.75, abs=0.15)
    assert part(report, "compute_briefly") == pytest.approx(0.25, abs=0.15)


def test_by_default_kernel_time_has_no_caller_and_the_report_says_how_to_split_it(
    build, recorded, tmp_path
):
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) != 2:
        unavailable("perf events must be allowed for user code only")
    report = recorded("events", build(), "slurp", options=[])
    assert not any("pausing" in warning for warning in report["warnings"])
    assert part(report, "(in the kernel)") > 0.8
    text = subprocess.check_output(
        [*CTVIEW, "report", tmp_path / "ctview.ctv"], text=True, stderr=subprocess.STDOUT
    )
    assert "use --pause" in text and "kernel.perf_event_paranoid=1" in text


@either_way
def test_the_time_of_faults_is_on_the_faulting_line(build, recorded, way):
    report = recorded(way, build(), "fault")
    assert part(report, line("fault"), "lines") > 0.5
    if way == "events":
        assert part(report, line("fault"), "lines", "minor_faults") > 0.8


def test_pauses_give_faults_no_place_and_findings_name_none(build, recorded):
    report = recorded("pauses", build(), "fault")
    assert report["total"]["minor_faults"] > 1000 and "mappings" not in report["views"]
    for view in ("functions", "lines"):
        assert not any(row["total"].get("minor_faults") for row in report["views"][view])
    assert not any("awkward.c" in finding["evidence"] for finding in faults_found(report))
    assert any("needs perf events" in warning for warning in report["warnings"])


@either_way
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_waiting_is_found_on_its_line(build, recorded, way, level):
    report = recorded(way, "sh", "-c", '"$0" doze; true', build(level))
    (finding,) = report["findings"]
    assert finding["id"] == "mostly-waiting" and line("doze") in finding["evidence"]
    assert f"{line('doze')} (sleep)" in finding["action"]  # not the other thread's cause
    assert part(report, "(cut stack)", metric="waiting") < 0.1


def test_pauses_cover_threads_and_children_and_are_announced_once(build, recorded, tmp_path):
    report = recorded("pauses", build(), "family")
    assert part(report, "in_thread") > 0.25 < part(report, "in_child")
    assert faults_found(report) == []
    (announcement,) = (text for text in report["warnings"] if text.startswith("Sampling CPU"))
    assert "pausing" in announcement and "seccomp" in announcement
    text = subprocess.check_output([*CTVIEW, "report", tmp_path / "ctview.ctv"], text=True)
    assert "cpu (est.)" in text


@pytest.mark.parametrize(
    ("kind", "status"), [("poll", 0), ("signals", 0), ("status", 42), ("crash", 143)]
)
def test_a_paused_program_keeps_its_calls_signals_and_status(build, recorded, kind, status):
    assert part(recorded("pauses", build(), kind, status=status), "main") > 0


def test_a_process_that_is_traced_is_left_to_its_tracer(build, recorded):
    report = recorded("pauses", build(), "traced")
    assert any("traces it" in warning for warning in report["warnings"])


@pytest.mark.parametrize("flags", [(), ("-static-libasan",)])
def test_a_program_with_a_leak_checker_is_not_paused(build, recorded, flags):
    report = recorded("pauses", build("-fsanitize=address", *flags), "spin", 0.3)
    assert any("LeakSanitizer" in warning for warning in report["warnings"])
    assert part(report, "spin") == 0


def test_a_leak_checker_is_known_before_its_library_is_loaded(build):
    for flags, expected in ((["-fsanitize=address"], True), ([], False)):
        with subprocess.Popen([build(*flags), "spin", "0.2"]) as program:
            nothing_mapped = SimpleNamespace(space=SimpleNamespace(mappings=[]))
            member = SimpleNamespace(stat=program, process=nothing_mapped)
            assert checks_for_leaks(member) is expected


def test_no_pause_and_a_ban_on_ptrace_leave_the_counters(build, recorded):
    report = recorded("pauses", build(), "spin", 0.2, options=["--no-pause"])
    assert "functions" not in report["views"] and "--pause" in report["warnings"][0]
    report = recorded([*REFUSING, "perf_event_open,ptrace"], build(), "spin", 0.2)
    assert any("forbids ptrace" in warning for warning in report["warnings"])
    assert report["total"]["cpu"] > 0.15


@pytest.mark.parametrize("as_program", [False, True])
def test_a_script_that_turns_into_a_build_is_paused_no_more(build, refused, tmp_path, as_program):
    (tmp_path / "Makefile").write_text(f"all:\n\t{build()} spin 0.3\n")
    script = f'"$0" spin 0.3 & echo $!; wait; make -s -C {tmp_path}'
    command = ["sh", "-c", script, str(build())]
    recording = record(command, capture=True, as_program=as_program, pause=True)
    assert recording.wait_for_exit(120) and recording.returncode == 0
    assert set(refused) == {int(recording.output[0])}


def test_attaching_pauses_only_with_consent(build, refused):
    with running(build(), "spin", 60) as process:
        feed = attach(process.pid, 0.05)
        assert feed.wait(60) and feed.wait(60) and feed.could_pause and not refused
        assert "--pause" in feed.snapshot().warnings[0]
        feed.allow_pauses()
        until(lambda: len(refused) > 10)
        feed.stop()
    profile = feed.snapshot()
    assert row(profile, "functions", "main")["total"]["cpu"] > 0
    assert not any("--pause" in warning for warning in profile.warnings)


def test_a_thread_that_blocked_before_pauses_were_allowed_waits_on_its_line(build, refused):
    with running(build(), "hibernate") as process:
        until(lambda: procfs.stat(process.pid).state == "S")
        feed = attach(process.pid, 0.05)
        assert feed.wait(60) and feed.wait(60) and feed.wait(60)
        feed.allow_pauses()
        for _ in range(5):
            assert feed.wait(60)
        feed.stop()
    assert row(feed.snapshot(), "functions", "main")["total"]["blocked"] > 0


def test_a_key_asks_for_consent_to_pause(build):
    if yama.obstacle(os.getppid()):
        unavailable("Yama forbids attaching")
    with running(*ORDINARY, build(), "spin", 120) as process:
        words = [*WAYS["pauses"], *CTVIEW, process.pid, "--interval", 0.2]
        with Terminal(shlex.join(map(str, words))) as terminal:
            terminal.wait("the key p or --pause")
            before = switches(process.pid)
            terminal.press("p")
            terminal.wait("(y/n)")
            assert switches(process.pid) == before
            terminal.press("y")
            terminal.wait("Sampling CPU time by pausing", "Functions")


def test_job_control_still_stops_and_continues_a_paused_program(build, refused):
    with running(build(), "spin", 60) as process:
        feed = attach(process.pid, pause=True)
        for _ in range(20):
            before = len(refused)
            until(lambda before=before: len(refused) > before)
            os.kill(process.pid, signal.SIGSTOP)
            until(lambda: procfs.stat(process.pid).state == "T")
            time.sleep(0.02)
            assert procfs.stat(process.pid).state in "Tt"
            os.kill(process.pid, signal.SIGCONT)
        feed.stop()
        until(lambda: procfs.stat(process.pid).state == "R")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTSTP])
def test_the_program_runs_on_whatever_happens_to_ctview_during_a_pause(build, number):
    if yama.obstacle(os.getppid()):
        unavailable("Yama forbids attaching")
    slowly = (
        "import time, ctview.live.pause.ptrace as p, ctview.__main__ as m; read = p.read_memory;"
        "p.read_memory = lambda *a: time.sleep(0.3) or read(*a); m.main()"
    )
    with running(build(), "spin", 60) as process:
        command = [*REFUSING, "perf_event_open", sys.executable, "-c", slowly]
        command += ["attach", process.pid, "--pause", "--json"]
        with running(*command, process_group=0) as viewer:
            until(lambda: procfs.stat(process.pid).state == "t")
            viewer.send_signal(number)
            until(lambda: procfs.stat(viewer.pid).state in "TZ")
            before = procfs.cpu_time(process.pid)
            until(lambda: procfs.cpu_time(process.pid) > before + 0.05)


@pytest.mark.parametrize("cause", ["allow it with `sudo sysctl paranoid=2`", "a seccomp filter"])
def test_where_yama_forbids_pauses_it_says_so(build, monkeypatch, cause):
    def refuse(self, pid):
        raise PerfUnavailable(cause)

    monkeypatch.setattr(LineSampler, "follow", refuse)
    monkeypatch.setattr(yama, "scope", lambda: 2)
    monkeypatch.setattr(yama, "_is_privileged", lambda: False)
    with running(build(), "spin", 60) as process:
        until(lambda: procfs.cpu_time(process.pid) > 0.05)
        before = switches(process.pid)
        feed = attach(process.pid, 0.05, pause=True)
        assert feed.wait(60) and feed.wait(60)
        feed.stop()
        assert switches(process.pid) == before
    (warning,) = feed.snapshot().warnings
    assert cause in warning and warning.endswith("`sudo sysctl kernel.yama.ptrace_scope=0`")


def test_yama_is_named_even_for_a_process_with_no_kernel_time_to_split(build, monkeypatch):
    monkeypatch.setattr(yama, "scope", lambda: 2)
    monkeypatch.setattr(yama, "_is_privileged", lambda: False)
    with running(build(), "spin", 60) as process:
        family, threads = WatchedProcesses(CodeFiles()), RunningThreads(calls_only=True)
        family.update([procfs.stat(process.pid)])
        threads.choose(family)
    (warning,) = threads.warnings
    assert "is not paused" in warning and "ptrace_scope=0" in warning


def test_yamas_usual_setting_allows_descendants_only(monkeypatch):
    monkeypatch.setattr(yama, "scope", lambda: 1)
    monkeypatch.setattr(yama, "_is_privileged", lambda: False)
    with running("sleep", 60) as child:
        assert yama.obstacle(child.pid) is None
    assert "ptrace_scope=0" in yama.obstacle(os.getpid())


def test_a_process_that_is_exiting_is_not_called_protected():
    exiting = procfs.Stat(2**22 + 1, "program", "R", own=procfs.Counts(cpu=1), rss=0)
    family, threads = WatchedProcesses(CodeFiles()), RunningThreads(calls_only=False)
    family.members[exiting.pid] = WatchedProcess(exiting, CodeFiles())
    threads.choose(family)
    assert threads.warnings == {}
