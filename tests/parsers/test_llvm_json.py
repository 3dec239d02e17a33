import json
import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctview.parsers.compile_log import llvm_json
from tests.parsers.fixtures.llvm import tables
from tests.parsers.fixtures.llvm.tables import FIXTURES, numbers, walls
from tests.support import corpus_cases, corpus_file, need_tool

TIMERS = [
    ("sdag.combine1", 0.25),
    ("analysis.Proxy<Module, Function>", 0.5),
    ("pass.GVNPass", 1),
    ("pass.x86-isel", 0.75),
    ("pass.finalize-isel", 0.25),
    ("pass.Free MachineFunction", 0.25),
    ("pass.GVNPass", 0.5),
    ("clang.optimizer", 2),
    ("clang.codegen", 1.5),
    ("clang.irgen", 0.5),
    ("clang.frontend", 4),
]
MEMBERS = [
    f'\t"time.{name}.{metric}": {time * share:.16e}'
    for name, time in TIMERS
    for metric, share in (("wall", 1), ("user", 0.5), ("sys", 0.25))
]
TEXT = "{\n" + ",\n".join(MEMBERS) + "\n}\n"


def read(content):
    return tables.read(content, llvm_json)


@pytest.mark.parametrize(("name", "expected"), corpus_cases("llvm-time-report-json"))
def test_corpus(name, expected):
    (report,), warnings = read(corpus_file(name).read_bytes())
    assert warnings == []
    values = expected["values"]
    assert walls(report, "phases") == {
        "Front end": values["time.clang.frontend.wall"],
        "LLVM IR generation": values["time.clang.irgen.wall"],
        "Optimizer": values["time.clang.optimizer.wall"],
        "Machine code generation": values["time.clang.codegen.wall"],
    }
    assert report.total["wall"] == pytest.approx(sum(values.values()))


def test_repeated_keys_are_added_and_groups_are_not():
    (report,), _ = read(TEXT)
    assert report.total == {"wall": 8, "user": 4, "system": 2}
    assert walls(report, "passes") == {
        "GVNPass": 1.5,
        "x86-isel": 0.75,
        "finalize-isel": 0.25,
        "Free MachineFunction": 0.25,
        "(unaccounted)": 5.25,
    }
    assert walls(report, "overlapping") == {"combine1": 0.25, "Proxy<Module, Function>": 0.5}
    assert [breakdown[:2] for breakdown in report.breakdowns] == [("x86-isel", "combine1")]


@pytest.mark.parametrize(
    "text",
    [
        TEXT.rstrip(),
        TEXT.replace("\n", "\n\n    "),
        TEXT.replace("\n", "").replace("\t", ""),
        TEXT.replace(": ", ":\n"),
        TEXT.replace("{\n", '{\n\t"asm-printer.EmittedInsts": 12,\n'),
        f'a.c:1: warning: "x" {{\n{TEXT}}}\n1 warning generated.\n',
    ],
    ids=["no final newline", "spaced", "one line", "wrapped", "counters", "among prose"],
)
def test_pasted_forms(text):
    (report,), warnings = read(text)
    assert (numbers(report), warnings) == (numbers(read(TEXT)[0][0]), [])


def test_objects_in_a_row():
    reports, _ = read(f"{TEXT}cc -c b.c\n{TEXT}")
    assert [(report.first_line, report.last_line) for report in reports] == [(1, 35), (37, 71)]


@given(st.integers(0, len(TEXT) - 2))
def test_cut_anywhere(length):
    reports, warnings = read(TEXT[:length])
    for report in reports:
        assert warnings
        assert 0 < report.total["wall"] <= 8


@given(st.integers(40, len(TEXT) - 3))
def test_halves_that_fit_each_other_are_not_trusted(at):
    other = re.sub(r"e([-+])0", r"e\g<1>1", TEXT)
    reports, warnings = read(TEXT[:at] + other[:at] + TEXT[at:] + other[at:])
    assert "mixed with other output" in "".join(warnings)
    assert reports
    assert all(report.torn for report in reports)


@pytest.mark.parametrize("number", ["1e999", "nan", "9" * 400, "٣"])
def test_impossible_number(number):
    (report,), warnings = read(TEXT.replace(f"{4:.16e}", number))
    assert report.torn
    assert warnings


@pytest.mark.real_tools
def test_real_statistics_file(tmp_path):
    command = [need_tool("clang-19"), "-O1", "-ftime-report", "-save-stats", "-c"]
    subprocess.run([*command, FIXTURES / "sum.c"], cwd=tmp_path, capture_output=True, check=True)
    text = (tmp_path / "sum.stats").read_text()
    (report,), _ = read(text)
    assert report.total["wall"] == json.loads(text)["time.frontend.frontend.wall"]
    assert walls(report, "passes")["x86-isel"] > 0
