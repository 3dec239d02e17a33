"""`ctview diff` on one text that holds a before and an after."""

import pytest

from tests.support import ctview, ctview_json, gcc_report


def perf(f):
    return f"  {f}.00%  a  a  [.] f\n  {100 - f}.00%  a  a  [.] g\n"


def headed_perf(f):
    heading = "# Samples: 9 of event 'cycles'\n# Event count (approx.): 100\n"
    return f"{heading}# Overhead  Command  Shared Object  Symbol\n{perf(f)}"


def gprof(f):
    return f" {f}.00  {f}.00  {f}.00  1  0.00  0.00  f\n {100 - f}.00  100.00  {100 - f}.00  g\n"


POSTS = {
    "perf": f"Before:\n```\n{perf(70)}```\nAfter:\n```\n{perf(60)}```\n",
    "perf with no prose": f"{perf(70)}\n{perf(60)}",
    "perf with one row each": "  70.00%  a  a  [.] f\nand now\n  60.00%  a  a  [.] f\n",
    "perf with headings": headed_perf(70) + headed_perf(60),
    "perf with one heading": f"{headed_perf(70)}\nand now\n{perf(60)}",
    "gprof": f"Before:\n{gprof(70)}\nAfter:\n{gprof(60)}",
    "folded": "a;f 70 60\na;g 30 40\n",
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
    assert list(report["total"].values()) == [100]
    assert list(report["views"]["functions"][0]["self"].values()) == [70]
    assert any("2 runs" in warning for warning in report["warnings"])


def test_one_run_cannot_be_compared():
    done = ctview("diff", "-", stdin=perf(70).encode())
    assert (done.returncode, "no before and after" in done.stderr) == (2, True)
