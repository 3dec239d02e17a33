"""Resident memory by the line that first touched it."""

import subprocess

import pytest

from ctview.record.attach import attach
from tests.live.activity.roles import MIB, costs, finding_ids, line, program, record, recorded
from tests.live.watched import started, until
from tests.support import need_tool, row

pytestmark = pytest.mark.real_tools


@pytest.mark.parametrize(("mode", "mark"), [("leak", "leak"), ("realloc", "extend")])
def test_a_leak_behind_churn_has_its_line_and_size(mode, mark):
    report = recorded(mode).report
    assert next(iter(costs(report, "lines", "minor_faults"))) == line("burst")
    resident = costs(report, "lines", "resident")
    assert resident[line(mark)] == pytest.approx(100 * MIB, rel=0.3)
    growth = costs(report, "lines", "resident_growth")
    assert growth[line(mark)] == pytest.approx(100 * MIB / report["elapsed"], rel=0.3)
    first = report["findings"][0]
    assert first["id"] == "fault-growth" and line(mark) in first["title"]
    assert not any("kept little" in finding["evidence"] for finding in report["findings"])


def test_memory_that_a_system_call_fills_is_not_blamed_on_the_churn():
    report = recorded("read").report
    assert costs(report, "functions", "resident")["(not sampled)"] > 70 * MIB
    assert costs(report, "lines", "resident")[line("burst")] < 25 * MIB
    assert "no known line" in report["findings"][0]["title"]


def test_a_burst_at_the_start_of_a_short_run_has_its_function(tmp_path):
    source = """#include <time.h>
        volatile char block[16 << 20];
        void fill(void) { for (int at = 0; at < sizeof block; at += 4096) block[at] += 1; }
        int main(void) { fill(); while (clock() < 0.7 * CLOCKS_PER_SEC) {} }"""
    command = [need_tool("gcc"), "-g", "-xc", "-", "-o", tmp_path / "burst"]
    subprocess.run(command, input=source, text=True, check=True)
    resident = costs(record(tmp_path / "burst").report, "functions", "resident")
    assert resident["fill"] > 8 * MIB


def test_churn_alone_is_no_growth():
    assert "fault-growth" not in finding_ids(recorded("churn").report)


def test_a_range_has_the_memory_at_its_end():
    run = recorded("leak")
    half = run.part("--during", f":{run.report['elapsed'] / 2}")
    assert costs(half, "lines", "resident")[line("leak")] == pytest.approx(50 * MIB, rel=0.4)


def test_earlier_memory_has_its_own_row_and_rows_add_up_to_the_rss():
    with started(program(), "late-leak") as process:
        assert process.stdout.readline() == b"ready\n"
        feed = attach(process.pid, 0.1)
        until(lambda: feed.snapshot().total.get("resident"))
        process.stdin.write(b"\n")
        assert process.stdout.readline() == b"done\n"
        feed.stop()
        profile = feed.snapshot()
    for view in ("lines", "functions"):
        earlier = row(profile, view, "(before the watch)")["self"]
        assert earlier["resident"] == pytest.approx(51 * MIB, rel=0.1)
        assert earlier["resident_growth"] < MIB
    leak = row(profile, "lines", line("leak"))["self"]["resident"]
    assert leak == pytest.approx(100 * MIB, rel=0.2)
    assert profile.total["resident"] == pytest.approx(profile.overall.series["rss"][-1], rel=0.01)


def test_one_allocation_is_no_trend_and_is_resident_only_while_it_is_held():
    run = recorded("step")
    assert "fault-growth" not in finding_ids(run.report)
    sizes = {s["time"]: s["rss"] for s in run.report["timelines"][0]["samples"] if "rss" in s}
    held = [time for time, rss in sizes.items() if rss > 99 * MIB]
    before = max(time for time, rss in sizes.items() if rss < 5 * MIB and time < held[0])
    for end, size in (before - 0.1, 0), (held[1], 100), (held[-1] - 0.15, 100), (max(sizes), 0):
        part = run.part("--during", f":{end}")
        assert part["total"]["resident"] == pytest.approx(size * MIB, abs=8 * MIB)
        at_line = costs(part, "lines", "resident").get(line("leak"), 0)
        assert at_line == pytest.approx(size * MIB, abs=15 * MIB)


def test_memory_is_still_read_after_the_first_thread_has_ended():
    assert costs(recorded("leader-exits").report, "lines", "resident")[line("leak")] > 25 * MIB
