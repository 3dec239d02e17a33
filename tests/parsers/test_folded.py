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
    most = max(entry["self"]["samples"] for entry in rows(profile, "functions"))
    for leaf in expected["top_leaf"]["names"]:
        assert row(profile, "functions", leaf)["self"]["samples"] == most
    assert most == expected["top_leaf"]["value"]


def test_repeats_add_up_and_recursion_counts_once():
    (profile,) = read(Input.of(b"main;f(int, 2);f(int, 2) 3\nmain 1\nmain;f(int, 2);f(int, 2) 4\n"))
    assert row(profile, "functions", "f(int, 2)")["total"] == {"samples": 7}
    assert profile.total == {"samples": 8}


def test_a_differential_file_is_not_taken_for_a_plain_one():
    (profile,) = read(Input.of(b"a;b 3 5\na;b;c 1 2\na 4 0\n"))
    assert {r["name"]: r["total"]["samples"] for r in rows(profile, "functions")} == {
        "a": 7,
        "b": 7,
        "c": 2,
    }
    assert "only run 2 is shown" in profile.warnings[0]


@pytest.mark.parametrize("name", ["<[u8; 4] as A>::f", "g<[[T; N]; 2]>", "h<[u8;4]>", "i([I)V"])
def test_an_array_type_is_one_frame(name):
    (profile,) = read(Input.of(f"{name};main;{name};[unknown] 3\n".encode()))
    assert [entry["name"] for entry in rows(profile, "functions")] == [name, "main", "[unknown]"]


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
