import gzip
import re
import subprocess
import textwrap
from collections import Counter
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from ctview.analysis.remarks.reasons import reason_for
from ctview.load.detect import read
from ctview.model.errors import ParseError
from ctview.parsers.input import Input
from ctview.parsers.registry import BUILT_IN
from ctview.parsers.remarks import clang_text, clang_yaml, gcc_record, gcc_text, intel
from ctview.parsers.remarks.common import function_name, readable
from tests.forked import ctview_json
from tests.support import corpus_cases, corpus_file, need_tool

FIXTURES = Path(__file__).parent / "fixtures" / "remarks"
FORMATS = ("gcc-opt-info", "gcc-opt-record", "clang-rpass", "clang-opt-yaml", "intel-opt-report")
TEXTS = {
    "gcc.txt": gcc_text,
    "clang.txt": clang_text,
    "clang.opt.yaml": clang_yaml,
    "classic.optrpt": intel,
    "icx.optrpt": intel,
}
WARNINGS = """\
a.c:3:7: warning: unused variable 'x' [-Wunused-variable]
a.c:1:5: note: declared here
a.c:9:9: note: '#pragma message: not optimized: yet'
    9 | #pragma message "not optimized: yet"
a.c:5:1: remark: building module 'std' [-Rmodule-build]
icc: remark #10397: optimization reports are generated in *.optrpt files in the output location
"""


def load(content):
    (profile,) = read(Input.of(content if isinstance(content, bytes) else content.encode()))
    return profile


def fixture(name):
    return (FIXTURES / name).read_text()


def having(remarks, **fields):
    return [r for r in remarks if all(getattr(r, name) == value for name, value in fields.items())]


def count(remarks, words="", **fields):
    return sum(r.count for r in having(remarks, **fields) if words in r.message)


def vectorized(remarks):
    loops = [r for r in remarks if r.loop and r.message.startswith(("loop vect", "vectorized"))]
    return count(loops, kind="passed", topic="vectorize")


def corpus(name, expected):
    profile = load(corpus_file(name).read_bytes())
    assert profile.formats == [expected["format"]]
    assert bool(profile.warnings) == (not profile.remarks)
    return profile.remarks


def compile_in(folder, compiler, *flags, source=FIXTURES / "kernels.cpp"):
    (folder / source.name).write_bytes(source.read_bytes())
    command = [need_tool(compiler), "-O3", *flags, "-c", source.name]
    return subprocess.run(command, cwd=folder, capture_output=True, check=True).stderr


@pytest.mark.parametrize(("name", "expected"), corpus_cases("clang-rpass", "clang-opt-yaml"))
def test_clang_corpus(name, expected):
    remarks = corpus(name, expected)
    assert count(remarks) == expected.get("remarks", expected.get("documents"))
    for kind in ("passed", "missed", "analysis"):
        assert count(remarks, kind=kind) == expected[kind]
    assert vectorized(remarks) == expected["vectorized"]
    assert count(remarks, kind="passed", topic="inline") == expected["inlined"]
    assert all(r.function and r.callee for r in having(remarks, topic="inline"))


@pytest.mark.parametrize(("name", "expected"), corpus_cases("gcc-opt-info"))
def test_gcc_text_corpus(name, expected):
    remarks = corpus(name, expected)
    assert count(remarks) == expected["optimized"] + expected["missed"] + expected["note"]
    assert vectorized(remarks) == expected["vectorized"]
    if expected["optimized"]:  # old releases label everything a note
        assert count(remarks, kind="passed") == expected["optimized"]
        assert count(remarks, kind="missed") == expected["missed"]
    assert all(r.function and r.callee for r in having(remarks, topic="inline", bookkeeping=False))


@pytest.mark.parametrize(("name", "expected"), corpus_cases("gcc-opt-record"))
def test_gcc_record_corpus(name, expected):
    remarks, nested = corpus(name, expected), expected["with_children"]
    assert count(remarks, kind="passed") == nested["success"]
    assert count(remarks, kind="missed") == nested["failure"]
    assert count(remarks, kind="analysis") == nested["note"] + nested["scope"]
    assert count(remarks, kind="missed", bookkeeping=False) <= expected["top_level"]["failure"]
    top = gcc_record._decode(Input.of(corpus_file(name).read_bytes()), print)
    assert Counter(record.kind for record in top) == expected["top_level"]
    assert having(remarks, callee="lookup")[0].reason == "function body not available"


@pytest.mark.parametrize(("name", "expected"), corpus_cases("intel-opt-report"))
def test_intel_corpus(name, expected):
    remarks = corpus(name, expected)
    assert count(remarks, topic="loop") == expected["loops"]
    assert sum(r.count for r in remarks if r.message.startswith("#")) == expected["remarks"]
    for number in (15300, 15301):
        found = count(remarks, f"#{number}:", kind="passed", topic="vectorize")
        assert found == expected[f"remark_{number}"]
    assert count(remarks, kind="passed", topic="inline") == expected["inlined"]
    reader = intel._Reader(print)
    with patch.object(reader, "_begin_routine", wraps=reader._begin_routine) as begin_routine:
        list(reader.read(Input.of(corpus_file(name).read_bytes())))
    assert begin_routine.call_count == expected["routines"]


def test_no_other_report_is_claimed(whole_corpus):
    parsers = [parser for parser in BUILT_IN if parser.name in FORMATS]
    others = [text for name, text, _ in whole_corpus if not name.startswith("opt-report/")]
    assert others
    for text in (WARNINGS, *others):
        assert not [parser.name for parser in parsers if parser.detect(text)], text[:200]


@pytest.mark.real_tools
@pytest.mark.parametrize(
    ("compiler", "flags", "file"),
    [
        ("g++", ["-fopt-info-all"], None),
        ("g++", ["-fsave-optimization-record"], "*.json.gz"),
        ("clang++-14", ["-Rpass=.*", "-Rpass-missed=.*", "-Rpass-analysis=.*"], None),
        ("clang++-19", ["-Rpass=.*", "-Rpass-missed=.*", "-Rpass-analysis=.*"], None),
        ("clang++-14", ["-fsave-optimization-record"], "*.yaml"),
        ("clang++-19", ["-fsave-optimization-record"], "*.yaml"),
    ],
)
def test_every_format_tells_the_same_story(tmp_path, compiler, flags, file):
    printed = compile_in(tmp_path, compiler, *flags)
    profile = load(next(tmp_path.glob(file)).read_bytes() if file else printed)
    remarks = having(profile.remarks, bookkeeping=False)
    assert not profile.warnings
    (inlined,) = having(remarks, kind="passed", topic="inline", line=7)
    assert "dsp::gain(float)" in inlined.callee
    assert "dsp::scale(int, float*, " in inlined.function
    (main,) = having(remarks, kind="passed", topic="vectorize", loop=6, copy=None)
    assert main.function == (inlined.function if file else None)
    (missed,) = having(remarks, kind="missed", topic="vectorize", line=10, loop=10)
    assert re.search("clobbers memory|call instruction", missed.reason)
    assert having(remarks, topic="vectorize", line=11, loop=10)
    assert not [r for r in profile.remarks if "_Z" in r.message]


@pytest.mark.real_tools
def test_gfortran_names_a_module_procedure(tmp_path):
    source = tmp_path / "m.f90"
    source.write_text(
        "module m\ncontains\nsubroutine s(a)\nreal :: a(999)\ndo i = 1, 999\na(i) = a(i) * 3\n"
        "end do\nend subroutine\nend module\n"
    )
    text = load(compile_in(tmp_path, "gfortran", "-fopt-info", source=source)).remarks
    compile_in(tmp_path, "gfortran", "-fsave-optimization-record", source=source)
    records = load(next(tmp_path.glob("*.json.gz")).read_bytes()).remarks
    assert having(text, kind="passed", topic="vectorize", loop=5, copy=None)
    assert having(records, kind="passed", topic="vectorize", loop=5, function="m::s")


@pytest.mark.real_tools
@pytest.mark.parametrize("compiler", ["clang++-14", "clang++-19"])
def test_yaml_agrees_with_pyyaml(tmp_path, compiler):
    source = tmp_path / "it's, a {long} näme: for a file, so that the position is wrapped.cpp"
    source.write_text("#include <map>\nint f(std::map<int, int> &m) { return m[3]; }\n")
    compile_in(tmp_path, compiler, "-fsave-optimization-record", source=source)
    content = next(tmp_path.glob("*.yaml")).read_bytes()
    expected, found = Counter(), Counter()
    for record in yaml.load_all(content, yaml.CBaseLoader):
        values = (
            v for argument in record["Args"] for key, v in argument.items() if key != "DebugLoc"
        )
        at = record.get("DebugLoc", {})
        position = (int(at.get(key, 0)) or None for key in ("Line", "Column"))
        function = function_name(record["Function"])
        expected[readable("".join(values)), function, at.get("File"), *position] += 1
    for r in load(content).remarks:
        found[r.message, r.function, r.file, r.line, r.column] += r.count
    assert found == expected
    assert source.name in {key[2] for key in found}


def test_yaml_over_many_blocks_keeps_counts_and_line_numbers():
    text = fixture("clang.opt.yaml")
    profile = load(text * 300 + "--- !Missed\nPass: inline\n")
    assert count(profile.remarks) == 300 * text.count("--- !")
    assert profile.warnings[0].startswith(f"input:{300 * len(text.splitlines()) + 1}: ")


def test_gcc_copies_and_slp():
    remarks = load(fixture("gcc.txt") + "a.c:3:1: optimized: basic block part vectorized\n").remarks
    copies = [r.copy for r in having(remarks, topic="vectorize", loop=6)]
    assert copies == [None, "versioned", "remainder"]
    assert having(remarks, file="a.c", topic="vectorize", loop=None)


def test_unrolling_after_vectorizing_is_not_the_loop_itself():
    unrolled = "a.c:{}:3: optimized: loop with 2 iterations completely unrolled\n"
    text = "a.c:3:3: optimized: loop vectorized using 16 byte vectors\n"
    remarks = load(text + unrolled.format(3) + unrolled.format(8)).remarks
    assert [r.copy for r in remarks] == [None, "vector or remainder", None]


def test_old_gcc_failures_of_loops_are_told_from_those_of_blocks():
    remarks = load(
        "a.c:3:3: note: not vectorized: no vectype for stmt: x = *p;\n"
        "a.c:3:3: note: bad data references.\n"
        "a.c:4:9: note: not vectorized: no vectype for stmt: y = *q;\n"
        "a.c:7:3: note: not vectorized, possible dependence a.c:7:3: note: bad data dependence.\n"
    ).remarks
    assert [r.loop for r in having(remarks, kind="missed")] == [3, None, 7]
    assert remarks[-1].reason == "possible dependence"


def test_clang_call_site_gives_the_chain():
    (remark,) = load(
        "a.c:2:9: remark: 'd' inlined into 'a' with (cost=5) at callsite "
        "_Z1cv:1:9 @ b:2:3.1 @ a:4:5; [-Rpass=inline]\n"
    ).remarks
    assert (remark.function, remark.via, remark.callee) == ("a", ("b", "c()"), "d")


def test_unknown_remarks_are_kept():
    (gcc,) = load("a.c:1:2: optimized: frobbed [bold]x\n").remarks
    (clang,) = load("a.c(1,2): remark: frobbed [bold]x [-Rpass=frob]\n").remarks
    for remark in (gcc, clang):
        assert (remark.message, remark.line, remark.bookkeeping) == ("frobbed [bold]x", 1, False)


def test_intel_classic():
    remarks = load(fixture("classic.optrpt")).remarks
    assert {r.function for r in remarks} == {"step(Grid<float> &)"}
    (check,) = having(remarks, callee="check(int)", kind="missed", file="grid.h", line=8)
    assert check.via == ("relax(Grid<float> &)", "Grid<float>::at(int)")
    assert check.reason == "Inlining would exceed -inline-max-size value (310>253)"
    assert having(remarks, callee="trace()", file="step.cpp", bookkeeping=True)
    assert having(remarks, callee="puts", kind="missed", via=())
    inner = [(r.kind, r.copy) for r in having(remarks, topic="vectorize", loop=21)]
    assert inner == [("passed", None), ("passed", "remainder"), ("analysis", "versioned")]
    (outer,) = having(remarks, kind="missed", loop=20)
    assert outer.reason.startswith("vector dependence prevents vectorization; vector dependence: ")
    assert having(remarks, message="#29999: words of a later release", loop=20, bookkeeping=False)


def test_intel_icx():
    remarks = having(load(fixture("icx.optrpt")).remarks, function="step()", bookkeeping=False)
    assert [(r.kind, r.topic, r.line, r.callee, r.via, r.reason) for r in remarks] == [
        ("missed", "vectorize", 20, None, (), "function call to check(int) cannot be vectorized"),
        ("passed", "unroll", 20, None, (), None),
        ("passed", "inline", 12, "relax()", (), None),
        ("missed", "inline", 8, "check(int)", ("relax()",), "Callee has noinline attribute"),
    ]


def test_intel_before_15():
    remarks = load(
        "a.f(12): (col. 3) remark: LOOP WAS VECTORIZED.\n"
        "a.f(20) (col. 5): remark: loop was not vectorized: not inner loop.\n"
        "<a.f;1:30;IPO INLINING;top_;0>\nINLINING REPORT: (top_) [1/1=100.0%]\n"
        "  -> INLINE: leaf_(6) (isz = 12) (sz = 17 (5+12))\n"
    ).remarks
    assert [(r.kind, r.file, r.loop, r.reason, r.callee) for r in remarks] == [
        ("passed", "a.f", 12, None, None),
        ("missed", "a.f", 20, "not inner loop.", None),
        ("passed", "a.f", None, None, "leaf_"),
    ]
    assert remarks[-1].line is None


@pytest.mark.parametrize("place", ["(7): (col. 2)", "(7) : (col. 2)", "(7) (col. 2):"])
def test_intel_before_15_punctuates_a_position_in_three_ways(place):
    (remark,) = load(f"a.f{place} remark: LOOP WAS VECTORIZED.\n").remarks
    assert (remark.kind, remark.file, remark.loop, remark.column) == ("passed", "a.f", 7, 2)


def test_a_flattened_inline_tree_is_warned_of():
    profile = load(re.sub(r"(?m)^ +", "", fixture("classic.optrpt")))
    assert count(profile.remarks, kind="passed", topic="inline") == 2
    assert "indentation is lost" in profile.warnings[0]


PASTES = {
    "indented": lambda text: textwrap.indent(text, "    "),
    "double-spaced": lambda text: text.replace("\n", "\n\n"),
    "collapsed": lambda text: re.sub(r"(?<=\S) +", " ", text),
    "quoted": lambda text: "Look:\r\n" + textwrap.indent(text, "> ").replace("\n", "\r\n"),
    "no last newline": str.rstrip,
    "among warnings": lambda text: WARNINGS + text + WARNINGS,
}


@pytest.mark.parametrize("paste", PASTES)
@pytest.mark.parametrize("name", TEXTS)
def test_pastes(name, paste):
    profile = load(PASTES[paste](fixture(name)))
    assert profile.remarks == load(fixture(name)).remarks
    assert not profile.warnings


@pytest.mark.parametrize("name", ["gcc.txt", "clang.txt", "clang.opt.yaml", "classic.optrpt"])
def test_wrapped_by_a_mailer(name):
    def story(text):
        return [(r.kind, r.topic, r.line, r.loop, r.copy, r.callee) for r in load(text).remarks]

    lines = fixture(name).splitlines()
    rules = {"break_long_words": False, "break_on_hyphens": False}
    assert story("\n".join(textwrap.fill(x, 78, **rules) for x in lines)) == story(fixture(name))


def test_paths_follow_make_unless_that_is_ambiguous():
    said = "{}:1:1: optimized: loop vectorized\n".format
    make = "make[1]: {} directory '/p/{}'\n".format
    log = [make("Entering", "x"), said("../a.c"), said("/b.c"), make("Entering", "y"), said("c.c")]
    log += [make("Leaving", "x"), said("d.c"), make("Leaving", "y"), said("e.c")]
    files = [r.file for r in load("".join(log)).remarks]
    assert files == ["/p/a.c", "/b.c", "c.c", "/p/y/d.c", "e.c"]


@pytest.mark.real_tools
def test_a_folder_of_every_format(tmp_path):
    compile_in(tmp_path, "g++", "-fsave-optimization-record")
    for name in TEXTS:
        (tmp_path / name).write_text(fixture(name))
    document = ctview_json("report", "--json", tmp_path)
    assert set(document["formats"]) == set(FORMATS)


@pytest.mark.real_tools
def test_a_cut_record_file_shows_what_it_has(tmp_path):
    compile_in(tmp_path, "g++", "-fsave-optimization-record")
    packed = next(tmp_path.glob("*.json.gz")).read_bytes()
    for cut in (packed[:-500], gzip.decompress(packed)[:-5000]):
        profile = load(cut)
        assert 0 < count(profile.remarks) < count(load(packed).remarks)
        assert "cut short" in profile.warnings[0]


@pytest.mark.parametrize("records", ["[3]", '[{"kind": 1}]', '[{"children":' * 9999, "{}"])
def test_broken_records(records):
    with pytest.raises(ParseError):
        load(f'[{{"generator": {{"name": "GNU C17"}}}}, [], {records}]')


@pytest.mark.parametrize("name", TEXTS)
def test_a_cut_never_adds_a_success(name):
    content, parse = fixture(name).encode(), TEXTS[name].parse
    whole = parse(Input.of(content)).remarks
    for size in range(1, len(content), 7):
        remarks = parse(Input.of(content[:size])).remarks
        assert count(remarks) <= count(whole)
        assert count(remarks, kind="passed") <= count(whole, kind="passed")


@pytest.mark.parametrize(
    ("name", "words"),
    [("clang.txt", "[-Rpass-missed"), ("clang.opt.yaml", "..."), ("icx.optrpt", "LOOP END")],
)
def test_a_cut_is_warned_of(name, words):
    text = fixture(name)
    assert "cut short" in load(text[: text.rindex(words)]).warnings[0]


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.sampled_from(list(TEXTS)), st.floats(0, 1), st.integers(0, 60), st.binary(max_size=8))
def test_damage_gives_a_profile_or_an_error(name, where, length, noise):
    content = fixture(name).encode()
    start = int(where * len(content))
    with suppress(ParseError):
        profile = TEXTS[name].parse(Input.of(content[:start] + noise + content[start + length :]))
        assert all(r.line is None or r.line > 0 for r in profile.remarks)


UNABLE = "loop not vectorized: the optimizer was unable to perform the requested transformation"


@pytest.mark.parametrize(
    "line",
    [
        f"a.c:21:3: warning: {UNABLE} [-Wpass-failed=transform-warning]",
        f"a.c:21:3: warning: {UNABLE}\n[-Wpass-failed=transform-warning]",
        f"a.c:21:3: error: {UNABLE} [-Werror,-Wpass-failed=transform-warning]",
        "a.c:21:3: warning: loop not vectorized: failed explicitly specified loop [-Wpass-failed]",
        'a.c(21): (col. 3) warning #15552: loop was not vectorized with "simd"',
        'a.c(21): warning #13379: loop was not vectorized with "simd"',
        "a.c(21,3): warning #15552: simd loop was not vectorized",
    ],
)
def test_a_pragma_that_was_not_honoured_is_a_missed_loop(line):
    (remark,) = load(f"{line}\n   21 |   for (;;)\n1 warning generated.\n").remarks
    assert (remark.kind, remark.topic, remark.file, remark.loop) == (
        "missed",
        "vectorize",
        "a.c",
        21,
    )


def test_an_outer_loop_is_missed_and_a_fall_back_copy_is_not():
    profile = load(
        "LOOP BEGIN at a.f90(4,3)\n"
        "  remark #15541: outer loop was not auto-vectorized: consider using SIMD directive\n"
        "  LOOP BEGIN at a.f90 (5, 5)\n"
        "    remark #15615: Loop was not vectorized: not vectorizable due to data dependence,"
        " fall-back loop for multiversioning\n"
        "  LOOP END\nLOOP END\n"
    )
    said = {r.line: (r.kind, r.copy, r.reason) for r in profile.remarks if not r.bookkeeping}
    assert said == {
        4: ("missed", None, "outer loop was not auto-vectorized: consider using SIMD directive"),
        5: ("analysis", "versioned", None),
    }


def verdicts(text):
    shown = having(load(text).remarks, bookkeeping=False)
    return [(r.kind, r.topic, r.file, r.loop) for r in shown if r.kind != "analysis"]


@pytest.mark.parametrize(
    "text",
    [
        "kiln.c:14: note: LOOP VECTORIZED.\nkiln.c:31: note: not vectorized: unhandled data-ref\n",
        "Analyzing loop at kiln.c:14\n\nVectorizing loop at kiln.c:14\n\n14: LOOP VECTORIZED.\n"
        "Analyzing loop at kiln.c:31\n\n31: not vectorized: unhandled data-ref\n",
        # Later releases say it twice.
        "kiln.c:14:3: note: loop vectorized\nkiln.c:14:3: note: LOOP VECTORIZED\n"
        "kiln.c:31:3: note: not vectorized: unhandled data-ref\n",
    ],
)
def test_the_vectorizer_of_gcc_4(text):
    assert verdicts(text) == [
        ("passed", "vectorize", "kiln.c", 14),
        ("missed", "vectorize", "kiln.c", 31),
    ]


@pytest.mark.parametrize("tool", ["", "LLVM gold plugin: "])
def test_remarks_of_a_linker_are_known_by_their_words(tool):
    text = (
        "[3/3] Linking C executable kiln\n"
        f"{tool}kiln.c:14:3: vectorized loop (vectorization width: 4, interleaved count: 2)\n"
        f"{tool}kiln.c:32:15: loop not vectorized: call instruction cannot be vectorized\n"
        f"{tool}kiln.c:31:3: loop not vectorized\n"
        "kiln.cpp:40:7:   required from here\n"
    )
    assert verdicts(text) == [
        ("passed", "vectorize", "kiln.c", 14),
        ("missed", "vectorize", "kiln.c", 31),
    ]
    (missed,) = having(load(text).remarks, kind="missed")
    assert missed.reason == "call instruction cannot be vectorized"


@pytest.mark.real_tools
def test_the_remarks_of_a_real_link_agree_with_its_record(tmp_path):
    need_tool("clang-14")
    need_tool("ld.lld-14")
    (tmp_path / "a.c").write_text(
        "#include <stdlib.h>\nint a[4096], other(int);\nint main(int n, char **v) {\n"
        "  for (int i = 0; i < n; i++) a[i] += other(i);\n"
        "  for (int i = 0; i < n; i++) a[i] += rand();\n  return a[n];\n}\n"
    )
    (tmp_path / "b.c").write_text("int other(int x) { return x * 3; }\n")
    clang = ["clang-14", "-O2", "-g", "-flto"]
    subprocess.run([*clang, "-c", "a.c", "b.c"], cwd=tmp_path, check=True)
    options = [f"-Wl,-mllvm,-pass-remarks{kind}=.*" for kind in ("", "-missed", "-analysis")]
    link = [*clang, "-fuse-ld=lld", "a.o", "b.o", *options, "-Wl,--opt-remarks-filename,r.yaml"]
    log = subprocess.run(link, cwd=tmp_path, check=True, capture_output=True)
    printed = set(verdicts(log.stdout + log.stderr))
    assert printed <= set(verdicts((tmp_path / "r.yaml").read_bytes()))
    assert printed >= {
        ("passed", "inline", "a.c", None),
        ("passed", "vectorize", "a.c", 4),
        ("missed", "vectorize", "a.c", 5),
    }


def test_a_dependence_between_calls_gets_the_advice_for_a_call():
    (missed,) = having(
        load(
            "LOOP BEGIN at kiln.c(20,3)\n"
            "   remark #15344: loop was not vectorized: vector dependence prevents vectorization\n"
            "   remark #15346: vector dependence: assumed OUTPUT dependence between "
            "call:rand(void) (21:14) and call:rand(void) (22:14)\nLOOP END\n"
        ).remarks,
        kind="missed",
    )
    assert reason_for(missed).remedy.startswith("Move the call out of the loop")
