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
    assert not [text for text in profile.warnings if "no sample periods" not in text]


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
        own = sum(entry["self"].get(metric, 0) for entry in rows(profile, "functions"))
        assert own == pytest.approx(profile.total[metric], rel=1e-3)
    assert ["rounded" in text for text in profile.warnings] == [True]


def test_stacks_are_weighed_by_period_and_recursion_counts_once():
    profile = load(SCRIPT)
    assert (profile.total, profile.metric) == ({"cpu": 0.006, "samples": 3}, "cpu")
    assert [unit.name for unit in profile.units] == ["web worker 2"]
    assert row(profile, "functions", "geo::area(double, int)")["self"]["cpu"] == 0.002
    assert row(profile, "functions", "(unknown in libz.so.1)")["total"]["cpu"] == 0.003
    walks = [entry for entry in rows(profile, "functions") if entry["name"] == "walk"]
    assert {profile.entries.notes[walk["id"]]: walk["total"]["cpu"] for walk in walks} == {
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
    monkeypatch.setattr(script, "_MAX_CACHED_STACKS", 10)
    assert rows(load(text), "functions") == whole
    assert sum(entry["self"]["cycles"] for entry in whole) == sum(range(1000))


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


def test_a_report_with_no_rows_says_so():
    with pytest.raises(ParseError, match="no rows"):
        load("# Samples: 9  of event 'cycles'\n# Overhead  Command\n")


@pytest.mark.parametrize(("callers", "is_broken"), [([], True), (["main+0x1 (/bin/x)"], False)])
def test_stacks_without_frame_pointers_are_called_out(callers, is_broken):
    frames = ["spin+0x2 (/bin/x)", *callers, "[unknown] ([unknown])"]
    text = "x 1 1.0: 9 cpu-clock:\n" + "".join(f"\t{1234:>16} {frame}\n" for frame in frames)
    assert any("frame-pointer" in warning for warning in load(text * 100).warnings) == is_broken


def table(event, count, lines, columns="Overhead  Symbol"):
    heading = f"# Samples: 9  of event '{event}'\n# Event count (approx.): {count}\n# {columns}\n"
    return heading + "".join(f"  {line}\n" for line in lines)


def own(profile, view="functions"):
    return {entry["name"]: entry["self"][profile.metric] for entry in rows(profile, view)}


@pytest.mark.parametrize(
    "events",
    [
        ("cpu_atom/cycles/P", "cpu_core/cycles/P"),
        ("cpu_atom/cycles:Pu/", "cpu_core/cycles:Pu/"),
        ("armv8_cortex_a53/cycles/", "armv8_cortex_a72/cycles/"),
    ],
)
def test_the_kinds_of_core_are_added_up(events):
    small, big = events
    report = table(small, 4, ["75.00%  [k] boot", "25.00%  [.] f"]) + table(
        big, 900, ["100.00%  [.] f"]
    )
    script = flat(small, 3, "boot (/a)") + flat(small, 1) + flat(big, 900)
    for profile in map(load, (report, script)):
        assert (profile.total["cycles"], own(profile)) == (904, {"boot": 3, "f": 901})


def test_the_small_cores_alone_are_pointed_out():
    assert (
        "cpu_core is missing" in load(table("cpu_atom/cycles/", 4, ["100.00%  [.] f"])).warnings[0]
    )


@pytest.mark.parametrize(
    "text",
    [
        "# Baseline  Delta Abs  Symbol\n   +55.00%  [.] new\n 70.00%  -40.00%  [.] f\n",
        "# Baseline  Weighted diff  Symbol\n 70.00%  1450  [.] f\n",
        "# Baseline,Delta Abs,Symbol\n70.00 ,-40.00% ,[.] f\n",
        " 80.00%   a  [.] gone\n 20.00%  +40.00%  a  [.] f\n  5.00%   a  [.] gone too\n",
        " 70.00%  1.966667  a  [.] f\n",
    ],
)
def test_perf_diff_is_not_taken_for_a_profile(text):
    with pytest.raises(ParseError, match="perf diff"):
        load(text)


@pytest.mark.parametrize(
    ("columns", "lines", "view", "names"),
    [
        (
            "Overhead,Command,Symbol",
            ["75.00% ,a ,[.] f<A. B>", "25.00%,a,[.] g"],
            "functions",
            ["f<A, B>", "g"],
        ),
        ("Overhead  Source:Line", ["75.00%  /s/a.c:4", "25.00%  f+16"], "lines", ["a.c:4", "f+16"]),
        (
            "Overhead  Symbol  Source:Line",
            ["75.00%  [.] f  a.c:4", "25.00%  [.] f  a.c:5"],
            "lines",
            ["a.c:4", "a.c:5"],
        ),
        (
            "Overhead  Command  Shared Object",
            ["75.00%  a b  a", "25.00% a b libm.so"],
            "binaries",
            ["a", "libm.so"],
        ),
    ],
)
def test_other_columns_of_a_report(columns, lines, view, names):
    profile = load(table("cycles", 400, lines, columns))
    assert own(profile, view) == dict(zip(names, (300, 100), strict=True))


def test_rows_that_prose_quotes_or_interrupts_are_of_one_run():
    first, second = "  70.00%  a  a  [.] f\n", "  30.00%  a  a  [.] g\n"
    profile = load(f"Look at\n{first}in this:\n{first}and further down\n{second}So why\n{second}")
    assert own(profile) == {"f": 70, "g": 30}
    assert not any("runs" in warning for warning in profile.warnings)


def test_two_short_listings_with_no_function_in_common_are_two_runs():
    before, after = "40.00% a a [.] f\n10.00% a a [.] g\n", "30.00% a a [.] h\n12.00% a a [.] i\n"
    assert own(load(f"{before}And after:\n{after}")) == {"f": 40, "g": 10}


@pytest.mark.parametrize("dso", ["", " (/bin/a)"])
@pytest.mark.parametrize(
    ("fields", "command"), [("", None), ("a b ", "a b"), ("a  12  1.5: ", "a")]
)
def test_a_script_of_chosen_fields(fields, command, dso):
    leaves = ["f<int, char>", "g", "g"]
    lines = "".join(f"{fields} {0x4011AB:16x} {leaf}{dso}\n" for leaf in leaves)
    stacks = "".join(
        f"{fields}\n\t{0x11AB:16x} {leaf}{dso}\n\t{0x12AB:16x} main{dso}\n\n" for leaf in leaves
    )
    for text in (lines, stacks, stacks.expandtabs(), stacks.replace("\n", "\n\n")):
        profile = load(text)
        assert (profile.units[0].name, profile.total) == (command, {"samples": 3})
        assert own(profile).items() >= {"f<int, char>": 1, "g": 2}.items()
        assert "main" not in text or row(profile, "functions", "main")["total"] == {"samples": 3}


@pytest.mark.parametrize(
    "line",
    [
        "0000000000401a3f T main",
        "ffffffff8100a000 t boot",
        "a1b2c3d Fix it",
        " " * 12 + "1234 cycles",
    ],
)
def test_other_lists_of_addresses_are_no_script(line):
    with pytest.raises(ParseError, match="not a report"):
        load(f"{line}\n" * 5)
