import math
import re
import subprocess
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctview.model.errors import ParseError
from ctview.parsers import detectors
from ctview.parsers.compile_log.llvm_tables import read_groups
from ctview.parsers.input import Input
from tests.parsers.fixtures.llvm.tables import (
    ANALYSES,
    FIXTURES,
    PASSES,
    RULE,
    STAGES,
    WHOLE,
    fixture,
    numbers,
    read,
    table,
    walls,
)
from tests.support import corpus_cases, corpus_file, need_tool

BACK_END = "Optimizer and code generation"
NAMES = ["clang14.txt", "clang19.txt", "opt19.txt"]


def only(text):
    (report,), warnings = read(text)
    assert warnings == []
    return report


def corpus_report(name):
    return only(corpus_file(f"llvm-time-report/generated/{name}").read_text())


def assert_views_divide_the_total(report):
    for view in report.views.keys() - {"overlapping"}:
        assert sum(walls(report, view).values()) == pytest.approx(report.total["wall"], abs=1e-3)


@pytest.mark.parametrize(("name", "expected"), corpus_cases("llvm-time-report"))
def test_corpus(name, expected):
    content = corpus_file(name).read_bytes()
    groups = list(read_groups(Input.of(content).blocks(), lambda *warning: pytest.fail(warning[1])))
    line_by_line = read_groups(Input.of(content).lines(), print)
    assert list(map(vars, groups)) == list(map(vars, line_by_line))
    assert len(groups) == expected["group_count"]
    assert [
        {
            "title": group.title,
            "wall": group.total["wall"],
            "rows": len(group.rows),
            "first_row": {"name": group.rows[0][0], "wall": group.rows[0][1]["wall"]},
        }
        for group in groups
    ] == expected["groups"]
    reports, _ = read(content)
    if wholes := [
        group["wall"] for group in expected["groups"] if group["title"].startswith("Clang")
    ]:
        assert [report.total["wall"] for report in reports] == wholes
    else:
        assert len(reports) == 1
    for report in reports:
        assert_views_divide_the_total(report)


def test_each_reader_detects_its_own_files_only(whole_corpus):
    for name, text, expected in whole_corpus:
        is_text = expected["format"] == "llvm-time-report" or bool(expected.get("clang_walls"))
        assert detectors.llvm_text(text) == is_text, name
        assert detectors.llvm_json(text) == (expected["format"] == "llvm-time-report-json"), name


def test_clang_19_phases_come_from_subtraction():
    report = corpus_report("clang19-words.txt")
    assert walls(report, "phases") == pytest.approx(
        {"Front end": 0.6047, "LLVM IR generation": 0.1325, BACK_END: 1.4908}
    )
    assert walls(report, "passes")["Greedy Register Allocator"] == pytest.approx(0.0153 + 0.0005)
    assert walls(report, "overlapping")["MemorySSAAnalysis"] == 0.0149
    assert "MemorySSAAnalysis" not in walls(report, "passes")
    assert report.notes["passes", "(unaccounted)"].startswith("Mostly the front end")
    parents = {child: (parent, cost["wall"]) for parent, child, cost in report.breakdowns}
    assert parents["DAG Combining 1"] == ("X86 DAG->DAG Instruction Selection", 0.0209)
    assert parents["Global Splitting"] == ("Greedy Register Allocator", 0.0041)


def test_clang_23_prints_its_phases():
    assert walls(corpus_report("clang23-meta.txt"), "phases") == {
        "Front end": 0.0839,
        "LLVM IR generation": 0.009,
        "Optimizer": 0.0484,
        "Machine code generation": 0.0124,
    }


def test_clang_14_wrappers_and_analyses_overlap_but_legacy_analyses_do_not():
    report = only(fixture("clang14.txt"))
    nested = {"ModuleInlinerWrapperPass", "DevirtSCCRepeatedPass", "AAManager", "LoopAnalysis"}
    assert nested <= walls(report, "overlapping").keys()
    assert not nested & walls(report, "passes").keys()
    assert {"InstCombinePass", "ReachingDefAnalysis"} <= walls(report, "passes").keys()
    assert_views_divide_the_total(report)


def test_clang_9_repeats_are_dropped_but_a_second_copy_of_the_report_is_not():
    text = corpus_file("llvm-time-report/generated/clang9-meta.txt").read_text()
    reports, warnings = read(text * 2)
    assert ([numbers(report) for report in reports], warnings) == ([numbers(only(text))] * 2, [])
    assert [numbers(report) for report in read(text[:-3000])[0]] == [numbers(only(text))]


def test_runs_of_a_pass_are_added():
    rows = {"GVNPass #1": 3, "GVNPass #12": 2, "GVNPass": 1, "C# pass": 0.5}
    report = only(table(PASSES, rows) + table("LLVM IR Parsing", {"Parse IR": 0.5}))
    assert walls(report, "passes") == {"GVNPass": 6, "C# pass": 0.5, "Parse IR": 0.5}
    assert report.total["wall"] == 7


def test_module_loading_is_not_added_to_the_whole():
    old = only(table(WHOLE, {"Clang front-end timer": 5, "Reading modules": 2}))
    new = only(table("Clang time report", {"Front end": 4, "Reading modules": 2, "Optimizer": 1}))
    for report in (old, new):
        assert report.total["wall"] == 5
        assert walls(report, "overlapping") == {"Reading modules": 2}


def test_whole_timer_among_the_ungrouped_ones():
    stages = {"Clang front-end timer": 5, "Code Generation Time": 3, "LLVM IR Generation Time": 0.5}
    report = only(table(PASSES, {"Global Value Numbering": 2}) + table(STAGES, stages))
    assert walls(report, "phases") == {"Front end": 1.5, "LLVM IR generation": 0.5, BACK_END: 3}


def test_ir_timer_that_began_before_the_whole_is_not_subtracted():
    stages = table(STAGES, {"Code Generation Time": 0.2, "LLVM IR Generation Time": 0.03})
    report = only(stages + table(WHOLE, {"Clang front-end timer": 0.22}))
    assert walls(report, "phases") == {"Front end and IR generation": 0.02, BACK_END: 0.2}


def test_columns_are_read_from_each_heading():
    text = (
        f"{RULE}{PASSES}\n{RULE}"
        "--System Time-- --User+System-- ---Wall Time---  ---Mem---  ---Instr---  --- Name ---\n"
        "  1000.0000 (100.0%)1000.0000 (100.0%)        -----     -512  77  64-bit pass\n"
        "  1000.0000 (100.0%)1000.0000 (100.0%)        -----     -512  77  Total\n"
    )
    report = only(text + table("LLVM IR Parsing", {"Parse IR": 2}))
    assert report.views["passes"].names == ["64-bit pass", "Parse IR"]
    first = {metric: column[0] for metric, column in report.views["passes"].columns.items()}
    assert first == {"wall": 0, "user": 0, "system": 1000, "memory": -512, "instructions": 77}


def wrapped(width):
    return lambda text: "".join(
        textwrap.fill(line, width, break_long_words=False, break_on_hyphens=False) + "\n"
        for line in text.splitlines()
    )


PASTES = {
    "collapsed": lambda text: re.sub(" +", " ", text),
    "tabs": lambda text: re.sub(" {2,}", "\t", text),
    "indented": lambda text: textwrap.indent(text, "    "),
    "double-spaced": lambda text: text.replace("\n", "\n\n"),
    "commas": lambda text: re.sub(r"(?<=\d)\.(?=\d)", ",", text),
    "no final newline": str.rstrip,
    "among prose": lambda text: f"Why is it 100% slower?\n\n{text}\nThanks (50%)\n",
    "wrapped at 72": wrapped(72),
    "wrapped at 78": wrapped(78),
    "no rules": lambda text: text.replace(RULE, ""),
}


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("paste", PASTES.values(), ids=PASTES)
def test_pasted_forms(name, paste):
    text = fixture(name)
    assert detectors.llvm_text(paste(text))
    assert numbers(only(paste(text))) == numbers(only(text))


@pytest.mark.parametrize("name", ["clang14.txt", "clang19.txt"])
def test_lost_header(name):
    text = fixture(name)
    (report,), (warning,) = read(text.split("--- Name ---\n", 1)[1])
    assert walls(report, "passes") == walls(only(text), "passes")
    assert "no title" in warning


def test_top_rows_of_a_table_keep_their_share_of_its_total():
    lines = table(PASSES, {"APass": 5, "BPass": 3, "CPass": 2}).splitlines(keepends=True)
    for rest in ([], ["[...]\n", *lines[9:]]):
        (report,), warnings = read("".join(lines[:8] + rest))
        assert walls(report, "passes") == {"APass": 5, "BPass": 3, "(unaccounted)": 2}
        assert re.match("input:[0-9]+: the table .* (is cut short|lacks rows)", warnings[0])


def test_mlir_table_is_declined():
    text = table("... Execution time report ...", {"Pipeline": 1, "  Canonicalizer": 1})
    reports, (warning,) = read(text.replace("--- Name ---", "----Name----"))
    assert reports == []
    assert "MLIR" in warning


@pytest.mark.parametrize("name", NAMES)
@given(st.data())
def test_cut_anywhere(name, data):
    text = fixture(name).rstrip()
    whole = only(text)
    near_the_end = st.integers(len(text) - 1200, len(text) - 1)
    reports, warnings = read(text[: data.draw(st.integers(0, len(text) - 1) | near_the_end)])
    assert len(reports) <= 1
    for report in reports:
        assert warnings
        assert report.total.get("wall", 0) <= whole.total["wall"]
        for view in report.views.keys() & {"passes"}:
            rows = walls(report, view)
            rows.pop("(unaccounted)", None)
            assert all(wall <= walls(whole, view)[row] + 1e-9 for row, wall in rows.items())


@given(st.data())
def test_damage_gives_finite_numbers_or_a_parse_error(data):
    content = bytearray(table(ANALYSES, {"AAManager": 1}).encode() + fixture("opt19.txt").encode())
    junk = st.binary(max_size=4) | st.sampled_from([b"\n", b"9" * 400, "٣".encode(), b"nan", b"--"])
    for _ in range(data.draw(st.integers(1, 6))):
        at = data.draw(st.integers(0, len(content)))
        content[at : at + data.draw(st.integers(0, 90))] = data.draw(junk)
    try:
        reports, _ = read(bytes(content))
    except ParseError:
        return
    assert all(math.isfinite(value) for report in reports for value in report.total.values())


@pytest.mark.real_tools
@pytest.mark.parametrize("compiler", ["clang-14", "clang-19"])
@pytest.mark.parametrize("flags", ["-O2 -g -c", "-O0 -c", "-O1 -flto -c", "-fsyntax-only"])
def test_real_clang(compiler, flags, tmp_path):
    command = [need_tool(compiler), *flags.split(), "-ftime-report", FIXTURES / "sum.c"]
    text = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    report = only(text)
    assert report.total["wall"] == float(re.findall(r"\((\S+) wall clock", text)[-1])
    assert_views_divide_the_total(report)


@pytest.mark.real_tools
@pytest.mark.parametrize("tool", ["opt-14", "opt-19"])
def test_real_analyses_are_inside_the_pass_that_asks_for_them(tool):
    blocks = "".join(f"b{n}: br i1 %c, label %b{n + 1}, label %b0\n" for n in range(3000))
    source = f"define void @f(i1 %c) {{\nbr label %b0\n{blocks}b3000: ret void }}"
    flags = ["-time-passes", "-disable-verify", "-disable-output", "-passes=require<block-freq>"]
    run = subprocess.run([need_tool(tool), *flags], input=source, capture_output=True, text=True)
    report = only(run.stderr)
    (asker,) = (wall for name, wall in walls(report, "passes").items() if "Require" in name)
    assert 0 < walls(report, "overlapping")["BlockFrequencyAnalysis"] <= asker
    assert_views_divide_the_total(report)
