"""The include graphs of small real builds."""

import os
import subprocess
from pathlib import Path

import pytest

from ctview.analysis.tables.listing import whole_view
from ctview.analysis.tables.sheet import header_columns
from ctview.record.start import record
from tests.support import need_tool, rows

pytestmark = pytest.mark.real_tools

# It gives each compile enough time to be sampled and traced.
SLOW = """constexpr int sum(int n) {
  int s = 0;
  for (int i = 0; i < 40000; i++) s += i % n;
  return s;
}
static_assert(sum(2) && sum(3) && sum(4), "");
"""


@pytest.fixture(autouse=True, params=["g++", "clang++-19"])
def compiler(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CXX", need_tool(request.param))
    return request.param


def recorded(files, script):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text + "\n")
    Path("slow.h").write_text(SLOW)
    # With the log of jobs no compile goes unseen, however busy the machine is.
    recording = record(["sh", "-ec", script], capture=True, log_jobs=True)
    assert recording.wait_for_exit(120)
    assert recording.returncode == 0, list(recording.output)
    return recording.snapshot()


def source(*lines):
    return "\n".join([*lines, '#include "slow.h"'])


def local(path):
    name = os.path.relpath(path)
    return None if name.startswith("..") or name == "slow.h" else name


def units(profile):
    """{header: units}, of the planted headers."""
    listing = whole_view(profile, "headers")
    names = [local(profile.entries.file[entry]) for entry in listing.entries]
    counts = zip(names, header_columns(profile, listing)[0].values, strict=True)
    found = [(name, count) for name, count in counts if name]
    assert len(dict(found)) == len(found)
    return dict(found)


def lines(profile):
    """{"file:line": units that would read less}"""
    found = (cells for cells in rows(profile, "includes") if cells["name"] != '"slow.h"')
    return {f"{local(cells['file'])}:{cells['line']}": cells["count"] for cells in found}


def test_unguarded_headers_count_once_a_unit_and_a_repeat_saves_nothing():
    twice = ["#define X(n) int n;", '#include "x.def"', "#undef X", "#define X(n) int n##2;"]
    files = {
        "x.def": "X(one)",
        "plain.h": "extern int plain;",
        "a.cc": source(*twice, '#include "x.def"', '#include "plain.h"'),
        "b.cc": source('#include "plain.h"', '#include "plain.h"'),
    }
    profile = recorded(files, "$CXX -c a.cc; $CXX -c b.cc")
    assert units(profile) == {"x.def": 1, "plain.h": 2}
    assert lines(profile) == {"a.cc:6": 1}


@pytest.mark.parametrize("guard", ["#pragma once\n\n{1}", "#ifndef {0}\n#define {0}\n{1}\n#endif"])
def test_guards_and_cycles(guard):
    files = {
        "p.h": guard.format("P", '#include "q.h"'),
        "q.h": guard.format("Q", '#include "p.h"'),
        "a.cc": source('#include "p.h"'),
        "b.cc": source('#include "p.h"', '#include "q.h"'),
    }
    profile = recorded(files, "$CXX -c a.cc; $CXX -c b.cc")
    assert units(profile) == {"p.h": 2, "q.h": 2}
    assert lines(profile) == {"a.cc:1": 1, "p.h:3": 1}


def test_include_next_and_forced_and_computed_includes():
    files = {
        "one/n.h": "#pragma once\n#include_next <n.h>",
        "two/n.h": "#pragma once\nextern int n;",
        "forced.h": '#pragma once\n#include "inner.h"',
        "inner.h": "extern int inner;",
        "pick.h": "#include WHICH",
        "red.h": "extern int red;",
        "blue.h": "extern int blue;",
        "a.cc": source("#include <n.h>", '#include "forced.h"', '#include "pick.h"'),
        "b.cc": source('#include "two/n.h"', "#include <n.h>", '#include "pick.h"'),
    }
    profile = recorded(
        files,
        "$CXX -Ione -Itwo -include forced.h -DWHICH='\"red.h\"' -c a.cc;"
        "$CXX -Ione -Itwo -DWHICH='\"blue.h\"' -c b.cc",
    )
    assert units(profile) == {
        "one/n.h": 2,
        "two/n.h": 2,
        "pick.h": 2,
        "forced.h": 1,
        "inner.h": 1,
        "red.h": 1,
        "blue.h": 1,
    }
    assert lines(profile) == {
        "a.cc:1": 1,
        "a.cc:3": 1,
        "b.cc:2": 1,
        "b.cc:3": 1,
        "one/n.h:2": 1,
        "forced.h:2": 1,
        "pick.h:1": 2,
    }


def test_generated_headers_and_renumbered_lines():
    files = {
        "x.h": "extern int x;",
        "y.h": "extern int y;",
        "a.cc": source('#include "made.h"', '#line 70 "grammar.y"', '#include "x.h"'),
        "b.cc": source('#include "made.h"', "#line 70", '#include "y.h"'),
    }
    profile = recorded(files, "echo 'extern int m;' >made.h; sleep .1; $CXX -c a.cc; $CXX -c b.cc")
    assert units(profile) == {"made.h": 2, "x.h": 1, "y.h": 1}
    # After `#line`, the true line is not known, and a row must not point at another.
    assert lines(profile) == {"a.cc:1": 1, "b.cc:1": 1}


def test_paths_through_links_are_one_header():
    files = {
        "real/x.h": '#pragma once\n#include "../slow.h"',
        "a.cc": '#include "real/x.h"',
        "b.cc": '#include "link/x.h"',
        "c.cc": '#include "link/x.h"\n#include "real/x.h"',
    }
    profile = recorded(files, "ln -s real link; for n in a b c; do $CXX -c $n.cc; done")
    assert list(units(profile).values()) == [3]
    assert lines(profile).keys() - {"real/x.h:2", "link/x.h:2"} == {"a.cc:1", "b.cc:1"}


PRECOMPILED = {
    "pch.h": '#ifndef PCH\n#define PCH\n#include "big.h"\n#endif',
    "big.h": "#pragma once\n#include <string>",
    "own.h": "extern int own;",
    "a.cc": source('#include "big.h"', '#include "own.h"'),
    "b.cc": source(),
}


def test_a_header_precompiled_by_hand_is_read_by_all_its_users(compiler):
    made, use = ("pch.h.gch", "-include pch.h") if compiler == "g++" else ("p", "-include-pch p")
    profile = recorded(
        PRECOMPILED,
        f"$CXX -x c++-header pch.h -o {made}; $CXX {use} -c a.cc; $CXX {use} -c b.cc",
    )
    assert not profile.includes.is_partial
    assert not [warning for warning in profile.warnings if "no trace" in warning]
    assert units(profile) == {"pch.h": 3, "big.h": 3, "own.h": 1}
    assert lines(profile) == {"pch.h:3": 2, "big.h:2": 3, "a.cc:2": 1}


def test_cmakes_precompiled_header_is_read_by_all_its_users():
    need_tool("ninja")
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nset(CMAKE_CXX_COMPILER_FORCED ON)\nproject(p CXX)\n"
        "add_library(p OBJECT a.cc b.cc)\ntarget_precompile_headers(p PRIVATE pch.h)\n"
    )
    for name, text in PRECOMPILED.items():
        Path(name).write_text(text + "\n")
    subprocess.run([need_tool("cmake"), "-GNinja", "-Bb"], check=True, capture_output=True)
    profile = recorded({}, "ninja -C b -j1")
    assert not profile.includes.is_partial
    assert units(profile).items() >= {"pch.h": 3, "big.h": 3, "own.h": 1}.items()
    assert "a.cc:1" not in lines(profile)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("rm b.cc", "b.cc is gone"),
        ("echo >>b.cc", "b.cc has changed"),
        ("echo '#include \"x.h\"' >y.h", "y.h has changed"),
    ],
)
def test_a_file_that_is_gone_or_edited_gives_a_warning_and_no_guess(change, cause):
    files = {
        "x.h": "",
        "y.h": "",
        "a.cc": source('#include "x.h"'),
        "b.cc": source('#include "y.h"'),
    }
    profile = recorded(files, f"$CXX -c a.cc; $CXX -c b.cc; {change}")
    assert any(
        "include graph is partial" in warning and cause in warning for warning in profile.warnings
    )
    assert (units(profile)["x.h"], profile.includes.missing_units) == (1, 1)
    assert lines(profile) == {"a.cc:1": 1}
