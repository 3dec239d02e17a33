"""MSVC's reports. No MSVC made these inputs: they follow its layout, with invented names."""

import re
from itertools import chain, zip_longest
from pathlib import Path

import pytest
from pytest import approx

from ctview.analysis.findings import findings
from ctview.analysis.glossary.terms import compiler_of, explain_row, explain_typed
from ctview.analysis.summary import summarize
from ctview.load.detect import read
from ctview.parsers.input import Input
from tests.forked import ctview, ctview_json
from tests.forms import FORMS, collapsed, prefixed, with_decimal_commas
from tests.load.test_files import content
from tests.support import edges, row, rows, sample

ONE_FILE = (Path(__file__).parent / "fixtures/msvc/one-file.txt").read_text()
FOREIGN_ADVICE = re.compile(r"(?<![\w/])-[fgOW]\w|ctview (?:record|tune)|`tune`|GCC|Clang")


def load(text):
    (profile,) = read(Input.of(text.encode()))
    return profile


def timed(part, seconds, source=None):
    line = rf"time(C:\Program Files (x86)\VC\bin\{part}.dll)={seconds:.5f}s"
    return f"{line} < 1 - 2 > BB [C:\\src\\{source}]\n" if source else f"{line}\n"


def section(heading, *nested_rows):
    """Each row is (depth, name, total seconds)."""
    lines = [f"{chr(9) * (2 + depth)}{name}: {time:.6f}s\n" for depth, name, time in nested_rows]
    top = [line for line, (depth, _, _) in zip(lines, nested_rows, strict=True) if not depth]
    total = sum(time for depth, _, time in nested_rows if not depth)
    top_list = f"\n\tTop {len(top)} (top-level only):\n{''.join(top)}" if top else ""
    return f"{heading}:\n\tCount: {len(lines)}\n{''.join(lines)}{top_list}\n\tTotal: {total:.6f}s\n"


def front_report(header, seconds):
    nested_rows = (0, rf"c:\src\{header}", seconds), (1, r"c:\vc\include\vector", seconds / 4)
    return (
        section("Include Headers", *nested_rows)
        + section("Class Definitions")
        + section("Function Definitions", (0, f"use_{header[0]}", 0.01))
    )


def summary(seconds, symbol):
    return (
        f"Code Generation Summary\n\tTotal Function Count: 9\n\tElapsed Time: {seconds:.3f} sec\n"
        f"\tAnomalistic Compile Times: 1\n\t\t{symbol}: {seconds / 2:.3f} sec, 5 instrs\n"
    )


def walls(profile, view, side="total"):
    return {r["name"]: approx(r[side].get("wall")) for r in rows(profile, view)}


def file_of(profile, view, name):
    """Returns the names of the units in which a row has a share."""
    entry, shares = row(profile, view, name)["id"], profile.shares
    pairs = zip(shares.left, shares.right, strict=True)
    return {profile.units[unit].name for left, unit in pairs if left == entry}


def test_one_file_gives_its_phases_and_demangled_functions():
    profile = load(ONE_FILE)
    assert (profile.total, profile.warnings) == ({"wall": 4.5, "frontend": 0.5, "backend": 4}, [])
    assert walls(profile, "files") == {"C:/harbor/tides.cpp": 4.5}
    assert walls(profile, "phases") == {"Front end": 0.5, "Back end": 4}
    assert walls(profile, "functions") == {
        "double harbor::predictTide(int, double)": 3.6,
        "void harbor::Berth::moor(int)": 0.4,
    }
    assert profile.partial_views == {"functions"}


def test_nested_rows_give_self_and_total_times():
    text = "a.cpp\n" + section(
        "Include Headers",
        (0, r"c:\src\a.h", 1.0),
        (1, r"c:\src\loop.h", 0.6),
        (2, r"C:\src\Loop.h", 0.2),
        (0, r"c:\src\b.h", 0.5),
    )
    text += section("Class Definitions", (0, "Total", 0.3), (1, "std::pair<int,int>", 0.1))
    text += section("Function Definitions", (0, "operator <", 0.2), (0, "operator <", 0.1))
    profile = load(text + timed("c1xx", 2) + timed("c2", 1))
    assert walls(profile, "files") == {"a.cpp": 3}
    assert walls(profile, "phases") == {"Front end": 2, "Back end": 1}
    headers = {r["name"]: (r["self"], r["total"], r["count"]) for r in rows(profile, "headers")}
    assert headers == {
        "C:/src/a.h": ({"wall": 0.4}, {"wall": 1}, 1),
        "C:/src/loop.h": ({"wall": 0.6}, {"wall": 0.6}, 2),
        "C:/src/b.h": ({"wall": 0.5}, {"wall": 0.5}, 1),
    }
    assert walls(profile, "classes", "self") == {"Total": 0.2, "std::pair<int,int>": 0.1}
    assert edges(profile)["Total", "std::pair<int,int>"]["total"] == {"wall": 0.1}
    assert walls(profile, "functions") == {"operator <": 0.3}
    assert profile.warnings == []


@pytest.mark.parametrize("before", ["", "2026-01-02T03:04:05.6789012Z ", "     "])
@pytest.mark.parametrize("has_paths", [True, False])
def test_projects_that_alternate_line_by_line_stay_apart(before, has_paths):
    def project(number, stem, seconds):
        source = f"{stem}.cpp" if has_paths else None
        text = f"{stem}.cpp\n{front_report(f'{stem}.h', seconds)}{timed('c1xx', 3, source)}"
        text += summary(seconds, stem) + timed("c2", 2 * seconds, source)
        return [f"{before}{number}>  {line}" for line in text.splitlines(True)]

    profile = load("".join(chain(*zip(project(1, "a", 1), project(12, "b", 2), strict=True))))
    folder = "C:/src/" if has_paths else ""
    assert walls(profile, "files") == {f"{folder}a.cpp": 5, f"{folder}b.cpp": 7}
    assert file_of(profile, "headers", "C:/src/b.h") == {f"{folder}b.cpp"}
    assert file_of(profile, "functions", "a") == {f"{folder}a.cpp"}
    assert profile.warnings == []


def test_the_console_logger_numbers_only_the_first_line_of_a_run():
    text = "     1>ClCompile:\n         a.cpp\n     2>ClCompile:\n         b.cpp\n"
    text += f"         {timed('c1xx', 2)}     1>ClCompile:\n         {timed('c1', 1)}"
    text += f"         {timed('c2', 10)}     2>ClCompile:\n         {timed('c2', 20)}"
    assert walls(load(text), "files") == {"a.cpp": 11, "b.cpp": 22}


def test_a_build_tool_may_put_a_label_before_each_line():
    text = front_report("a.h", 1) + timed("c1xx", 2, "a.cpp") + timed("c2", 1, "a.cpp")
    assert content(load(prefixed("Executor.RunActions:   ", text))) == content(load(text))


def test_ninja_names_the_source():
    text = "[1/4] Building CXX object lib\\CMakeFiles\\x.dir\\a.cpp.obj\n"
    text += timed("c1xx", 1) + timed("c2", 2)
    text += "[2/4] Building CXX object CMakeFiles\\x.dir\\quiet.cpp.obj\n"
    text += "[3/4] C:\\VC\\cl.exe /nologo /Bt /FoCMakeFiles\\x.dir\\b.cpp.obj -c C:\\src\\b.cpp\n"
    text += "b.cpp\n" + timed("c1xx", 3) + timed("c2", 4) + "[4/4] Linking CXX executable x.exe\n"
    assert walls(load(text), "files") == {"lib/a.cpp": 3, "C:/src/b.cpp": 7}


@pytest.mark.parametrize("between", ["", "Generating Code...\n"])
def test_times_without_paths_get_no_wrong_name(between):
    """Under /MP the names come first, and in a batch the back ends come last."""
    fronts = f"a.cpp\n{timed('c1xx', 1)}b.cpp\n" if between else f"a.cpp\nb.cpp\n{timed('c1xx', 1)}"
    profile = load(fronts + timed("c1xx", 2) + between + timed("c2", 10) + timed("c2", 20))
    assert walls(profile, "phases") == {"Front end": 3, "Back end": 30}
    named = {unit.name: unit.total["wall"] for unit in profile.units if unit.name}
    assert named == ({"a.cpp": 1, "b.cpp": 2} if between else {})
    assert all(unit.partial == ["wall"] for unit in profile.units)


def parallel_log(reports, front_of_a):
    times = timed("c1xx", front_of_a, "a.cpp") + timed("c1xx", 5, "b.cpp")
    return f"a.cpp\nb.cpp\n{reports}{times}{timed('c2', 1, 'b.cpp')}{timed('c2', 2, 'a.cpp')}"


def test_under_mp_a_report_belongs_to_the_only_time_that_fits():
    profile = load(parallel_log(front_report("b.h", 4) + front_report("a.h", 1), 2))
    assert walls(profile, "files") == {"C:/src/a.cpp": 4, "C:/src/b.cpp": 6}
    assert file_of(profile, "headers", "C:/src/a.h") == {"C:/src/a.cpp"}
    assert file_of(profile, "headers", "C:/src/b.h") == {"C:/src/b.cpp"}


def test_under_mp_a_report_that_fits_two_times_belongs_to_no_file():
    profile = load(parallel_log(front_report("b.h", 4) + front_report("a.h", 1), 4.5))
    assert profile.total["wall"] == 12.5
    assert file_of(profile, "headers", "C:/src/b.h") == {None}
    assert walls(profile, "headers", "self")["C:/src/b.h"] == 3
    assert "not towards any file" in profile.warnings[0]


@pytest.mark.parametrize("lead", range(8))
def test_lists_that_are_mixed_line_by_line_give_no_wrong_row(lead):
    first, second = (front_report(*facts).splitlines(True) for facts in (("a.h", 1), ("b.h", 4)))
    mixed = first[:lead] + list(chain(*zip_longest(first[lead:], second, fillvalue="")))
    profile = load(parallel_log("".join(mixed), 4.5))
    assert profile.total["wall"] == 12.5
    assert set(walls(profile, "headers")) <= {"C:/src/a.h", "C:/src/b.h", "C:/vc/include/vector"}
    assert set(walls(profile, "functions")) <= {"use_a", "use_b"}
    assert "classes" not in profile.views
    assert any("interleaved line by line" in warning for warning in profile.warnings)


def test_without_bt_there_is_no_total():
    profile = load(f"a.cpp\n{front_report('a.h', 1)}{summary(3, 'f')}b.cpp\n{summary(2, 'g')}")
    assert [(unit.name, unit.total, unit.partial) for unit in profile.units] == [
        ("a.cpp", {"in_headers": 1, "backend": 3}, []),
        ("b.cpp", {"backend": 2}, []),
    ]
    assert "wall" not in profile.total and findings(profile) == []
    (line,) = summarize(profile, []).lines
    assert line == "Of 1.00 s in headers, the largest cost is a.cpp (100%)."
    (line,) = summarize(load(front_report("a.h", 1)), []).lines
    assert line == "In Headers, the largest cost is C:/src/a.h (1.00 s wall)."


def test_an_excerpt_has_no_self_times_and_keeps_its_top_list():
    text = front_report("a.h", 1).replace("Count: 2", "Count: 500")
    profile = load(text.replace("only):\n", "only):\n\t\tc:\\src\\big.h: 2.000000s\n", 1))
    assert walls(profile, "headers") == {
        "C:/src/big.h": 2,
        "C:/src/a.h": 1,
        "C:/vc/include/vector": 0.25,
    }
    assert not any(r["self"] for r in rows(profile, "headers"))
    assert "excerpt" in profile.warnings[0]


def test_lost_indentation_keeps_the_totals_and_says_so():
    text = sample("msvc").read_text()
    clean, flat = load(text), load(collapsed(text))
    assert walls(flat, "headers") == walls(clean, "headers")
    assert not any(r["self"] for r in rows(flat, "headers"))
    assert "lost its indentation" in flat.warnings[0]


def test_saved_and_pasted_forms_keep_projects_and_nesting():
    text = sample("msvc").read_text()
    forms = {name: form for name, form in FORMS.items() if not name.startswith("collapsed")}
    forms["decimal commas"] = lambda text: re.sub(r"(\d)\.(\d+ ?s)", r"\1,\2", text).encode()
    del forms["msbuild"]  # it has that prefix already
    clean = content(load(text))
    assert [n for n, form in forms.items() if content(read(Input.of(form(text)))[0]) != clean] == []
    assert load(with_decimal_commas(ONE_FILE).decode().replace("0.5", "0,5")).total["wall"] == 4.5


def many_files(front_seconds):
    parts = []
    for number in range(8):
        source = f"f{number}.cpp"
        parts += [source, "\n", front_report("all.h", 2), timed("c1xx", front_seconds, source)]
        parts.append(timed("c2", 0.2, source))
    return "".join(parts)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (ONE_FILE, "huge-function"),
        (timed("c1xx", 9) + timed("c2", 1), "headers"),
        (timed("c1xx", 1) + timed("c2", 9), "leading-phase"),
        (timed("c1xx", 9) + summary(1, "f") + timed("c2", 1), "leading-phase"),
        (many_files(2.5), "precompiled-header"),
        (many_files(2.5), "unity-build"),
    ],
    ids=["function", "front end", "back end", "no headers", "precompile", "unity"],
)
def test_findings_name_no_option_of_another_compiler(text, expected):
    found = findings(load(text))
    assert expected in [finding.id for finding in found]
    assert [f.id for f in found if FOREIGN_ADVICE.search(f"{f.action} {f.advice}")] == []


def test_a_slow_definition_is_not_called_a_huge_function():
    text = section("Function Definitions", (0, "instantiates_much", 8)) + timed("c1xx", 9)
    assert "huge-function" not in [f.id for f in findings(load(text + timed("c2", 1)))]


def test_the_glossary_speaks_of_msvc():
    for name in ("Front end", "Back end"):
        text = " ".join(explain_row(name, compiler_of(["msvc"])).paragraphs())
        assert "MSVC" in text and not FOREIGN_ADVICE.search(text)
    assert "MSVC" not in explain_row("Front end", "llvm").does
    assert [explain_typed(name).name for name in ("c2.dll", "/Bt+")] == ["Back end", "/Bt"]


def test_why_follows_the_nesting():
    done = ctview("why", "xmemory", sample("msvc"))
    assert done.returncode == 0 and "berth.h" in done.stdout and "vector" in done.stdout


def test_diff_compares_a_before_and_an_after(tmp_path):
    post = tmp_path / "post.txt"
    post.write_text(f"{ONE_FILE}\nAnd now:\n\n{ONE_FILE.replace('=4.00000s', '=5.00000s')}")
    assert ctview_json("diff", post, "--json")["totals"] == [4.5, 5.5]
