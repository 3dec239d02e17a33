import re
import subprocess
import sys

import pytest

from ctview.analysis.glossary.families import FAMILIES, family_of
from ctview.analysis.glossary.terms import compiler_of, explain_row, explain_typed, table
from ctview.load.files import load
from ctview.load.options import LoadOptions
from tests.pilot import opened
from tests.support import corpus_cases, corpus_file, gcc_report, need_tool, rows

FLAG = re.compile(r"(?<![\w-])(?:--param=|-[fgOW])[\w=+-]*")
FOUND_NO_HELP = {
    *("-Og", "-fcx-limited-range", "-fno-inline", "-fno-tree-fre", "-fno-tree-dse"),
    *("-fno-tree-pre", "-fno-jump-tables", "-fno-schedule-insns2", "-Wno-dangling-pointer"),
    *("-gsplit-dwarf", "-fdebug-types-section", "-femit-struct-debug-baseonly"),
    *("-ftrack-macro-expansion=0", "-fira-region=one", "-fira-algorithm=priority"),
}


def rows_to_explain(name):
    profile = load([str(corpus_file(name))], LoadOptions(cache=False))
    for view in ("phases", "passes", "overlapping"):
        for row in rows(profile, view):
            cost = (row["self"] or row["total"]).get(profile.metric, 0)
            yield view, row["name"], cost / (profile.total.get(profile.metric) or 1)


@pytest.mark.parametrize(("name", "_"), corpus_cases("gcc-time-report"))
def test_every_gcc_row_of_the_corpus_has_an_entry(name, _):
    names = [row for _, row, _ in rows_to_explain(name)]
    assert [row for row in names if explain_row(row, "gcc").kind != "pass"] == []


@pytest.mark.parametrize(("name", "_"), corpus_cases("llvm-time-report", "clang-time-trace"))
def test_llvm_phases_and_passes_of_one_percent_have_entries(name, _):
    names = [row for view, row, share in rows_to_explain(name) if share >= 0.01 or view == "phases"]
    assert [row for row in names if explain_row(row, "llvm").kind != "pass"] == []


@pytest.mark.parametrize("source", ["gcc", "llvm", "ctview"])
def test_each_spelling_leads_to_its_entry_and_shares_its_family(source):
    for name, fields in table(source).items():
        for spelled in (name, *fields.get("also", ())):
            term = explain_row(spelled, source)
            assert (term.name, term.family) == (name, family_of(spelled)), spelled
            assert term.does.endswith(".") and term.slow.endswith(".")


def test_every_family_has_text():
    assert set(table("families")) == FAMILIES


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("|overload resolution", "lookup"),
        ("tree PTA (under tree PRE)", "alias"),
        ("PRE", "rtl"),
        ("pre", "tree-ssa"),
        ("dse1", "rtl"),
        ("tree-dse1", "tree-ssa"),
        ("*warn_function_return", "warnings"),
        ("tree SSA verifier", "checks"),
        ("ipa lto cgraph I/O", "lto"),
        ("loop init", "upkeep"),
        ("reload CSE regs", "register-allocation"),
        ("Greedy Register Allocator #2", "register-allocation"),
        ("RequireAnalysisPass<llvm::GlobalsAA, llvm::Module>", "upkeep"),
        ("RISC-V DAG->DAG Pattern Instruction Selection", "codegen"),
        ("", "other"),
    ],
)
def test_families(name, family):
    assert family_of(name) == family


def test_families_read_no_data():
    code = "import sys, ctview.analysis.glossary.families; sys.exit('tomllib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_case_counts_only_where_it_tells_entries_apart():
    typed = ("PRE", "pre", "TREE  pre", "sroa", "loopvectorize", "o2", "Templates")
    names = ["PRE", "tree PRE", "tree PRE", "SROAPass", "LoopVectorizePass", "-O2", "templates"]
    assert [explain_typed(name).name for name in typed] == names


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        *(("majflt/s", "majflt"), ("ggc", "GGC"), ("%CPU", "cpu"), ("% time", "time")),
        *(("---User Time---", "usr"), ("self ms/call", "ms/call"), ("TOTAL", "total")),
        *(("-ftime-report-details", "-ftime-report"), ("ftime-trace", "-ftime-trace")),
        ("-ftime-trace-granularity=0", "-ftime-trace-granularity"),
        *(("-fopt-info-vec-missed", "-fopt-info"), ("pidstat -r", "pidstat")),
        *(("perf script -F +srcline", "perf script"), ("-fgcse", "CPROP")),
        ("-mllvm -disable-cgp", "CodeGen Prepare"),
    ],
)
def test_columns_and_options_are_found_as_people_type_them(typed, name):
    assert explain_typed(typed).name == name


@pytest.mark.parametrize("source", ["columns", "tools"])
def test_no_column_or_option_is_hidden_by_another_entry(source):
    for name, fields in table(source).items():
        spelled = (name, *fields.get("also", ()))
        assert {spelling: explain_typed(spelling).name for spelling in spelled} == dict.fromkeys(
            spelled, name
        )


@pytest.mark.real_tools
def test_every_column_head_of_pidstat_has_an_entry():
    printed = subprocess.check_output([need_tool("pidstat"), "-hurdwt", "-p", "SELF"], text=True)
    heads = next(line for line in printed.splitlines() if line.startswith("#")).split()[1:]
    assert len(heads) > 15
    assert [head for head in heads if explain_typed(head).kind != "column"] == []


def test_remedies_are_for_the_compiler_at_hand():
    assert "-fno-var-tracking-assignments" in explain_row("vartrack").remedy
    assert "-gline-tables-only" in explain_row("livedebugvalues").remedy


def test_no_remedy_names_a_flag_that_was_timed_as_no_help():
    terms = [explain_row(name, source) for source in ("gcc", "llvm") for name in table(source)]
    terms += map(explain_typed, FAMILIES)
    offered = {flag for term in terms for flag in FLAG.findall(term.remedy or "")}
    assert "-fno-gcse" in offered
    assert not offered & FOUND_NO_HELP


def named_flags(compiler, version):
    texts = [*table("levels")]
    texts += [
        " ".join(explain_row(name, compiler).paragraphs())
        for name, fields in table(compiler).items()
        if fields.get("since", 0) <= version
    ]
    for fields in (*table("families").values(), *table("levels").values()):
        texts += [fields.get(key, "") for key in ("does", "slow", "trades", "remedy", compiler)]
    return {flag.replace("=N", "=9") for flag in FLAG.findall(" ".join(texts))}


@pytest.mark.real_tools
@pytest.mark.parametrize(("compiler", "tool"), [("gcc", "g++"), ("llvm", "clang-19")])
def test_the_real_compiler_accepts_every_flag(compiler, tool, tmp_path):
    def run(*flags):
        command = [need_tool(tool), *flags, "-xc++", "-S", "-o", "out", "-"]
        return subprocess.run(command, input="", capture_output=True, text=True, cwd=tmp_path)

    flags = named_flags(compiler, int(run("-dumpversion").stdout.partition(".")[0]))
    assert len(flags) > 12
    # Clang takes many of GCC's flags only to ignore them.
    strict = ["-Werror=ignored-optimization-argument", "-Werror=unknown-warning-option"]
    strict = strict if compiler == "llvm" else []
    done = run(*strict, *sorted(flags))
    assert done.returncode == 0, done.stderr
    assert run(*strict, "-fgcse" if strict else "-fslp-vectorize").returncode != 0


def gcc_entries_that_run(*flags):
    """The entries of the passes that GCC lists as switched on."""
    command = [need_tool("g++"), "-O3", "-g", "-Wall", *flags, "-fdump-passes", "-xc++", "-S"]
    done = subprocess.run(
        [*command, "-o-", "-"], input="void f() {}", capture_output=True, text=True, check=True
    )
    listed = (line.rpartition(":") for line in done.stderr.splitlines())
    return {explain_row(name, "gcc").name for name, _, state in listed if state.strip() == "ON"}


def negated(flag):
    return f"{flag[:2]}no-{flag[2:]}"


@pytest.mark.real_tools
def test_a_gcc_flag_stops_its_pass_or_the_entry_says_that_it_still_runs():
    off_by_default = ("-fipa-pta", "-funroll-loops", "-fschedule-insns", "-ffast-math")
    entries = [explain_row(name, "gcc") for name in gcc_entries_that_run(*off_by_default)]
    switched = [
        term
        for term in entries
        if re.fullmatch(r"-[fW][\w-]+", term.flag or "") and "still" not in (term.caution or "")
    ]
    assert len(switched) > 50
    for term in switched:
        assert term.name not in gcc_entries_that_run(*off_by_default, negated(term.flag)), term.flag


@pytest.mark.real_tools
@pytest.mark.parametrize(
    "name",
    ["access analysis", "tree PRE", "tree loop distribution", "tree linearize phis"],
)
def test_the_further_flags_of_a_caution_stop_the_gcc_pass(name):
    term = explain_row(name, "gcc")
    further = [flag for flag in FLAG.findall(term.caution) if flag[2:].startswith("no-")]
    assert name in gcc_entries_that_run(negated(term.flag))
    assert name not in gcc_entries_that_run(negated(term.flag), *further)


@pytest.mark.real_tools
@pytest.mark.parametrize(
    "name",
    ["InlinerPass", "LoopVectorizePass", "LoopUnrollPass", "SLPVectorizerPass", "VerifierPass"],
)
def test_a_clang_flag_stops_its_pass_or_the_entry_says_that_it_still_runs(name):
    def runs(flag):
        command = [need_tool("clang-19"), "-O2", flag, "-ftime-report", "-xc", "-S", "-o-", "-"]
        source = "void f(int *a, int n) { while (n--) a[n] *= 3; }"
        done = subprocess.run(command, input=source, capture_output=True, text=True, check=True)
        return f" {name}\n" in done.stderr

    term = explain_row(name, "llvm")
    assert runs(term.flag)
    assert runs(negated(term.flag)) == ("still" in (term.caution or ""))


@pytest.mark.real_tools
@pytest.mark.parametrize(
    "name", [name for name, fields in table("llvm").items() if fields.get("off")]
)
def test_an_internal_option_of_llvm_stops_its_pass(name):
    def runs(*flags):
        command = [need_tool("clang-19"), "-O2", *flags, "-ftime-report", "-xc", "-S", "-o-", "-"]
        source = "void f(int *a, int n) { while (n--) a[n] *= 3; }"
        done = subprocess.run(command, input=source, capture_output=True, text=True, check=True)
        return f" {name}" in done.stderr

    assert runs() and not runs(*explain_row(name, "llvm").off.split())


async def test_the_pane_explains_the_row_under_the_cursor(tmp_path):
    (tmp_path / "r").write_text(gcc_report({"tree PTA": 0.2, "tree novelty": 0.1}))
    async with opened(tmp_path / "r") as app:
        await app.choose("Passes")
        _, figures, meaning, *_ = app.lines("pane")
        assert "%" in figures
        assert "Points-to analysis" in meaning
        await app.press("down")
        assert "Not in the glossary" in app.text("pane")


def test_names_are_llvms_only_if_every_input_is():
    assert compiler_of(["llvm-time-report", "clang-time-trace"]) == "llvm"
    assert compiler_of(["llvm-time-report", "gcc-time-report"]) == "gcc"
