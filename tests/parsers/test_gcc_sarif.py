import json

import pytest

from ctview.parsers.compile_log import parse
from ctview.parsers.input import Input
from tests.support import corpus_cases, corpus_file, row, rows

METRICS = {"user": "user", "sys": "system", "wall": "wall", "ggc_mem": "memory"}
TIMES = {"phase parsing": 1.5, "|name lookup": 0.5, "preprocessing": 1.25, "TOTAL": 2}


def document(source="a.c", times=TIMES, checking=False, **options):
    timevars = [{"name": n, "elapsed": {"wall": t, "ggc_mem": 100}} for n, t in times.items()]
    report = {"timevars": timevars, "CHECKING_P": False, "flag_checking": checking}
    run = {
        "invocations": [{"properties": {"gcc/timeReport": report}}],
        "artifacts": [
            {"location": {"uri": "a.h"}, "roles": ["resultFile"]},
            {"location": {"uri": source}, "roles": ["analysisTarget"]},
        ],
    }
    return json.dumps({"$schema": "sarif", "runs": [run]}, **options) + "\n"


def load(text):
    return parse(Input.of(text.encode()))


@pytest.mark.parametrize(("name", "expected"), corpus_cases("gcc-sarif"))
def test_corpus(name, expected):
    profile = parse(Input.of(corpus_file(name).read_bytes()))
    assert (profile.formats, profile.warnings) == (["gcc-sarif"], [])
    assert profile.total == {METRICS[key]: value for key, value in expected["total"].items()}
    assert len(profile.entries) - 2 == expected["rows"]  # less its file and the remainder
    phase = max(rows(profile, "phases"), key=lambda entry: entry["self"]["wall"])
    assert {"names": [phase["name"]], "value": phase["self"]["wall"]} == expected["top_phase"]
    assert profile.units[0].name == ("src/meta.cpp" if "gcc16" in name else None)


def test_documents_in_a_log_name_their_own_sources():
    text = f"make: hello\n{document('a.c')}noise\n{document('b.c', indent=2, sort_keys=True)}"
    profile = load(text)
    assert [unit.name for unit in profile.units] == ["a.c", "b.c"]
    assert row(profile, "passes", "(unaccounted)")["self"]["wall"] == 1.5
    assert row(profile, "overlapping", "name lookup")["self"]["wall"] == 1


def test_extra_checks_are_reported_at_their_line():
    profile = load("one\n" + document() + "two\n" + document(checking=True))
    assert [unit.facts.get("checking") for unit in profile.units] == [None, "yes"]
    assert profile.warnings[-1].startswith("input:4: ")


def test_cut_at_every_byte():
    text = document()
    for end in range(len(text)):
        profile = load(text[:end])
        assert profile.total.get("wall") == 2 or profile.warnings or not profile.formats
        assert profile.total.get("wall", 0) <= 2


@pytest.mark.parametrize("value", [float("nan"), float("inf"), -1, 10**400, "1", None, True, []])
def test_a_bad_time_is_left_out(value):
    profile = load(document(times=TIMES | {"preprocessing": value}))
    assert [entry["name"] for entry in rows(profile, "passes")] == ["(unaccounted)"]
    assert "left out" in profile.warnings[0]
