"""Clang before 19 ends a header's span late if the header's last declaration has a span."""

import os
import subprocess

import pytest

from ctview.analysis.build.why import header_named, why
from ctview.load.files import load
from ctview.model.validation import first_fault
from tests.parsers.traces import span, trace
from tests.support import need_tool, rows

TWICE = "#pragma once\ntemplate <class N> N twice(N n) { return n + n; }\n"
FILES = {
    "kiln.cpp": '#include "twice.h"\n#include "oven.h"\nint start();\n',
    "twice.h": TWICE,
    "oven.h": '#pragma once\n#include "curves.h"\nstruct Holder {};\n',
    "curves.h": "#pragma once\nstruct Table {};\n",
}
NESTED = (
    span("Source", 2300, 899_400, "./curves.h"),
    span("Source", 2000, 900_000, "./oven.h"),
    span("Source", 1400, 900_620, "./twice.h"),
)


def classes(name, count=2500):
    return "".join(
        f"struct {name}{n} {{ int a, b; int sum() {{ return a + b; }} }};\n" for n in range(count)
    )


def written(folder, files, *events):
    for name, text in files.items():
        (folder / name).write_text(text)
    ends = span("Frontend", 1000, 909_000), span("ExecuteCompiler", 10, 911_500)
    (folder / "kiln.json").write_bytes(trace(*events, *ends))
    return str(folder / "kiln.json")


def totals(profile):
    assert first_fault(profile) is None
    return {os.path.basename(r["name"]): r["total"]["wall"] for r in rows(profile, "headers")}


def includers(profile, header):
    found = why(profile, header_named(profile, header)).includers
    return [os.path.basename(includer.step.file).partition(".")[0] for includer in found]


def test_each_end_goes_to_the_next_header(tmp_path):
    profile = load([written(tmp_path, FILES, *NESTED)])
    assert totals(profile) == pytest.approx(
        {"twice.h": 0.0006, "oven.h": 0.90002, "curves.h": 0.8997}
    )
    assert includers(profile, "oven.h") == ["kiln"]
    assert includers(profile, "curves.h") == ["oven"]
    assert not profile.warnings


def test_a_header_that_does_include_the_next_is_left_alone(tmp_path):
    files = FILES | {"twice.h": '#include "oven.h"\n' + TWICE}
    profile = load([written(tmp_path, files, *NESTED)])
    assert totals(profile) == pytest.approx({"twice.h": 0.90062, "oven.h": 0.9, "curves.h": 0.8994})
    assert not profile.warnings


@pytest.mark.parametrize(
    ("ending", "is_late"),
    [
        ("template <class N, class = Box<N>> Box<N> boxed(N n);", True),
        ("template <class N> constexpr N zero = N{};", True),
        ("template <class N> Box<N>::Box() : a{1}, b{2} {} // done", True),
        ("template <class N> struct Box { template <class M> void put(M) {} };", False),
        ("template <class N> using Same = N;", False),
        ("namespace pots { template <class N> N same(N n) { return n; } }", False),
        ("template <class N> N same(N n) { return n; }\nstruct Guard;", False),
    ],
)
def test_a_header_without_a_span_gets_its_time_back(tmp_path, ending, is_late):
    files = FILES | {"twice.h": f"#ifndef T\n#define T\n{ending}\n#endif\n", "oven.h": classes("A")}
    times = totals(load([written(tmp_path, files, NESTED[-1])]))
    assert times.get("oven.h", 0) == pytest.approx(0.9 if is_late else 0, abs=0.002)
    assert sum(times.values()) == pytest.approx(0.90062)


def test_work_between_the_two_tells_where_one_ends(tmp_path):
    files = FILES | {"twice.h": "Fib<30> big;\n" + TWICE, "oven.h": classes("A")}
    work = (
        span("InstantiateClass", 1500, 800_000, "Fib<30>"),
        span("ParseClass", 801_600, 900, "A7"),
    )
    profile = load([written(tmp_path, files, *work, NESTED[-1])])
    assert totals(profile) == pytest.approx({"twice.h": 0.8, "oven.h": 0.1}, abs=0.001)
    assert not profile.warnings


@pytest.mark.parametrize("fate", ["absent", "changed"])
def test_without_the_sources_a_leading_header_is_in_doubt(tmp_path, fate):
    path = written(tmp_path, FILES if fate == "changed" else {}, *NESTED)
    os.utime(path, (0, 0))
    profile = load([path])
    assert totals(profile)["twice.h"] == pytest.approx(0.90062)
    assert ["cannot be checked" in warning for warning in profile.warnings] == [True]


REAL_CASES = {
    "the next has only code": {"oven.h": classes("A")},
    "the next starts with an include": {
        "oven.h": '#include "curves.h"\n' + classes("A"),
        "curves.h": classes("B"),
    },
    "the next includes later": {
        "oven.h": classes("A") + '#include "curves.h"\n',
        "curves.h": classes("B"),
    },
    "the next starts with a small include": {
        "oven.h": '#include "tiny.h"\n#include "curves.h"\n' + classes("A"),
        "tiny.h": "struct Tiny;\n",
        "curves.h": classes("B"),
    },
    "two in a row": {
        "kiln.cpp": '#include "twice.h"\n#include "oven.h"\n#include "curves.h"\n',
        "oven.h": classes("A") + "template <class N> N same(N n);\n",
        "curves.h": classes("B"),
    },
    "at the end of its includer": {
        "kiln.cpp": '#include "all.h"\n#include "oven.h"\n',
        "all.h": '#include "curves.h"\n#include "twice.h"\n',
        "oven.h": classes("A"),
        "curves.h": classes("B"),
    },
    "a template in the source": {
        "kiln.cpp": 'template <class N> N same(N n) { return n; }\n#include "oven.h"\n',
        "oven.h": classes("A"),
    },
    "a template in the includer": {
        "kiln.cpp": '#include "all.h"\n',
        "all.h": 'template <class N> N same(N n);\n#include "oven.h"\nstruct Last;\n',
        "oven.h": '#include "curves.h"\n' + classes("A"),
        "curves.h": classes("B"),
    },
    "the next is the library's": {"kiln.cpp": '#include "twice.h"\n#include <regex>\n'},
}


@pytest.mark.real_tools
@pytest.mark.parametrize("case", REAL_CASES)
def test_clang_14_agrees_with_clang_19(tmp_path, case):
    for name, text in (FILES | REAL_CASES[case]).items():
        (tmp_path / name).write_text(text)
    profiles = []
    for compiler in ("clang++-14", "clang++-19"):
        command = [need_tool(compiler), "-std=c++17", "-ftime-trace", "-c", "kiln.cpp"]
        subprocess.run(command, cwd=tmp_path, check=True)
        profiles.append(load([str(tmp_path / "kiln.json")]))
    old, new = profiles
    # With its end late, twice.h would be the costliest. A busy machine adds some wall time to it.
    assert totals(old).get("twice.h", 0) < 0.5 * max(totals(old).values())
    for header in {"oven.h", "curves.h", "regex"} & totals(new).keys():
        if totals(new)[header] > 0.01:
            assert includers(old, header) == includers(new, header)
            assert totals(old)[header] > 0.1 * old.total["frontend"]
