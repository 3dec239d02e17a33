"""The include graph of a folder of traces."""

import os
import subprocess
import time

import pytest

from ctview.analysis.build.include_queries import units_reading
from ctview.load.files import load
from ctview.source.syntax.includes import include_lines
from ctview.toolchain.depfile import read_depfile
from tests.forked import ctview_json
from tests.support import need_tool, rows
from tests.traced_build import SOURCES, traced_build


def lines_of(profile, unit):
    graph = profile.includes
    (found,) = (part for part in graph.units if graph.files[part.source].endswith(unit))
    names = [os.path.basename(path) for path in graph.files]
    return {
        (names[graph.includer[n]], graph.line[n], names[graph.header[n]]) for n in found.directives
    }


def readers(profile, name):
    graph = profile.includes
    (file,) = (n for n, path in enumerate(graph.files) if path.endswith("/" + name))
    return len(units_reading(graph, file))


def problems(profile):
    return " ".join(warning for warning in profile.warnings if not warning.startswith("Note: "))


def test_units_are_exact_and_lines_are_marked_as_estimated(tmp_path):
    profile = load([str(traced_build(tmp_path))])
    assert lines_of(profile, "a.cpp") == {
        ("a.cpp", 1, "api.h"),
        ("api.h", 2, "big.h"),
        ("api.h", 3, "tiny.h"),
        ("a.cpp", 2, "big.h"),
    }
    assert profile.includes.is_estimated and not profile.includes.is_partial
    assert "scanned from source" in profile.warnings[0] and not problems(profile)
    report = ctview_json("report", tmp_path, "--json")
    tiny = next(row for row in report["views"]["headers"] if row["name"].endswith("tiny.h"))
    assert (tiny["units"], tiny["rebuild"], tiny.get("partial")) == (2, 4, None)


def test_a_line_whose_header_comes_only_later_was_not_reached(tmp_path):
    sources = {
        "a.cpp": '#include "x.h"\n#include "y.h"\n#include "z.h"\n#include NAME\n',
        "x.h": '#ifdef NO\n#include "z.h"\n#endif\n',
        **dict.fromkeys(("y.h", "z.h", "computed.h"), ""),
    }
    profile = load([str(traced_build(tmp_path, sources, {"a": "x.h y.h z.h computed.h", "b": ""}))])
    reached = {("a.cpp", n, name) for n, name in enumerate(["computed.h", "x.h", "y.h", "z.h"])}
    assert lines_of(profile, "a.cpp") == reached


@pytest.mark.parametrize("padding", [0, 1 << 20], ids=["small", "cached"])
@pytest.mark.parametrize("is_gone", [False, True])
def test_a_changed_header_keeps_its_units_and_loses_its_lines(tmp_path, padding, is_gone):
    folder = str(traced_build(tmp_path, padding=padding))
    time.sleep(0.07)  # a file written just now is not cached
    assert not problems(load([folder]))
    header = tmp_path / "src/api.h"
    header.unlink() if is_gone else header.write_text("\n" + SOURCES["api.h"])
    profile = load([folder])
    assert "since the build: api.h" in problems(profile) and profile.includes.is_partial
    assert readers(profile, "tiny.h") == 2
    assert not any(includer == "api.h" for includer, _, _ in lines_of(profile, "a.cpp"))
    assert [os.path.basename(row["file"]) for row in rows(profile, "includes")] == ["c.cpp"]


def test_the_cache_keeps_the_graph_until_a_list_changes(tmp_path, monkeypatch):
    folder = str(traced_build(tmp_path, padding=1 << 20))
    (tmp_path / "obj/c.d").rename(tmp_path / "obj/c.d.d")
    time.sleep(0.07)
    assert "lacks 1 compile of 3" in problems(load([folder]))
    with monkeypatch.context() as patch:
        patch.delattr("ctview.load.includes.graph.TracedIncludes")
        assert readers(load([folder]), "big.h") == 2
    (tmp_path / "obj/c.d.d").rename(tmp_path / "obj/c.d")
    assert readers(load([folder]), "big.h") == 3


def test_an_object_that_is_newer_than_its_trace_is_left_out(tmp_path):
    traced_build(tmp_path)
    (tmp_path / "obj/a.o").write_text("compiled again")
    assert load([str(tmp_path)]).includes.missing_units == 1


def test_without_lists_there_is_no_graph(tmp_path):
    for path in traced_build(tmp_path).glob("obj/*.d"):
        path.write_bytes(b"\0\xff no rule")
    profile = load([str(tmp_path)])
    assert profile.includes is None and not profile.warnings


def test_escapes_in_a_rule(tmp_path):
    (tmp_path / "x.d").write_text("a\\ b.o c.o: a\\ b.c \\\r\n  x\\#$$.h c:/y.h\n\nx.h:\n")
    assert read_depfile(tmp_path / "x.d") == (["a b.o", "c.o"], ["a b.c", "x#$.h", "c:/y.h"])


def test_lines_in_comments_strings_and_if_0_are_skipped():
    text = """#include <a//b> /* one
#include <no> */
char q = '"', *s = "/*";
 #  include_next "c.h"
auto r = R"x(
#include <no>
)x";
#if 0 // off
#if A
#else
#include <no>
#endif
#else
#include <d>
#endif
"""
    assert list(include_lines(text)) == [
        (1, "<a//b>", False),
        (4, '"c.h"', True),
        (14, "<d>", False),
    ]


@pytest.mark.real_tools
@pytest.mark.parametrize("flag", ["-MD", "-MMD"])
@pytest.mark.parametrize("deps", ["", "  deps = gcc\n  depfile = $out.d\n"], ids=["d", "ninja"])
def test_a_real_build(tmp_path, flag, deps):
    files = {
        "a.c": '#include <w.h>\n#include "link/w.h"\n#include <stddef.h>\n',
        "b.c": '#include "x macro.h"\n#include "x macro.h"\n',
        "one/w.h": "#pragma once\n#include_next <w.h>\n",
        "two/w.h": "#pragma once\n",
        "x macro.h": "extern int x;\n",
        "forced.h": "",
        "b/build.ninja": f"rule cc\n  command = {need_tool('clang-19')} -ftime-trace {flag} -MF "
        "$out.d -ftime-trace-granularity=0 -include ../forced.h -I../one -I../two -c $in -o $out\n"
        f"{deps}build o/a.o: cc ../a.c\nbuild o/b.o: cc ../b.c\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "link").symlink_to("two")
    subprocess.run([need_tool("ninja"), "-C", tmp_path / "b"], check=True, capture_output=True)
    profile = load([str(tmp_path / "b")])
    expected = {"forced.h": 2, "one/w.h": 1, "two/w.h": 1, "x macro.h": 1}
    assert {name: readers(profile, name) for name in expected} == expected
    assert lines_of(profile, "b.c") == {
        ("b.c", 0, "forced.h"),
        *(("b.c", n, "x macro.h") for n in (1, 2)),
    }
    assert {("a.c", 1, "w.h"), ("w.h", 2, "w.h"), ("a.c", 2, "w.h")} <= lines_of(profile, "a.c")
    assert (
        ("-MMD leaves out" in problems(profile)) == profile.includes.is_partial == (flag == "-MMD")
    )
    own = [row["id"] for row in rows(profile, "headers") if not row["name"].startswith("/usr")]
    assert len(own) == 4 and set(own) <= profile.includes.header_rows.keys()
