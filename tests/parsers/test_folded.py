import pytest

from ctview.load.detect import read
from ctview.model.errors import NoReportError
from ctview.parsers.input import Input
from tests.support import corpus_cases, corpus_file, row, rows


@pytest.mark.parametrize(("name", "expected"), corpus_cases("folded"))
def test_corpus(name, expected):
    (profile,) = read(Input.of(corpus_file(name).read_bytes()))
    assert (profile.total, profile.warnings) == ({"samples": expected["total"]}, [])
    assert sum(weight > 0 for weight in profile.stacks.own["samples"]) == expected["lines"]
    most = max(each["self"]["samples"] for each in rows(profile, "functions"))
    for leaf in expected["top_leaf"]["names"]:
        assert row(profile, "functions", leaf)["self"]["samples"] == most
    assert most == expected["top_leaf"]["value"]


def test_repeats_add_up_and_recursion_counts_once():
    (profile,) = read(Input.of(b"main;f(int, 2);f(int, 2) 3\nmain 1\nmain;f(int, 2);f(int, 2) 4\n"))
    assert row(profile, "functions", "f(int, 2)")["total"] == {"samples": 7}
    assert profile.total == {"samples": 8}


def test_a_differential_file_is_not_taken_for_a_plain_one():
    (profile,) = read(Input.of(b"a;b 3 5\na;c 1 2\n"))
    assert "two weights" in profile.warnings[0]


@pytest.mark.parametrize(
    "text",
    [
        "It took long; about 12\nand then; 13\n",
        "int i=0;i<n;i+= 2\nreturn i;\n}\n",
        "name;size;count\nfoo;12;3\nbar;13;4\n",
        "total 12\nfiles 3\n",
    ],
)
def test_other_text_is_not_claimed(text):
    with pytest.raises(NoReportError):
        read(Input.of(text.encode()))
