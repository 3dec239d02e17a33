import re
import subprocess
import textwrap
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctview.parsers import detectors
from ctview.parsers.compile_log import gcc_text, parse
from ctview.parsers.input import Input
from tests.support import corpus_cases, corpus_file, edges, need_tool, row, rows

FIXTURES = Path(__file__).parent / "fixtures" / "gcc"
TEXTS = {path.stem: path.read_text() for path in sorted(FIXTURES.glob("*.txt"))}
REPORT = TEXTS["gcc12"]
LINES = REPORT.splitlines(keepends=True)
METRICS = {"usr": "user", "sys": "system", "wall": "wall", "ggc_bytes": "memory"}
MIB = 1 << 20


def load(text):
    return parse(Input.of(text.encode()))


def numbers(profile):
    views = {view: [(r["name"], r["self"]) for r in rows(profile, view)] for view in profile.views}
    views.pop("files", None)
    return [unit.total for unit in profile.units], views, edges(profile)


def names(profile, view):
    return [entry["name"] for entry in rows(profile, view)]


def top(timers, metric):
    found = zip(timers.names, timers.columns[metric], strict=True)
    values = {name: value for name, value in found if name != "(unaccounted)"}
    if not values:
        return None
    best = max(values.values())
    return {"names": [name for name in values if values[name] == best], "value": best}


def wrap(width):
    return lambda text: "".join(
        textwrap.fill(line, width, break_on_hyphens=False) + "\n" for line in text.splitlines()
    )


def markdown_table(text):
    def barred(row):
        cells = re.findall(r"\S+? *\( *\d+%\)(?: [a-z]+)?|\S+(?: kB)?", row[2].replace(" kB", "kB"))
        return "| " + " | ".join([f"**{row[1].strip()}**".replace("|", r"\|"), *cells]) + " |"

    text = re.sub(r"(?m)^ (\S.*?) *:( *\d.*)", barred, text)
    return re.sub(r"(?m)^(Time variable.*|Execution times.*)", r"| \1 |\n|:--|--:|", text)


PASTES = {
    "collapsed": lambda text: re.sub(r"(?m)^ ", "", re.sub(" +", " ", text)),
    "tabs": lambda text: re.sub("  +", "\t", text),
    "indented": lambda text: textwrap.indent(text, "    "),
    "double-spaced": lambda text: text.replace("\n", "\n\n"),
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
    "decimal commas": lambda text: re.sub(r"(\d)\.(\d)", r"\1,\2", text),
    "no final newline": str.rstrip,
    "in prose": lambda text: f"It is slow: 12 (80%) of it.\n{text}\nAny idea? Output:\n42\n",
    "Markdown table": markdown_table,
    "IDE prefix": lambda text: textwrap.indent(text, "[build] "),
    **{f"wrapped at {width}": wrap(width) for width in (60, 72, 76, 80, 90, 96)},
}


@pytest.mark.parametrize(("name", "expected"), corpus_cases("gcc-time-report"))
def test_corpus(name, expected):
    input = Input.of(corpus_file(name).read_bytes())
    profile = parse(input)
    assert profile.formats == ["gcc-time-report"]
    assert len(profile.warnings) == ("checking" in name)
    assert len(profile.units) == expected["report_count"]
    reports = gcc_text.read(input, print)
    for unit, report, wanted in zip(profile.units, reports, expected["reports"], strict=True):
        assert unit.total == {METRICS[key]: value for key, value in wanted["total"].items()}
        assert len(report.breakdowns) == wanted["child_rows"]
        count = sum(len(view.names) for view in report.views.values())
        assert count - 1 == wanted["rows"] + wanted["child_rows"]
        metric = METRICS[wanted["by"]]
        assert top(report.views["phases"], metric) == wanted["top_phase"]
        assert top(report.views["passes"], metric) == wanted["top_row"]
        passes = sum(report.views["passes"].columns[metric])
        assert passes == pytest.approx(unit.total[metric], rel=0.02, abs=0.02)


@pytest.mark.parametrize(("name", "expected"), corpus_cases("gcc-time-report"))
def test_corpus_survives_pasting(name, expected):
    text = corpus_file(name).read_text()
    clean = numbers(load(text))
    for form, paste in PASTES.items():
        assert numbers(load(paste(text))) == clean, form


def test_only_gcc_reports_are_detected(whole_corpus):
    for name, text, expected in whole_corpus:
        is_log = expected["format"] == "build-log" and "clang" not in name
        assert detectors.gcc_text(text) == (expected["format"] == "gcc-time-report" or is_log), name
        assert detectors.gcc_sarif(text) == (expected["format"] == "gcc-sarif"), name


def test_rows_go_to_their_views():
    profile = load(REPORT)
    assert profile.total == {"user": 1.0, "system": 0.4, "wall": 2.0, "memory": 40 * MIB}
    assert names(profile, "phases") == ["phase setup", "phase parsing", "phase opt and generate"]
    assert names(profile, "overlapping") == ["name lookup", "callgraph functions expansion"]
    assert row(profile, "passes", "CSE 2")["self"]["memory"] == 4160
    assert row(profile, "passes", "analyzer: supergraph")["self"]["wall"] == 0.1
    remainder = {"user": 0.06, "system": 0.02, "wall": 0.12, "memory": 12 * MIB - 4160}
    assert row(profile, "passes", "(unaccounted)")["self"] == remainder
    assert profile.units[0].facts == {"compiler": "gcc"}
    assert profile.warnings == []


@pytest.mark.parametrize("form", PASTES)
@pytest.mark.parametrize("name", TEXTS)
def test_pasted_forms(name, form):
    pasted = load(PASTES[form](TEXTS[name]))
    assert numbers(pasted) == numbers(load(TEXTS[name]))
    assert pasted.warnings == []


@pytest.mark.parametrize("name", TEXTS)
def test_lost_heading(name):
    text = TEXTS[name].split("\n", 2)[2]
    assert detectors.gcc_text(text)
    assert numbers(load(text)) == numbers(load(TEXTS[name]))


def test_lost_first_rows_give_a_warning():
    profile = load("".join(LINES[7:]))
    assert profile.total["wall"] == 2.0
    assert "first rows may be missing" in profile.warnings[0]


def test_a_lone_time_is_wall_only_in_new_versions():
    assert list(load(TEXTS["gcc16"]).total) == ["wall", "memory"]
    mingw = TEXTS["gcc16"].replace("   wall", "usr sys wall")
    assert list(load(mingw).total) == ["user", "memory"]


def test_layout_without_memory():
    text = re.sub(r" +\d+ kB.*", "", TEXTS["gcc7"])
    assert load(text).total == {"user": 1.0, "system": 0.4, "wall": 2.0}


def test_translated_heading_and_total():
    text = TEXTS["gcc7"].replace("Execution times (seconds)", "Ausführungszeiten (Sekunden)")
    assert numbers(load(text.replace("TOTAL", "GESAMT"))) == numbers(load(TEXTS["gcc7"]))


def test_wide_values_touch_their_neighbours():
    profile = load(
        LINES[1]
        + " phase opt and generate             :1200.50 (100%)1000.00 (100%)12345.67 (100%)"
        "123456M (100%)\n TOTAL                              :1200.50       1000.00      12345.67"
        "       123456M\n"
    )
    wanted = {"user": 1200.5, "system": 1000, "wall": 12345.67, "memory": 123456 * MIB}
    assert profile.total == row(profile, "phases", "phase opt and generate")["self"] == wanted


def test_detail_rows_stay_out_of_the_passes():
    child = " `- CSE 2   :   0.10 ( 10%)   0.00 (  0%)   0.20 ( 10%)     0  (  0%)\n"
    text = "".join([*LINES[:9], child, LINES[9], child, *LINES[10:]])
    profile = load(text * 2)
    assert row(profile, "passes", "CSE 2")["self"]["wall"] == 1.2
    assert {pair: edge["total"]["wall"] for pair, edge in edges(profile).items()} == {
        ("template instantiation", "CSE 2 (under template instantiation)"): 0.4,
        ("CSE 2", "CSE 2 (under CSE 2)"): 0.4,
    }


def test_an_unknown_overlap_gives_a_warning_and_no_negative_remainder():
    profile = load(REPORT.replace("callgraph functions expansion", "some new timer"))
    assert row(profile, "passes", "(unaccounted)")["self"]["wall"] == 0
    assert "more than TOTAL" in profile.warnings[0]


def test_a_phase_that_holds_another_overlaps():
    text = REPORT.replace("phase opt and generate", "phase generate")
    profile = load(text.replace("callgraph functions expansion", "phase cgraph"))
    assert names(profile, "phases") == ["phase setup", "phase parsing", "phase cgraph"]


def old_phases(total, **seconds):
    rows = [f" phase {name} : {value:.2f} (10%) usr\n" for name, value in seconds.items()]
    return load(f"Execution times (seconds)\n{''.join(rows)} TOTAL : {total:.2f}\n")


def test_total_decides_whether_phase_generate_overlaps():
    apart = old_phases(6, parsing=1, cgraph=2, generate=3)
    assert ("overlapping" in apart.views, apart.warnings) == (False, [])
    nested = old_phases(4, parsing=1, deferred=3, generate=3)
    assert (names(nested, "overlapping"), nested.warnings) == (["phase generate"], [])
    assert "phases add up to more" in old_phases(4, parsing=3, other=3).warnings[0]


@pytest.mark.real_tools
def test_waiting_for_the_module_mapper_counts_once(tmp_path):
    compiler = need_tool("g++")
    (tmp_path / "q.cpp").write_text("export module q;\n")
    (tmp_path / "mapper").write_text('sleep 0.2\nexec "$("$1" -print-prog-name=g++-mapper-server)"')
    flags = ["-std=c++20", "-fmodules-ts", f"-fmodule-mapper=|sh mapper {compiler}"]
    run = subprocess.run(
        [compiler, *flags, "-ftime-report", "-c", "q.cpp"], cwd=tmp_path, capture_output=True
    )
    profile = load(run.stderr.decode())
    assert "module mapper" in names(profile, "overlapping")
    assert profile.warnings == []
    assert "more than TOTAL" in load(run.stderr.decode().replace("mapper", "other")).warnings[0]


def test_extra_checks():
    checked = REPORT + "Extra diagnostic checks enabled; compiler may run slowly.\n"
    profile = load(checked + REPORT + checked)
    assert [unit.facts.get("checking") for unit in profile.units] == ["yes", None, "yes"]
    assert ["inflated" in warning for warning in profile.warnings] == [True]


def test_rows_quoted_in_prose_do_not_count_again():
    text = f"Look at\n{LINES[3]}in this:\n{REPORT}Why\n{LINES[8]}\nand\n{LINES[-1]}?\n"
    assert numbers(load(text)) == numbers(load(REPORT))


@pytest.mark.parametrize("name", ["gcc7", "gcc12", "gcc16"])
@pytest.mark.parametrize("ending", ["", "\n"])
def test_cut_at_every_byte(name, ending):
    text = TEXTS[name].rstrip()
    whole = load(text)
    for end in range(len(text)):
        cut = load(text[:end] + ending)
        assert len(cut.units) <= 1
        assert cut.warnings or not cut.formats
        assert not any("interleaved" in warning for warning in cut.warnings), text[:end]
        for metric, value in cut.total.items():
            assert value <= whole.total[metric] or "is an estimate" in cut.warnings[0]
        for view in set(cut.views) - {"files"}:
            for entry in rows(cut, view):
                if entry["name"] != "(unaccounted)":
                    assert entry["self"].items() <= row(whole, view, entry["name"])["self"].items()


def test_total_of_a_cut_report():
    assert load("".join(LINES[:8])).total["wall"] == 2.0
    for part in (LINES[:4], LINES[1:2] + LINES[7:9], LINES[8:10]):
        cut = load("".join(part))
        assert cut.total["wall"] == pytest.approx(2.0, rel=0.01)
        assert "percentages, and is an estimate" in cut.warnings[-1]


def test_rows_of_no_percent_give_only_a_lower_bound():
    (unit,) = load(" tree VRP : 0.40 (  0%)  12k (  0%)\n expand : 0.20 (  0%)  9k (  0%)\n").units
    assert (unit.total["wall"], unit.partial) == (79.0, ["wall", "memory"])


def test_rows_that_were_left_out_above_total_give_a_warning():
    profile = load(" tree VRP : 3.00 ( 10%)  12M ( 10%)\n[...]\n TOTAL : 30.00  120M\n")
    assert "only 10% of TOTAL" in profile.warnings[-1]
    assert "incomplete" in profile.entries.notes[row(profile, "passes", "(unaccounted)")["id"]]


@pytest.mark.parametrize("time", ["18446744073.20", "-2147.48"])
def test_a_wrapped_clock_loses_only_its_own_column(time):
    profile = load(
        f"{LINES[1]} expand : 0.40 (100%) 0.10 (100%){time} (100%) 50M (100%)\n"
        f" TOTAL : 0.40 0.10 {time} 50M\n"
    )
    assert profile.total == {"user": 0.4, "system": 0.1, "memory": 50 * MIB}
    assert [
        "overflowed, so the wall times are left out" in warning for warning in profile.warnings
    ] == [True]


def test_a_cut_report_does_not_spoil_the_next():
    profile = load(REPORT[:500] + TEXTS["gcc7"] + REPORT)
    assert [unit.total["wall"] for unit in profile.units] == [2.0, 2.0, 2.0]
    (warning,) = profile.warnings
    assert warning.startswith("input:2: the report ends before its TOTAL")
    assert warning.endswith("comes from its rounded phases")


def test_whole_lines_of_other_jobs_inside_a_report():
    text = "".join([*LINES[:5], "a.c:3:1: warning: unused variable\n", *LINES[5:]])
    assert numbers(load(text)) == numbers(load(REPORT))


def test_the_head_of_one_report_and_the_tail_of_another_are_not_joined():
    tail = "".join(LINES[7:]).replace("   2.00 ", "  20.00 ")
    profile = load("".join(LINES[:5]) + "and on the other machine\n" + tail)
    assert profile.units == []
    assert profile.warnings


def writes(text):
    """A report in the pieces in which GCC writes it."""
    heading, rest = text[: text.index("GGC\n") + 4], text[text.index("GGC\n") + 4 :]
    return [heading, *re.findall(r"\n|[^\n]*?(?:  :|%\)|\d {6}|M(?=\n))", rest)]


def cells(report):
    values = set()
    for view in report.views.values():
        for metric, column in view.columns.items():
            values.update(zip(view.names, [metric] * len(column), column, strict=True))
    return {cell for cell in values if cell[0] != "(unaccounted)"}


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(1, 70)), min_size=2, max_size=12))
def test_interleaved_writes_give_no_wrong_number(turns):
    variants = [REPORT.replace("0.", f"{digit}.") for digit in "012"]
    queues, text = [writes(variant) for variant in variants], ""
    assert ["".join(queue) for queue in queues] == variants
    for process, count in [*turns, (0, 999), (1, 999), (2, 999)]:
        text += "".join(queues[process][:count])
        del queues[process][:count]
    warnings = []

    def warn(line, message):
        warnings.append(f"input:{line}: {message}")

    reports = list(gcc_text.read(Input.of(text.encode()), warn))
    clean = [next(gcc_text.read(Input.of(v.encode()), warn)) for v in variants]
    assert len(reports) == 3
    for report in reports:
        if any(w.startswith(f"input:{report.first_line}: the report ends") for w in warnings):
            assert any(cells(report) <= cells(intact) for intact in clean)
        elif not report.torn:
            assert (report.total, report.views) in [
                (intact.total, intact.views) for intact in clean
            ]
    assert warnings or not any(report.torn for report in reports)


def test_reports_across_block_boundaries():
    for text in (REPORT, wrap(72)(REPORT)):
        profile = load(text * 700)
        assert (len(profile.units), profile.warnings) == (700, [])
        assert row(profile, "passes", "CSE 2")["self"]["memory"] == 700 * 4160


@given(st.data())
def test_damaged_text_gives_a_profile(data):
    text = data.draw(st.sampled_from(list(TEXTS.values())))
    scraps = st.sampled_from(["\n", ":", "9" * 400, "٣", "nan", " TOTAL :", "(", *LINES])
    for _ in range(4):
        at = data.draw(st.integers(0, len(text)))
        text = text[:at] + data.draw(scraps) + text[at + data.draw(st.integers(0, 90)) :]
    assert all(0 <= value < 1e25 for value in load(text).total.values())


@pytest.mark.real_tools
@pytest.mark.parametrize(
    ("compiler", "name", "source"),
    [("g++", "a.cpp", "#include <vector>\n"), ("gfortran", "a.f90", "program a\nend\n")],
)
def test_real_compiler(tmp_path, compiler, name, source):
    (tmp_path / name).write_text(source)
    flags = ["-O2", "-ftime-report", "-ftime-report-details", "-c", name]
    run = subprocess.run(
        [need_tool(compiler), *flags], cwd=tmp_path, capture_output=True, text=True
    )
    profile = load(run.stderr)
    (unit,) = profile.units
    assert unit.total["wall"] == float(re.findall(r"\d+\.\d\d", run.stderr.split("TOTAL")[1])[-1])
    assert profile.warnings == []
