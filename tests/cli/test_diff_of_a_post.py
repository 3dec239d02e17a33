"""`ctview diff` on one text that holds a before and an after."""

import pytest

from tests.forked import ctview, ctview_json
from tests.support import gcc_report


def perf(f):
    return f"  {f}.00%  a  a  [.] f\n  {100 - f}.00%  a  a  [.] g\n"


def headed_perf(f):
    heading = "# Samples: 9 of event 'cycles'\n# Event count (approx.): 100\n"
    return f"{heading}# Overhead  Command  Shared Object  Symbol\n{perf(f)}"


def gprof(f):
    return f" {f}.00  {f}.00  {f}.00  1  0.00  0.00  f\n {100 - f}.00  100.00  {100 - f}.00  g\n"


def script(f):
    sample = "a 7 1.5: 1 cycles:\n\t 40 {} (/a)\n\t 50 main (/a)\n\n"
    return sample.format("f") * f + sample.format("g") * (100 - f)


def folded(f):
    return f"a;f {f}\na;g 20\na;h {80 - f}\n"


POSTS = {
    "perf": f"Before:\n```\n{perf(70)}```\nAfter:\n```\n{perf(60)}```\n",
    "perf with no prose": f"{perf(70)}\n{perf(60)}",
    "perf with one row each": "  70.00%  a  a  [.] f\nand now\n  60.00%  a  a  [.] f\n",
    "perf with headings": headed_perf(70) + headed_perf(60),
    "perf with one heading": f"{headed_perf(70)}\nand now\n{perf(60)}",
    "gprof": f"Before:\n{gprof(70)}\nAfter:\n{gprof(60)}",
    "folded": "a;f 70 60\na;g 30 40\n",
    "perf script": f"Before:\n{script(70)}## After the patch\n{script(60)}",
    "folded with headings": f"The old code:\n{folded(70)}\nAnd now:\n{folded(60)}",
    "gcc": f"{gcc_report({'f': 70})}\nand now\n{gcc_report({'f': 60})}",
}


@pytest.mark.parametrize("name", POSTS)
def test_the_runs_are_compared(name):
    report = ctview_json("diff", "-", "--json", stdin=POSTS[name].encode())
    (found,) = (row for rows in report["views"].values() for row in rows if row["name"] == "f")
    assert found["values"] == [70, 60]


@pytest.mark.parametrize("name", [name for name in POSTS if "perf" in name or name == "gprof"])
def test_a_report_shows_one_run_and_says_so(name):
    report = ctview_json("report", "--json", stdin=POSTS[name].encode())
    assert set(report["total"].values()) == {100}
    assert set(report["views"]["functions"][0]["self"].values()) == {70}
    assert any("2 runs" in warning for warning in report["warnings"])


def test_one_run_cannot_be_compared():
    done = ctview("diff", "-", stdin=perf(70).encode())
    assert (done.returncode, "no before and after" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("text", "costs"),
    [
        ("a;Worker 1 30\na;Worker 2 10\n", {"Worker 1": 30, "Worker 2": 10}),
        (f"Never seen before:\n{folded(70)}What now?\n", {"f": 70, "g": 20, "h": 10}),
        (
            "| Overhead | Symbol |\n|---|---|\n| 70.00% | `[.] operator|` |\n| 30.00% | [.] g |\n",
            {"operator|": 70, "g": 30},
        ),
    ],
)
def test_what_only_looks_like_two_runs_or_two_cells_is_one(text, costs):
    report = ctview_json("report", "-", "--json", stdin=text.encode())
    rows = (row for row in report["views"]["functions"] if row["name"] != "a")
    assert {row["name"]: row["self"][report["metric"]] for row in rows} == costs
    assert not any("2 runs" in warning for warning in report["warnings"])


def test_the_headings_say_which_listing_is_the_old_one():
    post = f"After:\n{perf(60)}Before:\n{perf(70)}"
    assert ctview_json("diff", "-", "--json", stdin=post.encode())["views"]["functions"][0][
        "values"
    ] == [70, 60]


@pytest.mark.parametrize(
    ("whole", "cut", "bound"),
    [
        ("60.00%  [.] f\n40.00%  [.] g\n", "70.00%  [.] f\n12.00%  [.] h\n", "<12"),
        (
            "Children  Self  Symbol\n100.00%  60.00%  [.] f\n40.00%  40.00%  [.] g\n",
            "Children  Self  Symbol\n100.00%  70.00%  [.] f\n12.00%  1.00%  [.] h\n",
            "<12",
        ),
        (gprof(60), " 70.00  70.00  70.00  1  0.00  0.00  f\n 12.00  82.00  12.00  h\n", "<12"),
    ],
)
def test_a_row_below_the_end_of_a_listing_is_not_gone(tmp_path, whole, cut, bound):
    paths = tmp_path / "old.txt", tmp_path / "new.txt"
    paths[0].write_text(whole)
    paths[1].write_text(cut)
    functions = ctview_json("diff", *paths, "--json")["views"]["functions"]
    statuses = {function["name"]: function["status"] for function in functions}
    assert (statuses["g"], statuses["h"]) == ("shrank", "new")
    assert bound in ctview("diff", *paths).stdout
