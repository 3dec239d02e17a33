"""Findings on whole builds, and on run-time profiles that mislead."""

import json
from dataclasses import replace

import pytest

from ctview.analysis.build.include_rows import with_includes
from ctview.analysis.findings import findings
from ctview.analysis.findings.profiler_pitfalls import has_thread_symbols
from ctview.load.files import load
from ctview.model.builder import ProfileBuilder
from ctview.model.include_graph import Directive, IncludeGraphBuilder
from tests.support import corpus_cases, corpus_file


def by_id(path):
    """The findings that name a cause. `test_largest_cost.py` has the others."""
    found = {finding.id: finding for finding in findings(load([str(path)]))}
    return {id: found[id] for id in found if id not in ("largest-cost", "leading-phase")}


def write_traces(folder, count, spans, first=0):
    """Compiles of 4 s, all at once, from (event, detail, start, seconds)."""
    for number in range(first, first + count):
        events = [("ExecuteCompiler", "", 0, 4), ("Frontend", "", 0, 4), *spans]
        events = [
            {"ph": "X", "pid": 1, "tid": 1, "name": name, "args": {"detail": detail}}
            | {"ts": round(start * 1e6), "dur": round(length * 1e6)}
            for name, detail, start, length in events
        ]
        (folder / f"{number}.cpp.json").write_text(json.dumps({"traceEvents": events}))


def test_nested_headers_are_counted_once_and_private_ones_are_not_offered(tmp_path):
    spans = [("Source", "/lib/bits.h", 0.1, 1.0), ("Source", "/lib/all.h", 0, 1.2)]
    write_traces(tmp_path, 10, [*spans, ("Source", "/lib/small.h", 2, 0.01)])
    found = by_id(tmp_path)
    assert list(found) == ["unity-build", "precompiled-header"]
    assert found["precompiled-header"].stake == pytest.approx(12 * 5 / 6 - 1.2)
    assert " s on all.h. " in found["precompiled-header"].evidence
    assert "about 1.2 s for each set of flags." in found["precompiled-header"].evidence
    assert "--only precompiled-header" in found["precompiled-header"].action


def test_an_included_source_file_is_not_offered_for_precompiling(tmp_path):
    write_traces(tmp_path, 10, [("Source", "/p/part.cc", 0, 2), ("Source", "/lib/all.h", 2, 1)])
    assert " s on all.h. " in by_id(tmp_path)["precompiled-header"].evidence


@pytest.mark.parametrize("name", ["cmake_pch.hxx", "stdafx.h", "meson_pch-cpp.hpp", "pch_1.h"])
def test_a_precompiled_headers_own_file_is_not_offered(tmp_path, name):
    write_traces(tmp_path, 10, [("Source", f"/p/{name}", 0, 2), ("Source", "/p/epch.h", 2, 1)])
    assert " s on epch.h. " in by_id(tmp_path)["precompiled-header"].evidence


def test_a_heavy_header_of_few_units_is_not_offered_but_the_library_below_it_is(tmp_path):
    library = ("Source", "/usr/include/map", 0.1, 0.5)
    write_traces(tmp_path, 4, [("Source", "/p/heavy.h", 0, 3), library])
    write_traces(tmp_path, 6, [("Source", "/p/light.h", 0, 0.7), library], first=4)
    write_traces(tmp_path, 2, [], first=10)
    write_traces(tmp_path, 2, [library], first=12)
    assert " s on map. " in by_id(tmp_path)["precompiled-header"].evidence


def sampled_build(seen, readers, partial=0, **graph_fields):
    """Twenty compiles of 2 s. Samples find `big.h` in `seen` of them, and `readers` read it."""
    builder, graph = ProfileBuilder("record"), IncludeGraphBuilder()
    for number in range(20):
        facts = {"partial": "cpu"} if number < partial else {}
        unit = builder.add_unit(f"{number}.c", {"cpu": 2}, facts=facts)
        header = builder.entry("headers", "/p/big.h" if number < seen else f"/p/{number}.h")
        builder.add_stack([header], unit, {"cpu": 1})
        line = Directive(f"/p/{number}.c", 1, '"big.h"', "/p/big.h")
        graph.add(unit, line.includer, [line] if number < readers else [])
    profile = with_includes(builder.build(), replace(graph.graph, **graph_fields))
    return {finding.id: finding for finding in findings(profile)}


def test_a_whole_include_graph_says_how_many_units_read_a_header():
    assert "precompiled-header" in sampled_build(8, 20)
    assert "precompiled-header" not in sampled_build(8, 8)
    assert "precompiled-header" not in sampled_build(8, 20, missing_units=1)


def test_repeated_work_rests_on_no_partial_time():
    for name in ("unity-build", "precompiled-header"):
        assert sampled_build(20, 20, partial=1)[name].evidence.startswith(
            "19 translation units spend 19.00 s"
        )
        assert name not in sampled_build(20, 20, partial=3)


def test_a_unity_build_reads_a_header_once_a_group(tmp_path):
    write_traces(tmp_path, 16, [("Source", "/lib/all.h", 0, 1)])
    found = by_id(tmp_path)
    assert found["unity-build"].stake == pytest.approx(14)
    assert found["unity-build"].action == "ctview tune --only unity -- BUILD_COMMAND"


def test_no_unity_build_is_offered_across_targets_or_twice(tmp_path):
    header = ("Source", "/lib/all.h", 0, 1)
    for number in range(8):
        (folder := tmp_path / f"apart/CMakeFiles/t{number}.dir").mkdir(parents=True)
        write_traces(folder, 1, [header], first=number)
        write_traces(tmp_path, 1, [header, ("Source", f"/p/{number}.cc", 1, 1)], first=number)
    assert list(by_id(tmp_path / "apart")) == ["precompiled-header"]
    joined = findings(load([*map(str, tmp_path.glob("*.json"))]))
    assert "unity-build" not in {finding.id for finding in joined}


def test_all_but_one_copy_of_a_member_can_be_saved(tmp_path):
    spans = [
        ("InstantiateFunction", "Inner<int>::run", 0.1, 0.3),
        ("InstantiateFunction", "Outer<int>::run", 0, 0.5),
        ("InstantiateFunction", "Call<(lambda at a.h:1:1)>::run", 1, 0.4),
        ("InstantiateFunction", "std::_Rb_tree<int, int>::clear", 2, 0.6),
        ("InstantiateFunction", "function<int>", 3, 0.6),
    ]
    write_traces(tmp_path, 10, spans)
    finding = by_id(tmp_path)["extern-template"]
    assert finding.stake == pytest.approx(4.5)
    assert "on members of Outer<int>." in finding.evidence
    assert finding.action == "extern template class Outer<int>;"


def test_two_units_repeat_too_little(tmp_path):
    write_traces(tmp_path, 2, [("Source", "/lib/all.h", 0, 0.9)])
    assert not by_id(tmp_path)


def test_a_small_clang_build_has_no_finding():
    assert not by_id(corpus_file("clang-time-trace/generated/build"))


def ninja_findings(folder, jobs):
    lines = [
        f"{a * 1000}\t{b * 1000}\t0\tj{n}.o\t{n + 16:a<16x}\n" for n, (a, b) in enumerate(jobs)
    ]
    (folder / ".ninja_log").write_text("# ninja log v5\n" + "".join(lines))
    return by_id(folder / ".ninja_log")


def test_idle_cores(tmp_path):
    balanced = [(start, start + 5) for start in range(0, 30, 5) for _ in range(4)]
    assert not ninja_findings(tmp_path, balanced)
    tail = ninja_findings(tmp_path, [*balanced, (30, 60)])["serial-build"]
    assert tail.title == "j24.o runs alone for 50% of the build."
    assert " -j" in ninja_findings(tmp_path, balanced[::4])["serial-build"].action


def test_the_openmp_profile_misleads_twice():
    after = corpus_file("gprof/public/pasted-headerless-after.txt")
    before = corpus_file("gprof/public/pasted-headerless-before.txt")
    found = by_id(after)
    assert list(found) == ["gprof-threads", "gprof-misattributed"]
    assert "MinGW" in found["gprof-threads"].advice
    assert "Linux" in found["gprof-threads"].advice
    assert found["gprof-misattributed"].stake == pytest.approx(4.45 + 1.51)
    assert list(by_id(before)) == ["gprof-misattributed"]
    assert has_thread_symbols(load([str(after)]))
    assert not has_thread_symbols(load([str(before)]))


@pytest.mark.parametrize(("name", "expected"), corpus_cases("gprof"))
def test_other_gprof_profiles_do_not(name, expected):
    assert bool(by_id(corpus_file(name))) == ("headerless" in name)


def test_recursion_inflates_mono_totals():
    assert list(by_id(corpus_file("mono/public/mprof-decoder-mailed.txt"))) == [
        "recursion-inflated"
    ]
    calls = by_id(corpus_file("mono/generated/nested-calls.txt"))["recursion-inflated"]
    assert "shows 0.20 s in a run of 43 ms" in calls.evidence
    assert not by_id(corpus_file("mono/generated/nested-sample.txt"))
