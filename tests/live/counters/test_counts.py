import sys
import threading

import pytest

from ctview.live import procfs
from ctview.live.counters.process_tree import ProcessTree
from ctview.live.counters.timelines import TimelineBuilder
from ctview.live.perf import sampler
from ctview.live.perf.code_files import CodeFile
from ctview.live.procfs import Counts
from ctview.model.timeline import CPU, CPU_SUM, INTERVAL, MINOR_RATE, RSS
from ctview.record.attach import attach
from tests.live.watched import COUNTED, compiled, final, go, ready, started, until, until_zombie
from tests.support import rows

pytestmark = pytest.mark.real_tools


@pytest.fixture(scope="module")
def counted(tmp_path_factory):
    return compiled(COUNTED, tmp_path_factory.mktemp("counted"))


@pytest.fixture(params=["children files", "scan"])
def discovery(request, monkeypatch):
    if request.param == "scan":
        monkeypatch.setattr(procfs, "lists_children", lambda: False)


@pytest.fixture
def gates(tmp_path, monkeypatch):
    """The folder in which counted.c waits for files, so that no sample can come too late."""
    monkeypatch.setenv("GATES", str(tmp_path))
    return tmp_path


def counters(process, interval=0.05, **options):
    return attach(process.pid, interval, sample_lines=False, **options)


def watch(program, mode, interval=0.05):
    with ready(program, mode) as process:
        feed = counters(process, interval)
        expected = go(process)
        feed.stop()
    return feed.snapshot(), expected


def minor(profile):
    """The total, once every other account of it has been seen to agree."""
    total = profile.total["minor_faults"]
    assert sum(timeline.minor_faults for timeline in profile.timelines) == total
    series = profile.overall.series
    by_rate = sum(map(float.__mul__, series[MINOR_RATE], series[INTERVAL]))
    assert by_rate == pytest.approx(total)
    return total


@pytest.mark.parametrize("interval", [0.05, 1.0])
@pytest.mark.parametrize("mode", ["threads", "forks", "subreaper"])
def test_totals_match_getrusage(counted, mode, interval):
    profile, (minor_faults, major_faults) = watch(counted, mode, interval)
    assert minor_faults > 15_000
    assert minor(profile) == pytest.approx(minor_faults, abs=20)
    assert profile.total["major_faults"] == pytest.approx(major_faults, abs=1)
    assert profile.total["cpu"] > 0
    assert (profile.formats, profile.metric) == (["live"], "minor_faults")
    assert [unit.name for unit in profile.units] == ["counted"]


def test_no_race_between_reading_a_parent_and_its_children(counted, discovery):
    def processes_seen_in_one_run():
        with ready(counted, "forks") as process:
            tree, expected = ProcessTree(process.pid), []
            tree.baseline()
            runner = threading.Thread(target=lambda: expected.extend(go(process)))
            runner.start()
            readings = []
            while runner.is_alive():
                readings += tree.sample()
            readings += tree.sample()
        assert min(reading.reaped.minor for reading in readings) >= 0
        total = sum(reading.own.minor + reading.reaped.minor for reading in readings)
        assert total == pytest.approx(expected[0], abs=20)
        return len({reading.stat.pid for reading in readings})

    # Every run must be right. A starved reader needs several to meet enough children.
    until(lambda: processes_seen_in_one_run() > 50)


def test_threads_divide_the_faults_of_their_process(counted, gates):
    def busiest():
        threads = [thread for whole in feed.snapshot().timelines for thread in whole.threads]
        real = (thread for thread in threads if thread.pid)
        return max(real, key=lambda thread: thread.minor_faults, default=None)

    with ready(counted, "threads") as process:
        feed = counters(process)
        process.stdin.write(b"!")
        until(lambda: busiest() and busiest().minor_faults > 10_000)
        (gates / "exit").touch()
        process.stdout.readline()
        feed.stop()
    (whole,) = feed.snapshot().timelines
    assert sum(thread.minor_faults for thread in whole.threads) == whole.minor_faults
    assert 10_000 < busiest().minor_faults < 15_100
    assert busiest().ended


@pytest.mark.parametrize("first", ["", "os.system('timeout 0.3 yes >/dev/null')"])
def test_the_main_thread_keeps_what_it_did_alone(first):
    script = f"""import os, threading, time
print(flush=True); os.read(0, 1); {first}
began = time.thread_time()
while time.thread_time() < began + 0.5: pass
time.sleep(0.2); threading.Thread(target=os.read, args=(0, 1)).start()
time.sleep(0.2); print(flush=True)"""
    with started(sys.executable, "-c", script) as process:
        process.stdout.readline()
        feed = counters(process, 0.1)
        process.stdin.write(b"!")
        process.stdout.readline()
        feed.stop()
    whole = feed.snapshot().timelines[0]
    (main,) = (thread for thread in whole.threads if thread.pid == process.pid)
    assert main.times == whole.times
    assert main.peak(CPU) > 10
    assert main.latest(CPU_SUM) == pytest.approx(0.5, abs=0.05)  # with nothing of the child's


def test_a_child_older_than_the_watch_brings_only_its_later_faults(counted, discovery):
    profile, _ = watch(counted, "older-child")
    assert minor(profile) == pytest.approx(5000, abs=100)
    root, child = profile.timelines
    assert (root.parent, root.ended, child.parent, child.ended) == (None, False, root.pid, True)


@pytest.mark.parametrize("mode", ["orphan", "daemon"])
def test_orphans_are_followed_after_the_root_has_gone(counted, discovery, mode, gates):
    with ready(counted, mode) as process:
        feed = counters(process)
        waited_for, _ = go(process)
        process.stdin.close()
        until(lambda: feed.snapshot().total.get("minor_faults", 0) >= waited_for + 15_000 - 150)
        (gates / "exit").touch()
        profile = final(feed)
    assert minor(profile) == pytest.approx(waited_for + 15_000, abs=150)
    assert all(timeline.ended for timeline in profile.timelines)


def test_a_sibling_is_not_taken_for_an_orphan(counted, discovery):
    with ready(counted, "idle", process_group=0) as process:
        feed = counters(process)
        with ready(counted, "idle", process_group=process.pid):
            feed.stop()
    assert [timeline.pid for timeline in feed.snapshot().timelines] == [process.pid]


def test_a_child_that_nobody_waits_for_is_not_taken_off_later_ones(counted, gates):
    with ready(counted, "ignore") as process:
        feed = counters(process)
        process.stdin.write(b"!")
        until(lambda: any(child.minor_faults >= 5000 for child in feed.snapshot().timelines[1:]))
        (gates / "exit").touch()
        until(lambda: feed.snapshot().timelines[1].ended)
        (gates / "fork").touch()
        waited_for = int(process.stdout.readline().split()[0])
        feed.stop()
    profile = feed.snapshot()
    assert waited_for > 7000
    assert minor(profile) == pytest.approx(waited_for + 5000, abs=100)
    assert any("ignores SIGCHLD" in warning for warning in profile.warnings)


def test_the_last_faults_of_a_zombie_are_counted_at_once(counted):
    with ready(counted, "exit") as process:
        feed = counters(process, 3600)
        expected, _ = go(process)
        profile = final(feed)
    assert minor(profile) == pytest.approx(expected, abs=20)
    assert feed.status == f"{process.pid} counted exited"


@pytest.mark.parametrize("with_sibling", [False, True])
def test_a_root_that_was_reaped_between_samples(counted, with_sibling):
    with ready(counted, "exit") as process, ready(counted, "idle") as sibling:
        tree = ProcessTree(process.pid)
        tree.baseline()
        expected, _ = go(process)
        process.wait()
        if with_sibling:
            sibling.kill()
            sibling.wait()
        (reading,) = tree.sample()
    assert reading.ended
    assert reading.own.minor == pytest.approx(0 if with_sibling else expected, abs=20)
    assert any("not counted" in warning for warning in tree.warnings) == with_sibling


def test_a_child_just_started_is_counted_from_birth(counted):
    with ready(counted, "exit") as process:
        tree = ProcessTree(process.pid, from_birth=True)
        recorder = TimelineBuilder(tree.root)
        go(process)
        until_zombie(process.pid)
        recorder.add(1.0, tree.sample())
        assert recorder.total.minor == procfs.stat(process.pid).own.minor > 23_000


def test_a_process_outlives_its_first_thread(counted):
    with ready(counted, "leaderless") as process:
        feed = counters(process)
        process.stdin.write(b"!")
        profile = final(feed)
    assert minor(profile) == pytest.approx(10_000, abs=150)
    assert all(size > 0 for size in profile.timelines[0].series[RSS][:-2])


def test_a_reused_pid_is_another_process(counted, monkeypatch):
    with ready(counted, "threads") as process:
        tree = ProcessTree(process.pid)
        tree.baseline()
        go(process)
        real = procfs.stat

        def younger(pid):
            found = real(pid)
            return found._replace(started=found.started + 1) if pid == process.pid else found

        monkeypatch.setattr(procfs, "stat", younger)
        (reading,) = tree.sample()
        assert reading.ended and reading.own.minor < 20
        assert tree.sample() == tree.living() == []


def test_duration_and_a_change_of_interval(counted):
    with ready(counted, "idle", "a) b (c") as process:
        feed = counters(process, 3600)
        assert not feed.wait(0.05)
        feed.interval = 0.001
        assert feed.wait(30) and feed.interval == 0.05
        assert feed.status == f"watching {process.pid} a) b (c"
        early = feed.snapshot().overall
        samples = len(early.times)
        feed.stop()
        feed.stop()
        assert len(feed.snapshot().overall.times) > samples == len(early.times)
        (time,) = final(counters(process, 3600, duration=0.2)).overall.times
        assert time >= 0.2


def test_counters_go_on_without_perf_events(counted, monkeypatch):
    def refuse(self, pid):
        raise sampler.PerfUnavailable("no perf events here")

    monkeypatch.setattr(sampler.LineSampler, "follow", refuse)
    with ready(counted, "exit") as process:
        feed = attach(process.pid)
        expected, _ = go(process)
        profile = final(feed)
    (warning,) = profile.warnings
    assert "no perf events here" in warning
    assert minor(profile) == pytest.approx(expected, abs=20)


def test_slow_symbols_do_not_hold_up_the_counters(monkeypatch):
    class Slow:
        drain_period, drains, totals = 0.01, 0, {}
        __init__ = follow = look = is_idle = close = lambda *_: None
        expect_earlier_memory = add_slices = close

        def drain(self):
            Slow.drains += 1

        def settle(self, exact, patience):
            before = Slow.drains
            assert feed.wait(30) and feed.wait(30)
            until(lambda: Slow.drains > before)
            return True

    monkeypatch.setattr(sampler, "LineSampler", Slow)
    with started("cat") as process:
        feed = attach(process.pid, 0.05)
        feed.snapshot()
        feed.stop()


def test_totals_do_not_go_back_while_names_are_awaited(counted, monkeypatch):
    with ready(counted, "threads") as process:
        feed = attach(process.pid, 0.05)
        expected, _ = go(process)
        while minor(feed.snapshot()) < expected - 20:
            feed.wait(1)
        monkeypatch.setattr(feed._sampler, "settle", lambda *arguments: False)
        monkeypatch.setattr(feed, "_total", lambda: Counts(10 * expected, 0, 9.0))
        lagging = feed.snapshot(patience=0)
        feed.stop()
    assert "debug information" in lagging.warnings[0]
    assert (lagging.total["minor_faults"], lagging.total["cpu"]) == (10 * expected, 9.0)


def test_an_impatient_snapshot_has_the_counters_and_a_later_one_the_names(counted, monkeypatch):
    may_name, frames_at = threading.Event(), CodeFile.frames_at
    monkeypatch.setattr(CodeFile, "frames_at", lambda *a: may_name.wait(60) and frames_at(*a))
    with ready(counted, "threads") as process:
        feed = attach(process.pid, 0.05)
        expected, _ = go(process)
        feed.stop()
    early = feed.snapshot(patience=0)
    assert feed.is_symbolizing and "functions" not in early.views
    assert "debug information" in early.warnings[0]
    assert early.overall.minor_faults == pytest.approx(expected, abs=20)
    may_name.set()
    late = feed.snapshot()
    assert not feed.is_symbolizing and not any("Still" in warning for warning in late.warnings)
    named = sum(row["self"].get("minor_faults", 0) for row in rows(late, "functions"))
    assert named == minor(late) == early.overall.minor_faults > 100
