from pathlib import Path
from zlib import crc32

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
    longest = max(rows(profile, "files"), key=lambda job: job["total"]["wall"])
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
    files = [job["file"] for job in rows(parse(Input.of(LOG)), "files")]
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


def log(version, *lines):
    """A log of lines (start ms, end ms, file time in ms since some day, output)."""
    text = f"# ninja log v{version}\n"
    for start, end, file_time, output in lines:
        nanoseconds = 17 * 10**17 + file_time * 10**6
        text += f"{start}\t{end}\t{nanoseconds}\t{output}\t{crc32(output.encode()):016x}\n"
    return text.encode()


def latest(data):
    return {name for name, (_, start, _) in jobs(data).items() if start is not None}


# The rule for table.h is `restat`, so its line has the time of the output.
WITH_GENERATOR = [(0, 300, 0, "a.o"), (1, 1500, 1498, "table.h"), (1500, 2300, 1500, "b.o")]
WITH_GENERATOR += [(2300, 2440, 2300, "app")]


@pytest.mark.parametrize("written_at", [1, 700, 1498])
@given(lines=st.permutations(WITH_GENERATOR))
def test_a_restat_rule_is_of_its_build_in_any_order(lines, written_at):
    lines = [(1, 1500, written_at, "table.h") if "table.h" in line else line for line in lines]
    profile = parse(Input.of(log(7, *lines)))
    assert (profile.elapsed, profile.warnings) == (2.44, [])
    started = {unit.name: unit.facts["started"] for unit in profile.units}
    assert started["table.h"] == "2023-11-14T22:13:20.001+00:00"


@given(st.permutations([*WITH_GENERATOR[:2], (0, 9000, 5000, "b.o")]))
def test_a_long_compile_is_not_taken_for_a_restat_rule_of_the_build_before(lines):
    assert latest(log(7, *lines)) == {"b.o"}


@given(st.permutations([(start, end, end, output) for start, end, _, output in WITH_GENERATOR]))
def test_a_log_whose_times_were_all_refreshed_is_one_build(lines):
    assert latest(log(7, *lines)) == {"a.o", "table.h", "b.o", "app"}


@pytest.mark.parametrize("refreshed_at", [-20, 60_000])
def test_making_the_manifest_is_no_part_of_the_build(refreshed_at):
    manifest = 0, 200, refreshed_at, "build.ninja"
    assert latest(log(7, manifest, *WITH_GENERATOR)) == {"a.o", "table.h", "b.o", "app"}


def test_a_recompacted_log_from_windows_is_one_build():
    lines = [(9000, 9500, "kiln.exe"), (10, 9000, "fire.obj"), (15, 2000, "main.obj")]
    text = "".join(
        f"{start}\t{end}\t{7952434196776260 + end * 10**4}\t{output}\tabc{end}\r\n"
        for start, end, output in lines
    )
    profile = parse(Input.of(f"# ninja log v5\r\n{text}".encode()))
    assert (profile.elapsed, profile.warnings) == (9.5, [])
    assert profile.units[0].facts["started"].startswith("2026-03-15T")


def test_a_build_just_before_the_manifest_was_made_again_is_another():
    lines = (0, 50, 0, "a.o"), (0, 200, 260, "build.ninja"), (0, 1500, 1800, "table.h")
    assert latest(log(7, *lines)) == {"table.h"}
