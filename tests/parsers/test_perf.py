from collections import Counter
from pathlib import Path

import pytest

from ctview.load.detect import read
from ctview.model.errors import ParseError
from ctview.parsers.input import Input
from ctview.parsers.perf import report, script
from ctview.parsers.perf.samples import SampleReader, frames_of
from tests.support import corpus_cases, corpus_file, row, rows

FIXTURES = Path(__file__).parent / "fixtures" / "perf"
SCRIPT, REPORT = ((FIXTURES / name).read_text() for name in ("script.txt", "report.txt"))


def load(text):
    (profile,) = read(Input.of(text.encode()))
    return profile


def flat(event, period=10, frame="f+0x1 (/a)"):
    return f"               a     7     1.000000: {period:>10} {event}:            401000 {frame}\n"


@pytest.mark.parametrize(("name", "expected"), corpus_cases("perf-script"))
def test_corpus_scripts(name, expected):
    source = Input.of(corpus_file(name).read_bytes())
    samples = list(SampleReader().samples(source.blocks()))
    (profile,) = read(source)
    assert {sample.event for sample in samples} == set(expected["events"])
    for event, facts in expected["events"].items():
        leaves = Counter(frames_of(s.stack)[0][0].symbol for s in samples if s.event == event)
        assert leaves.total() == facts["samples"]
        for leaf in facts["top_leaf"]["names"]:
            assert leaves[leaf] == max(leaves.values()) == facts["top_leaf"]["samples"]
            if len(expected["events"]) == 1:
                assert row(profile, "functions", leaf)["self"]["samples"] == leaves[leaf]
    assert not [text for text in profile.warnings if "no periods" not in text]


@pytest.mark.parametrize(("name", "expected"), corpus_cases("perf-report"))
def test_corpus_reports(name, expected):
    source = Input.of(corpus_file(name).read_bytes())
    (profile,) = read(source)
    for table, facts in zip(report.tables_of(source.lines()), expected["tables"], strict=True):
        assert (table.event, table.samples) == (facts["event"], facts["samples_text"])
        assert table.rows[0].symbol == facts["first_row"]["name"]
        assert table.rows[0].percents[0] == facts["first_row"]["first_percent"]
        metric, scale = ("cpu", 1e9) if table.event == "cpu-clock" else (table.event, 1)
        assert profile.total[metric] == facts["event_count"] / scale
        own = sum(each["self"].get(metric, 0) for each in rows(profile, "functions"))
        assert own == pytest.approx(profile.total[metric], rel=1e-3)
    assert ["rounded" in text for text in profile.warnings] == [True]


def test_stacks_are_weighed_by_period_and_recursion_counts_once():
    profile = load(SCRIPT)
    assert (profile.total, profile.metric) == ({"cpu": 0.006, "samples": 3}, "cpu")
    assert [unit.name for unit in profile.units] == ["web worker 2"]
    assert row(profile, "functions", "geo::area(double, int)")["self"]["cpu"] == 0.002
    assert row(profile, "functions", "(unknown in libz.so.1)")["total"]["cpu"] == 0.003
    walks = [each for each in rows(profile, "functions") if each["name"] == "walk"]
    assert {profile.entries.notes[each["id"]]: each["total"]["cpu"] for each in walks} == {
        "In shapes.": 0.002,
        "In libtree.so.": 0.003,
    }


def test_each_event_is_a_metric():
    events = ("instructions", "cycles:u", "cycles:k", "minor-faults:u", "page-faults")
    profile = load("".join(map(flat, events)))
    names = ("instructions", "cycles:u", "cycles:k", "minor_faults", "page-faults")
    assert profile.total == dict.fromkeys(names, 10)
    assert profile.metric.startswith("cycles")


def test_a_number_in_a_command_is_not_taken_for_a_period():
    profile = load("GC Thread 2 19983 cycles:\nffffffff8103d0ca f ([kernel.kallsyms])\n")
    assert (profile.units[0].name, profile.total) == ("GC Thread 2", {"samples": 1})


def test_a_tracepoint_has_fields_before_its_stack():
    heading = "a 7 [000] 1.5: sched:sched_switch: prev_comm=a prev_pid=7 ==> next_comm=b\n"
    profile = load(heading + "\tffffffff81000010 schedule+0x7 ([kernel.kallsyms])\n")
    assert row(profile, "functions", "schedule")["self"] == {"samples": 1}


def test_source_lines_follow_their_frames():
    profile = load(
        "a 7 1.5: 10 cycles:\n"
        "\t            127c sq+0x1a\n  /src/a.h:4 (inlined)\n"
        "\t            127c work+0x1a (/a)\n  /src/a.c:9\n"
        "\t            1300 main+0x2 (/a)\n  a[1300]\n"
    )
    assert [(r["name"], r["file"], r["self"]["cycles"]) for r in rows(profile, "lines")] == [
        ("a.h:4", "/src/a.h", 10),
        ("a.c:9", "/src/a.c", 0),
    ]
    assert row(profile, "functions", "main")["total"]["cycles"] == 10


def test_more_distinct_stacks_than_are_held_at_once(monkeypatch):
    text = "".join(flat("cycles", n, f"f{n % 7}+0x{n:x} (/a)") for n in range(1000))
    whole = rows(load(text), "functions")
    monkeypatch.setattr(script, "_KNOWN_STACKS", 10)
    assert rows(load(text), "functions") == whole
    assert sum(each["self"]["cycles"] for each in whole) == sum(range(1000))


def test_other_text_after_a_long_script_is_not_dropped_in_silence():
    (warning,) = load(SCRIPT * 200 + "a.c:3:5: missed: not vectorized\n").warnings
    assert "a.c:3:5" in warning


def test_a_report_is_scaled_by_its_event_count():
    profile = load(REPORT)
    main = row(profile, "functions", "main")
    assert (main["self"], main["total"]) == ({"cycles": 200_000}, {"cycles": 2_000_000})
    assert len(rows(profile, "functions")) == 3


def test_a_report_with_no_heading_stays_in_percent():
    profile = load(REPORT[REPORT.index("   100.00%") :])
    assert row(profile, "functions", "main")["self"] == {"percent": 10}


def test_the_count_of_a_group_scales_neither_event():
    profile = load(
        "# Samples: 9  of events 'anon group { cycles, instructions }'\n"
        "# Event count (approx.): 500\n# Overhead  Symbol\n"
        "  60.00%  30.00%  [.] f\n  40.00%  70.00%  [.] g\n"
    )
    own = row(profile, "functions", "f")["self"]
    assert own == {"cycles percent": 60, "instructions percent": 30}


def test_a_short_report_says_how_much_it_covers():
    assert "cover 95.0%" in load(REPORT[: REPORT.index("     5.00%")]).warnings[0]


def test_a_report_with_no_symbols_says_so():
    with pytest.raises(ParseError, match="no rows of symbols"):
        load("# Samples: 9  of event 'cycles'\n# Overhead  Command\n 100.00%  a\n")


@pytest.mark.parametrize(("callers", "is_broken"), [([], True), (["main+0x1 (/bin/x)"], False)])
def test_stacks_without_frame_pointers_are_called_out(callers, is_broken):
    frames = ["spin+0x2 (/bin/x)", *callers, "[unknown] ([unknown])"]
    text = "x 1 1.0: 9 cpu-clock:\n" + "".join(f"\t{1234:>16} {frame}\n" for frame in frames)
    assert any("frame-pointer" in each for each in load(text * 100).warnings) == is_broken
