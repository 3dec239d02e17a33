import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from ctview.load.detect import read
from ctview.model.errors import ParseError
from ctview.parsers.callgrind import read_run
from ctview.parsers.input import Input
from tests.support import corpus_cases, corpus_file, edges, need_tool, row, rows

WALK = (Path(__file__).parent / "fixtures" / "callgrind" / "walk.txt").read_text()
PROGRAM = """
volatile int sink;
void burn(int n) { while (n--) sink += n; }
int odd(int n);
int even(int n) { burn(100); return n ? odd(n - 1) : 1; }
int odd(int n) { burn(50); return n ? even(n - 1) : 0; }
int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
int main(void) { return even(20) + fib(12) == 0; }
"""


def load(text):
    (profile,) = read(Input.of(text.encode()))
    return profile


@pytest.mark.parametrize(("name", "expected"), corpus_cases("callgrind"))
def test_corpus(name, expected):
    source = Input.of(corpus_file(name).read_bytes())
    (profile,) = read(source)
    assert (list(profile.metrics), profile.warnings) == (expected["events"], [])
    assert sum(r["self"]["Ir"] for r in rows(profile, "functions")) == expected["total_ir"]
    assert profile.total["Ir"] == expected["total_ir"]
    own = Counter()
    for line, costs in read_run(source).own.items():
        own[line.file, line.function.name] += costs[0]
    top = expected["top_self"]
    assert own[top["file"], top["name"]] == max(own.values()) == top["ir"]


def test_functions_lines_and_calls():
    profile = load(WALK)
    walk = row(profile, "functions", "walk")
    assert (walk["self"], walk["total"]) == ({"Ir": 650, "Dr": 20}, {"Ir": 900, "Dr": 20})
    assert (walk["count"], walk["file"], profile.warnings) == (4, "walk.c", [])
    lines = {r["name"]: (r["self"]["Ir"], r["total"].get("Ir")) for r in rows(profile, "lines")}
    assert lines == {
        "walk.c:20": (100, 100),
        "walk.c:21": (0, 900),
        "walk.c:5": (600, 600),
        "inline.h:3": (50, 50),
        "walk.c:7": (0, None),
        "walk.c:8": (0, 250),
    }
    links = edges(profile)
    assert links["walk", "puts"] == {"total": {"Ir": 250, "Dr": 0}, "count": 3}
    assert links["walk", "walk"] == {"total": {}, "count": 3}
    assert links["walk", "inline.h:3"]["total"]["Ir"] == 50


def test_a_wrong_sum_gives_a_warning():
    (warning,) = load(WALK.replace("0x90 0 250", "0x90 0 240")).warnings
    assert "adds up to 990, not 1,000" in warning


def test_cachegrind_keeps_inlined_code_in_its_function():
    profile = load(
        "events: Ir\nfl=a.h\nfn=f\n1 5\nfl=a.c\nfn=f\n2 7\nfn=own\n3 1\n"
        "fl=b.c\nfn=own\n3 2\nsummary: 15\n"
    )
    found = {(r["name"], r["file"]): r["self"]["Ir"] for r in rows(profile, "functions")}
    assert found == {("f", "a.c"): 12, ("own", "a.c"): 1, ("own", "b.c"): 2}


@pytest.fixture(scope="module")
def profiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("callgrind")
    (folder / "p.c").write_text(PROGRAM)
    subprocess.run([need_tool("gcc"), "-g", "p.c", "-o", "p"], cwd=folder, check=True)

    def run(*flags):
        out = folder / f"out{len(flags)}"
        tool = [need_tool("valgrind"), "-q", "--tool=callgrind", f"--callgrind-out-file={out}"]
        subprocess.run([*tool, *flags, folder / "p"], check=True)
        return out

    return run


@pytest.mark.real_tools
@pytest.mark.parametrize(("side", "inclusive"), [("self", "no"), ("total", "yes")])
def test_agrees_with_callgrind_annotate(profiled, side, inclusive):
    out = profiled()
    command = [need_tool("callgrind_annotate"), f"--inclusive={inclusive}", "--threshold=100"]
    text = subprocess.check_output([*command, "--auto=no", out], text=True).replace(",", "")
    profile = load(out.read_text())
    assert profile.total["Ir"] == int(re.search(r"(\d+) \S+ +PROGRAM TOTALS", text)[1])
    theirs = Counter()
    for cost, name, level in re.findall(r"(\d+) \(.*\) .*/p\.c:(\w+)('2)?", text):
        theirs[name] += int(cost) if side == "self" or not level else 0
    assert set(theirs) == {"main", "even", "odd", "fib", "burn"}
    assert {name: row(profile, "functions", name)[side]["Ir"] for name in theirs} == theirs


@pytest.mark.real_tools
def test_recursion_that_is_not_marked_is_not_counted_twice(profiled):
    profile = load(profiled("--separate-recs=1").read_text())
    fib = row(profile, "functions", "fib")
    assert fib["total"] == fib["self"]
    assert row(profile, "functions", "even")["total"] == {}


@pytest.mark.parametrize(("total", "cause"), [(0, "nothing was counted"), (70, "cut short")])
def test_a_file_with_no_costs_says_why(total, cause):
    with pytest.raises(ParseError, match=cause):
        read(Input.of(f"version: 1\npositions: line\nevents: Ir\nsummary: {total}\n".encode()))
