"""Findings on time reports: the corpus, made-up logs and stored slow compiles."""

import re
import shlex

import pytest

from ctview.analysis.findings import costliest_phase, findings
from ctview.analysis.findings.commands import record_command
from ctview.load.detect import read
from ctview.load.files import load
from ctview.model.profile import Unit
from ctview.output.contents.explain import findings_report
from ctview.output.text import as_text
from ctview.parsers.input import Input
from tests.support import (
    SLOW_COMPILES,
    corpus_cases,
    corpus_file,
    gcc_report,
)

ORDINARY = {"parser (global)": 0.2, "template instantiation": 0.15, "expand": 0.2, "tree FRE": 0.05}
LEADS = ["leading-phase"]
WITHOUT_CAUSE = ("leading-phase", "largest-cost")
SLOW_IN_CORPUS = {  # pins today's findings; nobody confirmed the causes
    "gcc-time-report/public/pasted-gcc-templates.txt": ["headers"],
    "gcc-time-report/public/pasted-gcc-two-reports.txt": ["huge-function"],
    "gcc-time-report/public/pasted-mingw.txt": ["huge-function"],
    "llvm-time-report/public/llvm3-wide-cells.txt": ["huge-function"],
}


def found_in(path):
    profile = load([str(path)])
    found = findings(profile)
    assert len({finding.id for finding in found}) == len(found)
    for finding in found:
        assert len(finding.title) <= 74
        assert finding.action and len(finding.advice) <= 350
        assert all(profile.entries.view[entry] == finding.view for entry in finding.entries)
    return found


def found_in_text(folder, text):
    (folder / "build.log").write_text(text)
    return found_in(folder / "build.log")


def log_of(units):
    return "".join(f"g++ -O2 -ftime-report -c {n}\n{gcc_report(rows)}" for n, rows in units.items())


def ids(found):
    return [finding.id for finding in found]


def test_the_mingw_report_is_one_huge_function():
    (finding,) = found_in(corpus_file("gcc-time-report/public/pasted-mingw.txt"))
    assert finding.id == "huge-function"
    assert "integration (27%)" in finding.evidence
    assert finding.action == "ctview record -- g++ -O1 eigen.cpp"
    assert "-O1" not in finding.advice


@pytest.mark.parametrize(
    ("name", "expected"),
    corpus_cases("gcc-time-report", "gcc-sarif", "llvm-time-report", "build-log", "ninja-log"),
)
def test_only_the_slow_compiles_of_the_corpus_have_a_cause(name, expected):
    causes = [id for id in ids(found_in(corpus_file(name))) if id not in WITHOUT_CAUSE]
    assert causes == SLOW_IN_CORPUS.get(name, [])


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ({"garbage collection": 3}, ["garbage-collection"]),
        ({"tree SSA verifier": 2, "verify RTL sharing": 1}, ["checking-build"]),
        ({"symout": 3, "constant expression evaluation": 4}, ["constexpr", "debug-info"]),
        ({f"df part {letter}": 0.2 for letter in "abcdefghijklmnopqrst"}, ["huge-function"]),
        ({"integrated RA": 3, "LRA non-specific": 1, "expand": 2, "final": 2}, LEADS),  # as at -O0
        ({"callgraph construction": 1, "final": 3}, LEADS),
        ({"symout": 0.3}, []),
    ],
)
def test_families_are_judged_by_their_sum(tmp_path, rows, expected):
    assert ids(found_in_text(tmp_path, gcc_report(ORDINARY | rows))) == expected


def test_one_slow_file_is_named_among_many_healthy_ones(tmp_path):
    units = {f"f{number}.cpp": ORDINARY for number in range(500)}
    assert ids(found_in_text(tmp_path, log_of(units))) == LEADS
    units["f250.cpp"] = ORDINARY | {"var-tracking emit": 4}
    (finding,) = found_in_text(tmp_path, log_of(units))
    assert (finding.id, finding.stake) == ("variable-tracking", 4)
    assert "f250.cpp" in finding.title
    assert finding.action == "Add -fno-var-tracking-assignments to the flags of f250.cpp"


def test_a_cost_spread_over_many_small_files_is_found(tmp_path):
    units = {f"f{number}.cpp": {"parser (global)": 0.4, "expand": 0.1} for number in range(100)}
    (finding,) = found_in_text(tmp_path, log_of(units))
    assert finding.title == "Parsing headers takes 80% of the build."
    assert finding.stake == pytest.approx(40)


def test_fortran_has_no_headers(tmp_path):
    (finding,) = found_in_text(tmp_path, log_of({"a.f90": {"parser (global)": 9}}))
    assert finding.id == "leading-phase"
    assert "only:" in finding.advice and "header" not in finding.advice


@pytest.mark.parametrize("rows", [{"symout": 9}, {"access analysis": 9, "tree FRE": 1}])
def test_fortran_gets_no_advice_on_cxx(tmp_path, rows):
    (finding,) = found_in_text(tmp_path, log_of({"a.f90": rows}))
    assert not [word for word in ("struct", "char", "throw") if word in finding.advice]


@pytest.mark.parametrize(
    ("name", "switch"),
    [
        ("tree PTA", "try -fno-tree-pta on"),
        ("scheduling", "try -fno-schedule-insns on"),
        ("LRA rematerialization", "try -fno-lra-remat on"),
        ("uninit var analysis", "try -Wno-uninitialized on"),
        ("tree PRE", "-fno-code-hoisting"),
        ("PRE", "try -fno-gcse"),
    ],
)
def test_a_leading_pass_has_its_switch_named(tmp_path, name, switch):
    (finding,) = found_in_text(tmp_path, gcc_report(ORDINARY | {name: 85}))
    assert switch in finding.advice


def test_a_flag_that_changes_the_language_is_no_switch(tmp_path):
    (finding,) = found_in_text(tmp_path, gcc_report(ORDINARY | {"tree eh": 85}))
    assert "-fno-exceptions" not in finding.advice


@pytest.mark.parametrize(
    ("name", "switch"),
    [
        ("LoopUnrollPass", "try -fno-unroll-loops on"),
        ("Branch Probability Basic Block Placement", "try -mllvm -disable-block-placement on"),
    ],
)
def test_a_leading_pass_of_llvm_has_its_switch_named(tmp_path, name, switch):
    rule = f"==={'-' * 73}===\n"
    (finding,) = found_in_text(
        tmp_path,
        f"{rule}  Pass execution timing report\n{rule}"
        "  Total Execution Time: 10.0000 seconds (10.0000 wall clock)\n\n"
        "   ---Wall Time---  --- Name ---\n"
        f"   9.0000 ( 90.0%)  {name}\n   1.0000 ( 10.0%)  GVNPass\n  10.0000 (100.0%)  Total\n",
    )
    assert switch in finding.advice


SPREAD = {f"tree step {number}": 0.5 for number in range(6)} | {"expand": 2, "final": 1.5}
PHASES = {"phase parsing": 2, "phase lang. deferred": 1.5, "phase opt and generate": 6.5}


def phased_report(rows, total, scale=1):
    """Phases and passes each add up to the total, unless some are left out."""
    text = gcc_report({name: time * scale for name, time in rows.items()})
    return re.sub(r"(TOTAL *:) *[\d.]+", rf"\1 {total * scale:.2f}", text)


def test_a_slow_compile_of_no_known_cause_is_told_what_leads(tmp_path):
    (finding,) = found_in_text(tmp_path, phased_report(PHASES | SPREAD, 10))
    assert finding.title == "phase opt and generate takes 65% of the compile."
    assert "expand (20%)" in finding.evidence
    assert finding.action == "ctview record -- g++ FLAGS -c FILE"


def test_a_quick_compile_has_no_finding_but_is_told_what_leads(tmp_path):
    assert not found_in_text(tmp_path, phased_report(PHASES | SPREAD, 10, scale=0.2))
    said = "\n".join(as_text(findings_report(load([str(tmp_path / "build.log")]), [])))
    assert "phase opt and generate takes 65%" in said and "ctview record" in said


def test_no_phase_leads_where_an_absent_one_may_be_larger(tmp_path):
    assert not found_in_text(tmp_path, phased_report({"phase parsing": 3, "expand": 1}, 10))
    assert costliest_phase(load([str(tmp_path / "build.log")])) is None


def timed_report(rows):
    """From {name: (user, wall)}."""
    rows = rows | {"TOTAL": tuple(map(sum, zip(*rows.values(), strict=True)))}
    lines = ["Time variable      usr      sys      wall      GGC"]
    for name, (user, wall) in rows.items():
        cells = (f"{user:.2f}", "0.00", f"{wall:.2f}", "10k")
        lines.append(f" {name:<35}: " + ("   " if name == "TOTAL" else " (  1%) ").join(cells))
        lines[-1] += "" if name == "TOTAL" else " (  1%)"
    return "\n".join(lines) + "\n"


def test_a_busy_machine_ranks_after_the_work_that_it_stretches(tmp_path):
    found = found_in_text(tmp_path, timed_report({"symout": (3, 15), "expand": (1, 5)}))
    assert ids(found) == ["debug-info", "waiting"]
    assert "busy" in found[1].advice


def test_waiting_for_files_ranks_by_its_own_cost(tmp_path):
    found = found_in_text(tmp_path, timed_report({"symout": (3, 3), "preprocessing": (0.2, 20)}))
    assert ids(found) == ["waiting", "debug-info"]
    assert "local disk" in found[0].action


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("[me@box src]$ g++ -ftime-report -c a.cpp 2> out.txt", ["g++", "-c", "a.cpp"]),
        ("g++ -DA='x > $ y' -c 'a b.cpp' 2>&1 | less", ["g++", "-DA=x > $ y", "-c", "a b.cpp"]),
        ("[3/9] cd lib && g++ -c a.cpp", ["sh", "-c", "cd lib && g++ -c a.cpp"]),
        ("", ["g++", "FLAGS", "-c", "my file.cpp"]),
    ],
)
def test_the_record_command_can_be_pasted(line, words):
    command = record_command(Unit("my file.cpp", {}, facts={"command": line}))
    assert shlex.split(command) == ["ctview", "record", "--", *words]


# The flags, the finding, words of the remedy that it gives, and flags that it must not advise.
KINDS = {
    "complex": ("-O1", "huge-function", "split", "-O1 -Og -fno-inline -fno-exceptions"),
    "vartrack": (
        "-O2 -g",
        "variable-tracking",
        "-fno-var-tracking-assignments",
        "-O1 -gsplit-dwarf",
    ),
    "templates": ("-O0", "templates", "pack expansion", "ggc-min-heapsize"),
    "headers": ("-O0", "headers", "shallower", "-ftrack-macro-expansion"),
    "constexpr": ("-O0", "constexpr", "at run time", "-fconstexpr-cache-depth"),
    "overloads": ("-O0", "overloads", "hidden friends", ""),
    "initializer": ("-O2", "huge-initializer", "const char *", "-w -O1 -fno-inline"),
    "switch": ("-O2", "huge-function", "-O1", "-O3 -fno-tree-pre -fno-jump-tables"),
    "registers": ("-O2", "register-allocation", "array", "-fira -fno-schedule-insns2"),
    "debuginfo": ("-O0 -g", "debug-info", "-g1", "-gsplit-dwarf -fdebug-types"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_slow_compile_gets_the_finding_and_the_advice_for_its_cause(kind):
    flags, expected, advised, useless = KINDS[kind]
    first = found_in(SLOW_COMPILES / f"{kind}.txt")[0]
    remedies, _, command = f"{first.advice} {first.action}".partition("ctview record -- ")
    assert first.id == expected
    assert advised in remedies
    assert not [flag for flag in useless.split() if flag in remedies]
    has_flag = expected in ("variable-tracking", "debug-info")
    assert command == ("" if has_flag else f"g++ {flags} -S slow.cpp")


@pytest.mark.parametrize("kind", KINDS)
def test_the_finding_is_gone_once_the_source_is_rewritten(kind):
    assert KINDS[kind][1] not in ids(found_in(SLOW_COMPILES / f"{kind}-fixed.txt"))


def test_a_recording_names_the_culprit():
    first = found_in(SLOW_COMPILES / "constexpr.ctv")[0]
    assert first.action.startswith("Compute the result of count_primes in ")


def test_a_trace_names_the_culprit_with_flags_for_clang():
    first = found_in(SLOW_COMPILES / "registers.json.gz")[0]
    assert (first.id, first.view) == ("huge-function", "functions")
    assert first.action.startswith("Split run(int) into")
    assert "-fno-slp-vectorize" in first.advice


@pytest.mark.parametrize(
    ("percents", "expected"),
    [
        ({"tree VRP": 2, "tree PTA": 3, "tree CCP": 3, "dominator optimization": 1}, []),
        ({"phase parsing": 40, "phase lang. deferred": 60, "|overload resolution": 55}, []),
        ({"|overload resolution": 55, "template instantiation": 5}, ["overloads"]),
        ({"integrated RA": 36}, []),
        ({"tree PTA": 85}, ["huge-function"]),
        ({"template instantiation": 60}, ["templates"]),
    ],
)
def test_no_finding_rests_on_rows_that_an_excerpt_lacks(percents, expected):
    text = "".join(f" {name} : {0.6 * n:.2f} ({n:3}%)  9M (  1%)\n" for name, n in percents.items())
    (profile,) = read(Input.of(text.encode()))
    assert [finding.id for finding in findings(profile)] == expected


def test_the_record_command_fits_the_language():
    drivers = [record_command(Unit(name, {})).split()[3] for name in ("a.f90", "a.c", "a.cc")]
    assert drivers == ["gfortran", "gcc", "g++"]
