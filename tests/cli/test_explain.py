import pytest

from tests.forked import ctview, ctview_json
from tests.support import gcc_report, sample

TINY = gcc_report({"expand": 0.01})


def test_a_name_in_any_case_quoted_or_not():
    done = ctview("explain", "tree PTA")
    assert (done.returncode, done.stderr) == (0, "")
    assert "Points-to" in done.stdout and "Controlled by: -ftree-pta" in done.stdout
    assert ctview("explain", "TREE", "pta").stdout == done.stdout


@pytest.mark.parametrize("level", ["-O0", "-O1", "-O2", "-O3", "-Os", "-Oz", "-Og"])
def test_levels(level):
    done = ctview("explain", level)
    assert done.stdout.startswith(level + "\n") and "Trades away:" in done.stdout


def test_a_name_as_json_and_markdown():
    term = ctview_json("explain", "fre", "--json")
    assert (term["name"], term["family"], term["flag"]) == ("tree FRE", "tree-ssa", "-ftree-fre")
    assert ctview("explain", "--markdown", "-O2").stdout.startswith("### -O2\n\n")


def test_a_name_with_only_a_family_says_so():
    done = ctview("explain", "tree PTAA")
    assert done.returncode == 0
    assert "Not in the glossary" in done.stdout and "close names: tree PTA" in done.stderr


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("integraton", "close names: integration"),
        ("-O7", "close names: -O"),
        ("logs/inline.txt", "is not a file"),
        ("my loop.log", "is not a file"),
        ("--csv", "No such option"),
        ("", "is not a file"),
    ],
)
def test_unknown_names_are_refused(name, message):
    done = ctview("explain", name)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_a_file_wins_over_a_name_and_a_pipe_is_a_file(tmp_path):
    (tmp_path / "expand").write_text(TINY)
    done = ctview("explain", "expand", cwd=tmp_path)
    assert "No findings" in done.stdout
    assert "No findings" in ctview("explain", stdin=TINY.encode()).stdout
    assert "No findings" in ctview("explain", "-", "--markdown", stdin=TINY.encode()).stdout


def test_a_profile_gives_the_findings_and_the_json_of_report():
    path = sample("pidstat")
    document = ctview_json("explain", path, "--json")
    assert document == ctview_json("report", path, "--json")
    first = document["findings"][0]
    assert f"{first['title']} [{first['id']}]" in ctview("explain", path).stdout
    assert "\nEvidence: " in ctview("explain", path, "--markdown").stdout


@pytest.mark.parametrize(
    ("words", "meaning"),
    [
        (["minflt"], "Minor page faults"),
        (["-ftime-report"], "on standard error"),
        (["-Rpass-missed=loop-vectorize"], "could not do"),
        (["--no-children"], "perf.data"),
        (["-fno-tree-pta"], "Points-to"),
    ],
)
def test_the_columns_and_options_of_other_tools(words, meaning):
    assert meaning in " ".join(ctview("explain", *words).stdout.split())
