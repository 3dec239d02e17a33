import json
import subprocess
from collections import Counter
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctview.load.files import load
from ctview.model.errors import ParseError
from ctview.model.validation import first_fault
from ctview.parsers import detectors
from ctview.parsers.input import Input
from ctview.parsers.time_trace import parse
from ctview.parsers.time_trace.events import read_trace
from ctview.parsers.time_trace.names import function_of, normal_path
from ctview.parsers.time_trace.spans import Spans
from ctview.parsers.time_trace.templates import template_of
from ctview.source.demangle import demangle
from tests.parsers.traces import span, trace
from tests.support import ROOT, corpus_cases, corpus_file, need_tool, row, rows

SAMPLE = ROOT / "samples/clang-build"
QUICK = settings(max_examples=150, derandomize=True, deadline=None)


def read(data, name="t.json"):
    """Parses, and checks what must hold for every trace."""
    profile = parse(Input.of(data, name))
    assert first_fault(profile) is None
    if not profile.is_empty:
        wall, costs = pytest.approx(profile.total["wall"], abs=1e-8), profile.entries.costs
        assert sum(profile.stacks.own["wall"]) == wall
        if "passes" in profile.views:
            assert sum(cells["self"]["wall"] for cells in rows(profile, "passes")) == wall
        if profile.total["wall"] < 1000:
            shares = profile.forest.shares()
            for at, entry in enumerate(shares.left):
                assert abs(costs.own["wall"][entry] - shares.costs.own["wall"][at]) < 1e-8
                assert abs(costs.total["wall"][entry] - shares.costs.total["wall"][at]) < 1e-8
                assert costs.count_at(entry) == shares.costs.count_at(at)
    return profile


def compiled(*events):
    return read(trace(*events, span("ExecuteCompiler", 0, 100_000)))


def table(profile, view):
    """{name: (self µs, total µs, count)}"""
    return {
        r["name"]: (round(r["self"]["wall"] * 1e6), round(r["total"]["wall"] * 1e6), r["count"])
        for r in rows(profile, view)
    }


def stacks(profile):
    paths = []
    for entry, up in zip(profile.stacks.entry, profile.stacks.up, strict=True):
        paths.append((paths[-up] + " > " if up else "") + profile.entries.name[entry])
    return paths


@pytest.mark.parametrize(("name", "expected"), corpus_cases("clang-time-trace"))
def test_corpus(name, expected):
    data = corpus_file(name).read_bytes()
    profile, spans = read(data), Spans(read_trace(Input.of(data), []), [])
    totals = expected["totals_us"]
    assert totals.items() <= spans.totals.items()
    assert spans.real.sum() == expected["spans"]
    assert round(profile.total["wall"] * 1e6) == (expected["root_us"] or totals["ExecuteCompiler"])
    for phase in {"Frontend", "Backend"} & totals.keys():
        assert profile.total[phase.lower()] * 1e6 == pytest.approx(totals[phase], abs=2)
    assert sum(cells["count"] for cells in rows(profile, "headers")) == expected["source_spans"]
    if "ExecuteLinker" not in totals:
        assert all("cannot be checked" in warning for warning in profile.warnings)
        for key, view, named in (
            ("longest_source", "headers", normal_path),
            ("longest_instantiate_function", "instantiations", str),
            ("longest_opt_function", "functions", demangle),
        ):
            if longest := expected[key]:
                _, total, count = table(profile, view)[named(longest["name"])]
                assert total == longest["us"] if count == 1 else total >= longest["us"]


def test_only_our_formats_are_claimed(whole_corpus):
    for name, text, expected in whole_corpus:
        head = text[: 1 << 16]
        assert detectors.time_trace(head) == (expected["format"] == "clang-time-trace"), name
        assert detectors.ninja_log(head) == (expected["format"] == "ninja-log"), name
    assert not detectors.time_trace(trace(span("RunTask", 0, 5), span("Source", 1, 2)).decode())
    assert read(trace(span("RunPass", 0, 5, "x"))).is_empty


@pytest.mark.real_tools
@pytest.mark.parametrize("compiler", ["clang++-14", "clang++-19"])
def test_totals_agree_with_clangs_own(compiler, tmp_path):
    flags = ["-std=c++17", "-O1", "-ftime-trace", "-ftime-trace-granularity=0", "-c"]
    source = SAMPLE / "values.cpp"
    subprocess.run([need_tool(compiler), *flags, source, "-o", tmp_path / "x.o"], check=True)
    data = (tmp_path / "x.json").read_bytes()
    profile, events = read(data), json.loads(data)["traceEvents"]
    own = {e["name"][6:]: e["dur"] for e in events if e["name"].startswith("Total ")}
    expected = {"wall": "ExecuteCompiler", "frontend": "Frontend", "backend": "Backend"}
    assert profile.total == pytest.approx({m: own[e] / 1e6 for m, e in expected.items()}, abs=3e-6)
    _, total, count = table(profile, "passes")["InstCombinePass"]
    assert count == sum(event["name"] == "InstCombinePass" for event in events)
    assert total == pytest.approx(own["InstCombinePass"], abs=count)
    assert profile.units[0].name == str(source)
    assert "/usr/include/c++/12/map" in table(profile, "headers")
    assert "std::map::operator[]" in table(profile, "templates")
    assert not [name for name in table(profile, "functions") if name.startswith(("_Z", "/", "("))]
    assert not [name for name in table(profile, "passes") if "Adaptor" in name]


def test_nesting_and_rows():
    profile = compiled(
        span("InstantiateClass", 30, 10, "A<1>", file="d/../a.h", line=7),
        span("InstantiateClass", 20, 30, "A<2>", file="a.h", line=7),
        span("Source", 10, 50, "./a.h"),
        span("ParseClass", 55, 20, "crosses the header"),
        span("Source", 80, 5, "b\\..\\a.h"),
        span("EvaluateAsInitializer", 86, 2, "k"),
        span("Frontend", 5, 95),
        span("CodeGen Function", 101, 5, "f"),
        span("Frontend", 100, 10),
        span("InstCombinePass", 220, 10, "_Z1fv"),
        span("GlobalsAA", 235, 5, "_Z1fv"),
        span("PassManager<Function>", 215, 30, "_Z1fv"),
        span("DevirtSCCRepeatedPass", 210, 40, "(_Z1fv)"),
        span("InstCombinePass", 255, 5, "g"),
        span("DevirtSCCRepeatedPass", 252, 20, "(_Z1fv, g)"),
        span("RunLoopPass", 311, 4, "LSR"),
        span("RunPass", 310, 9, "Loop Pass Manager"),
        span("OptFunction", 305, 20, "_Z1fv"),
        span("OptModule", 300, 50, "x.cpp"),
        span("Backend", 200, 200),
    )
    assert profile.total == {"wall": 0.1, "frontend": 105e-6, "backend": 200e-6}
    assert table(profile, "headers") == {"a.h": (55, 55, 2)}
    assert table(profile, "templates") == {"A": (30, 30, 2)}
    assert table(profile, "instantiations") == {"A<1>": (10, 10, 1), "A<2>": (20, 30, 1)}
    assert table(profile, "constexpr") == {"k": (2, 2, 1)}
    assert table(profile, "functions") == {"f()": (60, 60, None), "g": (5, 5, None)}
    assert table(profile, "passes") == {
        "InstCombinePass": (15, 15, 2),
        "GlobalsAA": (5, 5, 1),
        "LSR": (4, 4, 1),
        "Parsing": (63, 63, None),
        "Template instantiation": (30, 30, None),
        "Constant evaluation": (2, 2, None),
        "IR generation": (10, 10, None),
        "(rest of back end)": (176, 176, None),
        "(unaccounted)": (99695, 99695, None),
    }
    assert row(profile, "passes", "(unaccounted)")["id"] in profile.entries.notes
    assert [row(profile, "instantiations", "A<1>")[k] for k in ("file", "line")] == ["a.h", 7]
    assert "x.cpp > Front end > a.h > A > A<2> > A > A<1>" in stacks(profile)
    assert "x.cpp > Back end > f() > LSR" in stacks(profile)
    assert not profile.warnings


def test_the_front_end_is_split_by_the_innermost_span_and_then_by_totals():
    profile = compiled(
        span("InstantiateFunction", 30, 10, "f<1>"),
        span("EvaluateAsInitializer", 20, 40, "k"),
        span("InstantiateClass", 10, 100, "A<1>"),
        span("Frontend", 0, 500),
        span("DebugType", 510, 10, "A<1>"),
        span("Frontend", 500, 100),
        span("Total InstantiateClass", 0, 130, tid=2),
        span("Total InstantiateFunction", 0, 10, tid=3),
        span("Total DebugType", 0, 25, tid=4),
    )
    assert {name: own for name, (own, _, _) in table(profile, "passes").items()} == {
        "Parsing": 370,
        "Template instantiation": 100,
        "Constant evaluation": 30,
        "IR generation": 75,
        "Debug types": 25,
        "(unaccounted)": 99400,
    }


def test_totals_alone_give_the_phases():
    totals = {"ExecuteCompiler": 90, "Frontend": 50, "Backend": 30, "Source": 20}
    events = [span(f"Total {name}", 0, time, tid=time) for name, time in totals.items()]
    profile = read(trace(*events, beginningOfTime=10**15))
    assert table(profile, "phases") == {"Front end": (50, 50, None), "Back end": (30, 30, None)}
    assert (profile.units[0].start, profile.units[0].end) == (1e9, 1e9 + 90e-6)


def test_sources_of_one_name_stay_apart(tmp_path):
    for folder in ("a/CMakeFiles/a.dir/src", "b/CMakeFiles/b.dir/src"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "format.cpp.json").write_bytes(trace(span("ExecuteCompiler", 0, 9)))
    (tmp_path / "compile_commands.json").write_text("[]")
    assert [cells["file"] for cells in rows(load([str(tmp_path)]), "files")] == [
        "src/format.cpp"
    ] * 2


@pytest.mark.parametrize(("length", "shown"), [(30, 30), (80, 50)])
def test_linker_threads_fit_in_their_step(length, shown):
    profile = read(
        trace(
            span("LTO", 10, 100),
            span("Write output file", 110, 5),
            span("Link", 5, 112),
            span("ExecuteLinker", 0, 120),
            span("RunPass", 20, length, "ISel", tid=2),
            span("OptFunction", 20, length, "f", tid=2),
            span("OptFunction", 25, length, "g", tid=3),
        ),
        "app.time-trace",
    )
    assert profile.units[0].facts["compiler"] == "lld"
    assert table(profile, "functions") == dict.fromkeys("fg", (shown, shown, None))
    assert table(profile, "phases").keys() == {"LTO", "Write output file"}
    assert "app > LTO > f > ISel" in stacks(profile)
    assert bool(profile.warnings) == (shown < length)


def test_nesting_ten_thousand_deep():
    depths = reversed(range(10_000))
    profile = compiled(*(span("InstantiateClass", n, 30_000 - 2 * n, f"F<{n}>") for n in depths))
    assert table(profile, "templates") == {"F": (30_000, 30_000, 10_000)}


@QUICK
@given(st.lists(st.one_of(st.none(), st.sampled_from("abc")), max_size=60), st.booleans())
def test_random_trees_against_a_stack(steps, in_pairs):
    events, stack, own, total, count = [], [], Counter(), Counter(), Counter()
    for now, step in enumerate([*steps, *[None] * len(steps)]):
        if step:
            stack.append((step, now))
            count[step] += 1
        elif stack:
            name, start = stack.pop()
            event = span("Source", start, now - start, name)
            if in_pairs:
                del event["dur"]
                events += event | {"ph": "b"}, event | {"ph": "e", "ts": now, "args": {}}
            else:
                events.append(event)
        own.update(name for name, _ in stack[-1:])
        total.update({name for name, _ in stack})
    assert table(compiled(*events), "headers") == {n: (own[n], total[n], count[n]) for n in count}


NAMES = ["Source", "InstantiateClass", "Frontend", "Backend", "OptFunction", "RunPass", "XPass"]
NAMES += ["PassManager<Function>", "LTO", "ExecuteLinker", "Total Frontend", "Novel", "EvaluateX"]
NAMES += ["DebugType", "Total DebugType", "Total Backend", "Total InstantiateClass"]
TIMES = st.one_of(st.integers(0, 40), st.sampled_from([-1, 2.5, 1e300, 10**30, "7", None]))
DETAILS = st.sampled_from([None, "", "a", "b<c>", "(a, b)", "<", 3, "_Z\0"])


@QUICK
@given(st.lists(st.builds(span, st.sampled_from(NAMES), TIMES, TIMES, DETAILS, st.integers(1, 3))))
def test_any_spans_give_a_sound_profile(events):
    profile = compiled(*events)
    assert max(profile.entries.costs.total["wall"]) <= profile.total["wall"] + 1e-9


def test_a_span_that_outlasts_its_parent_is_shortened():
    profile = compiled(span("Source", 10, 20, "a"), span("Source", 20, 50, "b"))
    assert table(profile, "headers") == {"a": (10, 20, 1), "b": (10, 10, 1)}
    assert "shortened" in profile.warnings[0]


@settings(QUICK, max_examples=40)
@given(st.floats(0.01, 0.9999), st.sampled_from([b"", b"\0\0\0"]))
def test_a_cut_trace_never_shows_more(fraction, padding):
    data = (SAMPLE / "parse.json").read_bytes()
    whole, cut = read(data), read(data[: int(len(data) * fraction)] + padding)
    assert cut.warnings
    assert 0 < cut.total["wall"] <= whole.total["wall"]
    for view in ("headers", "templates", "phases"):
        full = table(whole, view)
        assert all(total <= full[name][1] for name, (_, total, _) in table(cut, view).items())


@QUICK
@given(st.integers(0, 300), st.binary(max_size=4), st.integers(0, 300))
def test_any_damage_gives_a_profile_or_a_message(at, junk, skip):
    data = trace(
        span("Source", 1, 2, 'é},{"'), span("Frontend", 0, 5), span("ExecuteCompiler", 0, 9)
    )
    with suppress(ParseError):
        read(data[:at] + junk + data[at + skip :])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_reformatted_trace_reads_the_same(encoding):
    data = (SAMPLE / "parse.json").read_bytes()
    saved = json.dumps(json.loads(data), indent=2, sort_keys=True)
    assert detectors.time_trace(saved[: 1 << 16])
    assert stacks(read(saved.encode(encoding))) == stacks(read(data))


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("std::vector<std::pair<int, int>>::push_back", "std::vector::push_back"),
        ("std::operator<<<std::char_traits<char> >", "std::operator<<"),
        ("std::operator<<int, long>", "std::operator<"),
        ("std::operator<=><int>", "std::operator<=>"),
        ("A<int>::operator<<", "A::operator<<"),
        ("A<int>::operator<", "A::operator<"),
        ("A<int>::operator>><B<int>>", "A::operator>>"),
        ("A<int>::operator->", "A::operator->"),
        ("A<int>::operator()<int>", "A::operator()"),
        ("my_operator<int>::f", "my_operator::f"),
        ("(anonymous namespace)::A<(lambda at a.cpp:1:2)>::f", "(anonymous namespace)::A::f"),
        ("f()::<lambda_1>::operator()<int>", "f()::<lambda_1>::operator()"),
        ("A<auto (int) -> int>::f", "A::f"),
        ("A<(1 > 2)>::f", "A::f"),
        ("A<'>'>::f", "A::f"),
        ("größe<ü>::f", "größe::f"),
    ],
)
def test_template_names(name, template):
    events = [
        span("InstantiateClass", at, 1, detail) for at, detail in enumerate(["X<1", name, "Y<1>"])
    ]
    assert template_of(name) == template
    assert list(table(compiled(*events), "templates")) == ["X", template, "Y"]


def test_paths_and_symbols():
    gcc = "/bin/../lib/gcc/x86_64-linux-gnu/12/../../../../include/c++/12//map"
    assert normal_path(gcc) == "/usr/include/c++/12/map"
    assert normal_path("c:\\a\\..\\b/c.h") == "C:/b/c.h"
    assert normal_path("//usr/a.h") == "/usr/a.h"
    assert function_of("?f@@YAXXZ") == "void __cdecl f(void)"
    assert function_of("_GLOBAL__sub_I_a.cpp") == "_GLOBAL__sub_I_a.cpp"
    assert [function_of(detail) for detail in ("[module]", "a.cpp", "_Z1fv, _Z1gv")] == [""] * 3
