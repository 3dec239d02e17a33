"""Statements without machine code, judged on what real compilers make."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from ctview.analysis.annotate.machine_code import machine_code
from ctview.analysis.annotate.optimized_away import find_optimized_away
from ctview.analysis.findings import findings
from ctview.load.files import load
from ctview.source.lookup.finder import SourceFinder, SourceOptions
from ctview.source.machine.disassembly import instructions as listing
from ctview.source.machine.line_addresses import file_code
from ctview.source.run_tool import ToolError
from ctview.source.syntax.c_statements import c_bodies
from tests.support import need_tool

PROGRAMS = Path(__file__).parent / "machine_programs"
BUILDS = [
    ("gcc", "loops.c"),
    ("clang-19", "loops.c"),
    ("g++", "loops.cpp"),
    ("clang++-19", "loops.cpp"),
    ("gfortran", "loops.f90"),
    ("gfortran", "loops.f"),
]
READ_LOOP = {
    "c": """#include <stdio.h>
int a[1000];
int main(void) {
  long sum = 0;
  for (long i = 0; i < 1000000000; i++)
    sum += a[i % 1000];
  printf("%ld", RESULT);
}
""",
    "f90": """program reads
  real :: a(1000), sum
  call random_number(a)
  sum = 0
  do i = 1, 1000000000
    sum = sum + a(mod(i, 1000) + 1)
  end do
  print *, RESULT
end program
""",
}


def build(folder, compiler, source, flags):
    command = [need_tool(compiler), "-w", *flags.split(), source, "-o", folder / "out"]
    subprocess.run(command, check=True, cwd=folder)
    return SourceFinder(SourceOptions(binary=folder / "out"), [str(source)])


def tagged(source, tag):
    lines = enumerate(source.read_text().splitlines(), 1)
    return [number for number, line in lines if re.search(rf"(//|!) {tag}$", line)]


def lost_loops(code):
    assert {finding.id for finding in code.findings} <= {"optimized-away"}
    return [int(re.search(r":(\d+) ", finding.title)[1]) for finding in code.findings]


def instructions(code, line):
    return [instruction.text for instruction in listing(code, line)]


def marked(code):
    return {line for line, has_code in code.has_code.items() if not has_code}


@pytest.mark.real_tools
@pytest.mark.parametrize(
    "flags",
    [
        "-c -gdwarf-5",
        "-c -gdwarf-4 -ffunction-sections -gz",
        "-g -shared -fPIC",
        "-c -g -gsplit-dwarf",
    ],
)
@pytest.mark.parametrize(("compiler", "name"), BUILDS)
def test_marks_agree_with_the_comments(tmp_path, compiler, name, flags):
    source = PROGRAMS / name
    code = machine_code(source, build(tmp_path, compiler, source, f"-O2 {flags}"))
    assert code.warnings == []
    assert lost_loops(code) == tagged(source, "(vanishes|emptied)")
    assert marked(code) >= {*tagged(source, "vanishes"), *tagged(source, "none")}
    assert marked(code).isdisjoint(tagged(source, "never"))
    assert [line for line in tagged(source, "(code|emptied)") if not code.has_code.get(line)] == []


@pytest.mark.real_tools
@pytest.mark.parametrize(("compiler", "name"), BUILDS)
def test_nothing_is_marked_without_optimization(tmp_path, compiler, name):
    code = machine_code(PROGRAMS / name, build(tmp_path, compiler, PROGRAMS / name, "-O0 -g -c"))
    assert (marked(code), code.findings) == (set(), [])
    assert all(code.has_code[line] for line in tagged(PROGRAMS / name, "vanishes"))


@pytest.mark.real_tools
@pytest.mark.parametrize(("result", "lost"), [("0", [5]), ("sum", [])])
@pytest.mark.parametrize(
    ("compiler", "kind"), [("gcc", "c"), ("clang-19", "c"), ("gfortran", "f90")]
)
def test_a_read_loop_stays_once_its_sum_is_used(tmp_path, compiler, kind, result, lost):
    source = tmp_path / f"reads.{kind}"
    source.write_text(READ_LOOP[kind].replace("RESULT", result))
    code = machine_code(source, build(tmp_path, compiler, source, "-O2 -g"))
    assert lost_loops(code) == lost
    assert code.has_code[6] is (not lost)


@pytest.mark.real_tools
@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        ("-c", "with -g"),
        ("-c -g -flto", "linked program"),
        ("-c -g -gsplit-dwarf", ".dwo file"),
    ],
)
def test_a_binary_that_cannot_tell_says_what_to_change(tmp_path, flags, remedy):
    source = PROGRAMS / "loops.c"
    finder = build(tmp_path, "gcc", source, f"-O2 {flags}")
    for split in tmp_path.glob("*.dwo"):
        split.unlink()
    code = machine_code(source, finder)
    assert remedy in code.warnings[0]
    assert (marked(code), code.findings) == (set(), [])


@pytest.mark.real_tools
def test_a_damaged_binary_gives_a_warning(tmp_path):
    finder = build(tmp_path, "gcc", PROGRAMS / "loops.c", "-O2 -g -c")
    finder.binary.write_bytes(finder.binary.read_bytes()[:3000])
    assert "damaged" in machine_code(PROGRAMS / "loops.c", finder).warnings[0]


@pytest.mark.real_tools
def test_a_namesake_gets_no_marks(tmp_path):
    other = Path(shutil.copy(PROGRAMS / "loops.c", tmp_path))
    code = machine_code(other, build(tmp_path, "gcc", PROGRAMS / "loops.c", "-O2 -g -c"))
    assert "has no code from loops.c" in code.warnings[0]


@pytest.mark.real_tools
def test_a_changed_source_gives_a_warning(tmp_path):
    source = Path(shutil.copy(PROGRAMS / "loops.c", tmp_path))
    finder, text = build(tmp_path, "gcc", source, "-O2 -g -c"), source.read_text()
    for changed, words, has_marks in (
        (text, "is newer", True),
        ("\n\n" + text, "have moved", False),
        (text[:400], "is shorter", False),
    ):
        source.write_text(changed)
        os.utime(source, (0, finder.binary.stat().st_mtime + 60))
        code = machine_code(source, finder)
        assert words in code.warnings[0]
        assert bool(marked(code)) == has_marks


@pytest.mark.real_tools
@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("gcc", "-c"),
        ("gcc", "-shared -fPIC"),
        ("clang-19", "-c -ffunction-sections -fno-unique-section-names"),
    ],
)
def test_instructions_come_from_the_right_section(tmp_path, compiler, flags, monkeypatch):
    need_tool("objdump")
    source = PROGRAMS / "loops.c"
    finder = build(tmp_path, compiler, source, f"-O2 -g {flags}")
    code = file_code(finder.binary, source, finder)
    line_of = {
        text.split("//")[0].strip(): n for n, text in enumerate(source.read_text().split("\n"), 1)
    }
    assert "mul" in " ".join(instructions(code, line_of["result = square(argc);"]))
    call = " ".join(instructions(code, line_of["#else"] + 1))
    assert "<sink" in call
    assert "mul" not in call
    assert instructions(code, tagged(source, "vanishes")[0]) == []
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ToolError, match="objdump is not installed; install binutils"):
        instructions(code, line_of["result = square(argc);"])


@pytest.mark.real_tools
def test_a_volatile_variable_keeps_a_fortran_loop(tmp_path):
    source = tmp_path / "reads.f90"
    text = READ_LOOP["f90"].replace("RESULT", "0").replace(", sum\n", "; real, volatile :: sum\n")
    source.write_text(text)
    code = machine_code(source, build(tmp_path, "gfortran", source, "-O2 -g"))
    assert (code.findings, code.has_code[6]) == ([], True)


@pytest.mark.parametrize("name", ["loops.c", "loops.cpp"])
def test_source_that_lacks_any_one_line_is_still_read(name):
    lines = (PROGRAMS / name).read_text().split("\n")
    for gone in range(len(lines)):
        rest = lines[:gone] + lines[gone + 1 :]
        verdicts = find_optimized_away(
            list(c_bodies("\n".join(rest))), rest, range(1, len(rest), 3), ()
        )
        assert all(0 < line <= len(rest) for line in verdicts.has_code)


def test_an_empty_endless_loop_is_not_lost():
    lines = ["void halt(void) {", "stop();", "for (;;)", ";", "}"]
    assert find_optimized_away(list(c_bodies("\n".join(lines))), lines, [2], [2]).has_code == {
        2: True
    }


@pytest.mark.real_tools
@pytest.mark.parametrize(("compiler", "kind"), [("gcc", "c"), ("gfortran", "f90")])
@pytest.mark.parametrize(("result", "lost"), [("0", [5]), ("sum", [])])
def test_a_loop_that_only_counts_gets_the_remedy(tmp_path, compiler, kind, result, lost):
    source = tmp_path / f"reads.{kind}"
    source.write_text(READ_LOOP[kind].replace("RESULT", result))
    code = machine_code(source, build(tmp_path, compiler, source, "-O1 -g"))
    assert code.has_code[5] and lost_loops(code) == lost
    assert all(
        "empty loop" in finding.evidence and "To keep" in finding.advice
        for finding in code.findings
    )


@pytest.mark.real_tools
@pytest.mark.parametrize(
    ("result", "seconds", "found"),
    [("clock()", 9, True), ("0L", 0.001, True), ("0L", 9, False), ("sum + clock()", 9, False)],
)
def test_a_profile_with_its_binary_reports_a_timing_loop(tmp_path, result, seconds, found):
    source = tmp_path / "reads.c"
    source.write_text(READ_LOOP["c"].replace("RESULT", result))
    finder = build(tmp_path, "gcc", source, "-O2 -g -include time.h")
    sample = f"out 1 1.0: {seconds * 1e9:.0f} cpu-clock: 4010 _dl_start+0x1 (/lib/ld.so)\n"
    (tmp_path / "perf.txt").write_text(sample)
    titles = [finding.title for finding in findings(load([str(tmp_path / "perf.txt")]), finder)]
    assert titles == ["The loop at reads.c:5 was optimized away."] * found
