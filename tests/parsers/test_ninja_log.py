from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctview.model.errors import ParseError
from ctview.model.validation import first_fault
from ctview.parsers.input import Input
from ctview.parsers.ninja_log import parse
from tests.support import corpus_cases, corpus_file, rows

LOG = (Path(__file__).parent / "fixtures/ninja-log/two-builds.ninja_log").read_bytes()
OBJECT = "lib/CMakeFiles/t.dir/__/a.cpp.o"


def jobs(data):
    return {u.name: (u.total["wall"], u.start, u.end) for u in parse(Input.of(data)).units}


@pytest.mark.parametrize(("name", "expected"), corpus_cases("ninja-log"))
def test_corpus(name, expected):
    profile = parse(Input.of(corpus_file(name).read_bytes()))
    longest = max(rows(profile, "files"), key=lambda each: each["total"]["wall"])
    assert longest["name"] == expected["longest_latest"]["name"]
    assert longest["total"]["wall"] == expected["longest_latest"]["ms"] / 1000
    assert len(profile.units) == expected["outputs"] - 3  # one job has four
    assert sum(unit.start is not None for unit in profile.units) == expected["last_build_jobs"]
    assert bool(profile.warnings) == (expected["builds"] > 1)


def test_a_new_build_is_seen_though_end_times_never_drop():
    assert jobs(LOG) == {
        OBJECT: (0.9, None, None),
        "my table.h": (0.05, None, None),
        "b.o": (2.0, 0.001, 2.001),
        "app": (0.1, 2.001, 2.101),
    }


def test_cmake_objects_name_their_source():
    files = [each["file"] for each in rows(parse(Input.of(LOG)), "files")]
    assert files == ["a.cpp", None, None, None]


def test_without_file_times_a_drop_in_end_time_starts_a_build():
    found = jobs(b"# ninja log v5\n0\t90\t0\ta\t1\n0\t20\t0\tb\t2\n20\t30\t0\tc\t3\n")
    assert [start for _, start, _ in found.values()] == [None, 0, 0.02]


def test_an_output_left_untouched_stays_in_its_build():
    found = jobs(LOG + b"2101\t2200\t1600000000000000000\tcopy\t5555555555555555\n")
    assert found["copy"][1] == 2.101


@pytest.mark.parametrize(
    "pasted",
    [
        LOG.replace(b"\n", b"\r\n"),
        LOG.replace(b"\t", b" "),
        LOG.replace(b"\n", b"\n\n  "),
        LOG.rstrip(),
        LOG.partition(b"\n")[2],
    ],
)
def test_pastes(pasted):
    assert jobs(pasted) == jobs(LOG)


def test_a_cut_log_has_only_whole_jobs():
    for cut in range(LOG.index(b"\n900"), len(LOG)):
        assert jobs(LOG[:cut]).keys() <= jobs(LOG).keys()
    assert "skipped" in parse(Input.of(LOG[:-20])).warnings[0]


@pytest.mark.parametrize("data", [b"# ninja log v7\n", LOG.replace(b"v7", b"v4")])
def test_logs_with_nothing_to_read(data):
    with pytest.raises(ParseError):
        jobs(data)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.integers(20, len(LOG)), st.text("0123456789\t\n -a٣", max_size=30))
def test_damage_leaves_a_sound_profile(at, junk):
    assert first_fault(parse(Input.of(LOG[:at] + junk.encode() + LOG[at:]))) is None
