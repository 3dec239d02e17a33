import os
import pickle

import pytest

from ctview.analysis.findings import findings
from ctview.live.counters.history import History
from ctview.live.counters.process_tree import Reading
from ctview.live.counters.timelines import TimelineBuilder
from ctview.live.procfs import Counts, Stat
from ctview.model.profile import Profile
from ctview.model.timeline import CPU, INTERVAL, MINOR_RATE, RSS, RSS_ANON, RSS_FILE

ROOT = Stat(1, "make")
MEMORY = {RSS: 2e6, RSS_ANON: 1e6, RSS_FILE: 1e6}


def recording():
    return TimelineBuilder(ROOT, [Reading(ROOT, is_baseline=True, memory=MEMORY)])


def weight(recorder):
    """The bytes of everything that it holds."""
    return len(pickle.dumps(recorder))


def test_a_day_keeps_its_peak_in_flat_memory_and_misleads_no_finding():
    recorder, weights = recording(), []
    for second in range(1, 86_401):
        faults = 900 if second == 5000 else 600 if second % 40 == 0 else 0
        recorder.add(second, [Reading(ROOT, Counts(faults), memory=MEMORY)])
        if second % 200 == 0:
            weights.append(weight(recorder))
    assert max(weights[-50:]) <= 1.05 * max(weights[:50]) < 500_000
    (timeline,) = recorder.timelines()
    assert timeline.minor_faults == 600 * 2160 + 300
    assert sum(timeline.series[INTERVAL]) == timeline.times[-1] == 86_400
    assert max(timeline.series[INTERVAL]) < 600
    peaks = timeline.peaks(MINOR_RATE, 0, 86_400, 72)
    assert peaks.index(900) == 5000 // 1200
    # Thinned, the old bursts look like a steady 600 faults a second.
    (finding,) = findings(Profile(timelines=[timeline]))
    assert finding.id == "fault-bursts" and "40 s apart" in finding.evidence


def test_a_hundred_thousand_children_fit_in_flat_memory():
    recorder, weights = recording(), []
    for second in range(1, 2001):
        children = [
            Reading(
                Stat(2 + number % 30_000, "cc1", parent=1, started=number),
                Counts(10**6 if number == 77 else 10, 1),
                ended=True,
            )
            for number in range(50 * second, 50 * second + 50)
        ]
        recorder.add(second, [Reading(ROOT, memory=MEMORY), *children])
        if second % 100 == 0:
            weights.append(weight(recorder))
    assert max(weights) < 700_000
    root, *kept, folded = recorder.timelines()
    assert root.pid == 1 and len(kept) <= 200
    assert folded.command == f"({100_000 - len(kept):,} ended processes)"
    assert max(timeline.minor_faults for timeline in kept) == 10**6
    for name, total in ("minor_faults", 10**6 + 999_990), ("major_faults", 100_000):
        assert sum(getattr(timeline, name) for timeline in [*kept, folded]) == total
    assert sorted(folded.series[MINOR_RATE])[100] == pytest.approx(500)


def test_threads_that_come_and_go_fit_in_flat_memory():
    recorder = recording()
    for second in range(1, 3001):
        threads = [ROOT, Stat(1 + second, "worker", own=Counts(7))]
        recorder.add(second, [Reading(ROOT, Counts(10), threads=threads)])
    (process,) = recorder.timelines()
    assert len(process.threads) < 50
    assert sum(thread.minor_faults for thread in process.threads) == process.minor_faults == 30_000


def test_a_thread_that_was_read_later_is_never_ahead_of_its_process():
    recorder, shown = recording(), []
    for second, (process, thread) in enumerate([(100, 130), (50, 150)], 1):
        threads = [ROOT, Stat(2, "worker", own=Counts(thread))]
        recorder.add(second, [Reading(ROOT, Counts(process), threads=threads)])
        shown.append([thread.minor_faults for thread in recorder.timelines()[0].threads])
    assert shown == [[0, 100], [0, 150]]


def test_cpu_use_never_exceeds_the_cores_and_none_is_lost():
    history, cores = History(1, "make"), os.cpu_count()
    for second, cpu in enumerate([1.25 * cores, 0.5 * cores], 1):
        history.add(second, 1, Counts(0, 0, cpu), {})
    assert list(history.timeline.series[CPU]) == [100 * cores, 75 * cores]
