import re

import pytest

from ctview.analysis.findings import findings
from ctview.analysis.remarks.by_function import FunctionRemarks
from ctview.analysis.remarks.by_line import mark, remarks_in
from ctview.analysis.remarks.changes import changes
from ctview.analysis.remarks.index import RemarkIndex
from ctview.analysis.remarks.loop_verdicts import verdict
from ctview.analysis.remarks.match_loops import LoopPosition, match_loops
from ctview.analysis.remarks.ranking import Ranking
from ctview.analysis.remarks.reasons import reason_for
from ctview.load.files import load
from ctview.model.profile import Profile
from ctview.model.remark import Remark
from ctview.source.lookup.finder import SourceFinder, SourceOptions
from ctview.source.syntax.c_statements import c_loops
from ctview.source.syntax.fortran_statements import fortran_loops
from tests.support import corpus_cases, corpus_file

SOURCE = """\
static int twice(int x)
{
    return 2 * x;
}
static void fill(int *a, int n)
{
    for (int i = 0; i < n; i++)
        a[i] = i;
}
static void work(int *a, int n)
{
    for (int i = 1; i < n; i++) {
        a[i] = twice(a[i - 1]);
    }
}
int main(void)
{
    fill(a, 9);
    for (int r = 0; r < 9; r++)
        work(a, 9);
}
"""
MISSED = "".join(f"src/k.c:{n}:5: missed: couldn't vectorize loop\n" for n in (7, 19, 12))
TWICE = "src/k.c:13:16: optimized:  Inlining twice/0 into work/2.\n"
INTO_MAIN = (
    "src/k.c:18:5: optimized:  Inlining fill/1 into main/3.\n"
    "src/k.c:20:9: optimized:  Inlining work/2 into main/3.\n"
)


def perf_script(*places):
    """From (samples of a millisecond each, function, line or None)."""
    return "".join(
        f"k 1 1.0: 1000000 cpu-clock: 4010 {function}+0x1 (/bin/k)\n"
        + (f"  /other/machine/src/k.c:{line}\n" if line else "")
        for count, function, line in places
        for _ in range(count)
    )


@pytest.fixture
def opened(tmp_path):
    def open_(remarks, *places, source=SOURCE):
        (tmp_path / "src").mkdir()
        if source:
            (tmp_path / "src/k.c").write_text(source)
        texts = {"remarks.txt": remarks, "perf.txt": perf_script(*places)}
        for name, text in texts.items():
            (tmp_path / name).write_text(text)
        return load([str(tmp_path / name) for name, text in texts.items() if text])

    return open_


def ranking(profile):
    return Ranking(RemarkIndex(profile, SourceFinder(SourceOptions(), profile.inputs)))


def missed(profile):
    rows = ranking(profile).grid(hidden_too=False, how_to_ask="").rows
    return [
        (row.remark.line, row.function, round(row.cost.value * 1000), row.cost.of)
        for row in rows
        if row.remark.kind == "missed" and row.cost.of
    ]


def test_a_loop_costs_its_lines_and_what_was_inlined_only_into_it(opened):
    samples = (5, "main", 8), (2, "main", 12), (1, "main", 13), (7, "main", 3), (1, "main", 19)
    profile = opened(MISSED + TWICE + INTO_MAIN, *samples)
    assert missed(profile) == [
        (12, "work", 10, "loop"),
        (7, "fill", 5, "loop"),
        (19, "main", 1, "loop"),
    ]
    (finding,) = findings(profile)
    assert (finding.id, finding.stake) == ("missed-vectorization", pytest.approx(0.01))
    assert "k.c:12" in finding.title


def test_code_inlined_into_two_loops_is_charged_to_neither(opened):
    also = "src/k.c:8:16: optimized:  Inlining twice/0 into fill/1.\n"
    profile = opened(MISSED + TWICE + also, (2, "work", 12), (7, "work", 3), (1, "fill", 8))
    assert missed(profile)[:2] == [(12, "work", 2, "loop"), (7, "fill", 1, "loop")]


def test_without_lines_a_loop_has_the_cost_of_its_function(opened):
    profile = opened(MISSED, (9, "work.constprop.0", None), (1, "fill", None))
    assert missed(profile) == [(12, "work", 9, "function"), (7, "fill", 1, "function")]


def test_among_loops_inlined_into_one_function_the_deepest_is_first(opened):
    assert missed(opened(MISSED + INTO_MAIN, (9, "main", None)))[0] == (12, "work", 9, "function")


def test_a_function_that_no_input_knows_may_be_inlined_into_its_caller(opened):
    assert missed(opened(MISSED, (9, "main", None))) == [
        (12, "work", 9, "caller"),
        (19, "main", 9, "function"),
        (7, "fill", 9, "caller"),
    ]


def test_a_fortran_program_has_two_names(opened, tmp_path):
    (tmp_path / "h.f90").write_text(
        "subroutine step\ndo i = 1, 9\nend do\nend\nprogram heat\ncall step\nend\n"
    )
    remarks = (
        "h.f90:6:1: optimized:  Inlining step/0 into heat/1.\n"
        "h.f90:2:1: missed: couldn't vectorize loop\n"
    )
    assert missed(opened(remarks, (9, "MAIN__", None))) == [(2, "step", 9, "function")]


def test_without_source_the_profiles_lines_name_the_function(opened):
    profile = opened(MISSED, (2, "work", 12), (6, "work", 13), (1, "fill", 7), source=None)
    assert missed(profile) == [(12, "work", 8, "function"), (7, "fill", 1, "function")]


def test_no_finding_when_the_hot_loop_may_be_a_vectorized_one(opened):
    done = "src/k.c:12:5: optimized: loop vectorized using 16 byte vectors\n"
    remarks = MISSED.rsplit("src/", 1)[0] + done + INTO_MAIN
    assert findings(opened(remarks, (9, "main", None))) == []


def test_filter_hiding_and_folding(opened):
    system = "/usr/include/c++/12/bits/stl_algo.h:9:1: missed: couldn't vectorize loop\n"
    table = ranking(opened(MISSED + MISSED + TWICE + system))
    grid = table.grid(hidden_too=False, how_to_ask="")

    def lines(typed):
        return [grid.rows[n].remark.line for n in grid.matching(list(range(len(grid.rows))), typed)]

    assert [row.remark.count for row in grid.rows] == [2, 2, 2, 1]
    assert grid.note.startswith("1 hidden remark:")
    assert len(table.grid(hidden_too=True, how_to_ask="").rows) == 5
    assert lines("missed vectorize src/k.c") == [7, 12, 19]
    assert lines("function:work") == [12, 13]
    assert lines("kind:passed topic:inline") == [13]
    assert lines("file:work") == []


def test_a_functions_story(opened):
    early = "src/k.c:20:9: missed:   will not early inline: main/3->work/2, code would grow\n"
    refused = (
        "src/k.c:21:1: missed:   not inlinable: main/3 -> puts/9, function body not available\n"
    )
    functions = FunctionRemarks(ranking(opened(early + MISSED + TWICE + INTO_MAIN + refused)))

    def tables_of(name):
        return {
            t: [row.words for row in grid.rows] for t, grid in functions.tables_of(name).items()
        }

    assert tables_of("main") == {
        "Loops": ["not vectorized"],
        "Inlined here": ["fill", "work", "└ twice"],
        "Not inlined": ["puts: function body not available"],
    }
    assert tables_of("twice") == {"Inlined into": ["work"]}
    assert functions.grid().rows[0][:2] == ("main", (1, 0, 1, 2))


def test_recursive_inlining_ends():
    calls = [Remark("passed", "inline", "", function=a, callee=b) for a, b in ("ab", "ba", "aa")]
    tree = FunctionRemarks(ranking(Profile(remarks=calls))).tables_of("a")["Inlined here"]
    assert [row.words for row in tree.rows] == ["b", "└ a", "a"]


def test_marks_by_line(opened, tmp_path):
    profile = opened(MISSED + TWICE + "src/k.c:13:1: missed: not vectorized: odd\n")
    lines = remarks_in(profile, tmp_path / "src/k.c", SourceFinder(SourceOptions(), profile.inputs))
    assert {line: mark(said) for line, said in lines.items()} == {7: "✗", 12: "✗", 13: "±", 19: "✗"}


@pytest.mark.parametrize(
    ("copies", "outcome"),
    [
        (
            [("missed", None), ("passed", "remainder")],
            "not vectorized, only its remainder is vectorized",
        ),
        ([("passed", "remainder")], "only its remainder is vectorized"),
        ([("passed", None), ("missed", "remainder"), ("missed", "versioned")], "vectorized"),
        ([("passed", None), ("missed", None)], "partly vectorized"),
    ],
)
def test_a_verdict_sums_up_the_copies(copies, outcome):
    said = [Remark(kind, "vectorize", "", loop=1, copy=copy) for kind, copy in copies]
    assert verdict(said).outcome == outcome


@pytest.mark.parametrize(
    ("topic", "words", "meaning"),
    [
        ("vectorize", "cannot identify array bounds", "same memory"),
        ("vectorize", "assumed FLOW dependence between a[i] (3:1) and b[i] (3:7)", "same memory"),
        ("vectorize", "assumed FLOW dependence between a[i] (3:1) and a[i-1] (3:7)", "earlier one"),
        ("vectorize", "unsafe dependent memory operations in loop", "earlier one"),
        ("vectorize", "could not determine number of loop iterations", "not known"),
        ("vectorize", "statement clobbers memory: f ();", "calls a function"),
        ("vectorize", "cannot prove it is safe to reorder floating-point operations", "rounds"),
        ("inline", "too costly to inline (cost=900, threshold=225)", "too large"),
        ("inline", "--param max-inline-insns-auto limit reached", "too large"),
        ("inline", "its definition is unavailable", "another file"),
    ],
)
def test_reasons(topic, words, meaning):
    assert meaning in reason_for(Remark("missed", topic, "", reason=words)).meaning


def test_loop_extents():
    code = """for (;;) // for (
      if (a) f("}");
      else { g(); }
    do {
      while (p[0])
        x = 1;
    } while (x);
    h();"""
    assert c_loops(code) == [range(1, 4), range(4, 8), range(5, 7)]
    assert c_loops("for (((") == [range(1, 2)]
    free = "rows: do i = 1, n\n done = 1\n do while (x)\n enddo\nend do rows\ndouble precision x"
    assert fortran_loops(free, False) == [range(1, 6), range(3, 5)]
    fixed = "      DO 10 I=1,N\nC     DO it\n      DO 10 J=1,N\n   10 CONTINUE\n"
    assert fortran_loops(fixed, True) == [range(1, 5), range(3, 5)]


def test_loops_outside_plain_functions():
    code = """auto f = [] { for (;;) { } };
    BEGIN_KERNEL { while (x) g(); }
    void h() { struct Local { void run() { for (;;) { } } };
      if (any([&] { while (x) g(); })) { }
      x = ({ for (;;) { } 1; }); }"""
    assert c_loops(code) == [range(line, line + 1) for line in range(1, 6)]


def test_a_loop_does_not_take_in_the_else_after_it():
    assert c_loops("if (a)\n while (b) f();\nelse\n g();") == [range(2, 3)]


def test_a_fortran_loop_ends_at_its_end_statement():
    code = "do i = 1, n\nend do\n!$omp parallel do\ndo i = 1, n\nend do\ndo j = 1, n\n"
    assert fortran_loops(code, False) == [range(1, 3), range(4, 6)]


@pytest.mark.parametrize(
    ("old", "new", "pairs"),
    [
        ([10], [5, 10], [(0, 1)]),
        ([10, 20, 30], [13, 24, 34], [(0, 0), (1, 1), (2, 2)]),
        ([10, 20, 27], [10, 15, 30, 37], [(0, 0), (1, 2), (2, 3)]),
        (range(0, 900, 9), range(2, 893, 9), [(n, n) for n in range(99)]),
        ([], [3], []),
    ],
)
def test_loops_pair_up_across_shifted_lines(old, new, pairs):
    assert (
        match_loops(*([LoopPosition(line, 5, "") for line in side] for side in (old, new))) == pairs
    )


FORMATS = ("gcc-opt-info", "gcc-opt-record", "clang-rpass", "clang-opt-yaml", "intel-opt-report")


@pytest.mark.parametrize(("name", "expected"), corpus_cases(*FORMATS))
def test_every_remark_of_the_corpus_is_in_the_table(name, expected):
    profile = load([str(corpus_file(name))])
    table = ranking(profile)
    rows = table.grid(hidden_too=True, how_to_ask="").rows
    assert sum(row.remark.count for row in rows) == sum(remark.count for remark in profile.remarks)
    functions = FunctionRemarks(table)
    for summary in functions.grid().rows:
        assert functions.tables_of(summary.name) or not any(summary.counts)


OPENMP = """\
void scan(int *a, int n)
{
#pragma omp parallel for \\
    schedule(static)
    for (int i = 1; i < n; i++)
        a[i] += a[i - 1];
}
"""


def test_a_loop_reported_at_its_openmp_directive_costs_its_lines(opened):
    remarks = "src/k.c:3:1: remark: loop not vectorized [-Rpass-missed=loop-vectorize]\n"
    profile = opened(remarks, (1, "scan", 5), (8, "scan", 6), source=OPENMP)
    assert missed(profile) == [(3, "scan", 9, "loop")]


def test_a_copy_unrolled_at_a_heading_or_directive_is_no_loop(opened):
    unrolled = "src/k.c:{}:6: optimized: loop with 2 iterations completely unrolled\n"
    now = ranking(opened("".join(map(unrolled.format, (1, 3, 5))), source=OPENMP))
    assert [row.remark.line for row in FunctionRemarks(now).tables_of("scan")["Loops"].rows] == [5]
    found = changes([RemarkIndex(Profile(), now.index.finder), now.index])
    assert [change.remark.line for change in found] == [5]


def refused(line, callee):
    call = f"work/2 -> {callee}/7, function body not available"
    return f"src/k.c:{line}:9: missed:   not inlinable: {call}\n"


def test_a_missed_inline_costs_its_own_line_and_only_if_the_callee_ran(opened):
    calls = refused(13, "ran") + refused(13, "never") + refused(12, "__builtin_expect")
    profile = opened(MISSED + calls, (9, "work", 12), (2, "work", 13), (1, "ran", None))
    assert missed(profile)[:2] == [(12, "work", 11, "loop"), (13, "work", 2, "line")]
    rows = ranking(profile).grid(hidden_too=False, how_to_ask="").rows
    costs = {row.remark.callee: row.cost.of for row in rows if row.remark.callee}
    assert costs == {"ran": "line", "never": ""}


def test_without_lines_a_call_that_never_ran_has_no_cost(opened):
    calls = refused(12, "never") + refused(13, "rare") + refused(13, "often")
    profile = opened(calls, (9, "work", None), (1, "rare", None), (5, "often", None))
    rows = ranking(profile).grid(hidden_too=False, how_to_ask="").rows
    assert [row.remark.callee for row in rows if row.cost.of] == ["often", "rare"]


def test_stacks_show_which_of_two_calls_ran(opened, tmp_path):
    opened(refused(12, "ran") + refused(13, "ran"))
    frame = "\t4010 {}+0x1 (/bin/k)\n  /other/machine/src/k.c:{}\n".format
    stacks = [frame("work", 12), frame("work", 13), frame("ran", 3) + frame("work", 13)]
    (tmp_path / "perf.txt").write_text(
        "".join(f"k 1 1.0: 1000000 cpu-clock:\n{s}\n" for s in stacks)
    )
    profile = load([str(tmp_path / name) for name in ("remarks.txt", "perf.txt")])
    assert missed(profile) == [(13, "work", 1, "line")]


@pytest.mark.parametrize(
    ("topic", "words"),
    [
        *(("vectorize", words) for words in ("clobbers memory", "reorder floating", "alias")),
        *(("vectorize", words) for words in ("dependence", "early exit", "control flow")),
        *(("vectorize", words) for words in ("no vectype", "strided load", "not profitable")),
        *(("inline", words) for words in ("body not available", "too large")),
    ],
)
def test_fortran_is_given_no_remedy_in_c(topic, words):
    remedy = reason_for(Remark("missed", topic, words, "a.F90")).remedy
    assert not re.search(r"restrict|#pragma|header|__attribute|break|\?|errno|last subs", remedy)
