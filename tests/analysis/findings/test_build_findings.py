"""Findings on whole builds, and on run-time profiles that mislead."""

import json

import pytest

from ctview.analysis.findings import findings
from ctview.analysis.findings.profiler_pitfalls import has_thread_symbols
from ctview.load.files import load
from tests.support import corpus_cases, corpus_file


def by_id(path):
    return {finding.id: finding for finding in findings(load([str(path)]))}


def write_traces(folder, count, spans):
    """Compiles of 4 s, all at once, from (event, detail, start, seconds)."""
    for number in range(count):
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
    assert list(found) == ["precompiled-header"]
    assert found["precompiled-header"].stake == pytest.approx(12 * 5 / 6 - 1.2)
    assert found["precompiled-header"].advice.startswith("Include all.h in")
    assert "Each further copy takes about 1.2 s." in found["precompiled-header"].evidence
    assert "-include-pch" in found["precompiled-header"].advice


def test_an_included_source_file_is_not_offered_for_precompiling(tmp_path):
    write_traces(tmp_path, 10, [("Source", "/p/part.cc", 0, 2), ("Source", "/lib/all.h", 2, 1)])
    assert by_id(tmp_path)["precompiled-header"].advice.startswith("Include all.h in")


def test_all_but_one_copy_of_an_instantiation_can_be_saved(tmp_path):
    spans = [
        ("InstantiateFunction", "inner<int>", 0.1, 0.3),
        ("InstantiateFunction", "outer<int>", 0, 0.5),
        ("InstantiateFunction", "call<(lambda at a.h:1:1)>", 1, 0.4),
    ]
    write_traces(tmp_path, 10, spans)
    finding = by_id(tmp_path)["extern-template"]
    assert finding.stake == pytest.approx(4.5)
    assert "on outer<int>." in finding.evidence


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
    assert "make -j" in ninja_findings(tmp_path, balanced[::4])["serial-build"].advice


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
