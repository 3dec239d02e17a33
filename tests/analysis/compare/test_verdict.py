"""Verdicts on recordings that are made by hand, so that the machine's part is known."""

import json
from dataclasses import replace

import pytest
from click.testing import CliRunner

from ctview.analysis.compare.changes import changes
from ctview.analysis.compare.match_files import earlier_lines
from ctview.analysis.compare.side_by_side import ComparedProfiles
from ctview.cli.main import cli
from ctview.model.builder import ProfileBuilder
from ctview.model.ctv_format import encode
from tests.builds import fingerprinted


@pytest.fixture
def gate(tmp_path):
    """Returns the exit status and the verdict. With `old`, so many are runs of the old side."""

    def run(*profiles, old=0, more=("--json",)):
        arguments = []
        for number, profile in enumerate(profiles):
            (path := tmp_path / f"run{number}.ctv").write_bytes(b"".join(encode(profile)))
            arguments += [f"--{'old' if number < old else 'new'}={path}" if old else str(path)]
        done = CliRunner().invoke(
            cli, ["diff", *arguments, "--fail-above", "5%", *more], catch_exceptions=False
        )
        shown = json.loads(done.stdout)["verdict"] if "--json" in more else done.stdout
        return done.exit_code, shown

    return run


def slowed(units, factor, *, is_seen=True, **settings):
    """Returns a build in which these units take more time, but no more memory."""
    profile = fingerprinted("/pr", dict.fromkeys(units if is_seen else (), 1), **settings)
    for number in units:
        profile.units[number].total["cpu"] *= factor
    return profile


@pytest.mark.parametrize("machine", [0.5, 0.75, 1, 1.35])
def test_an_unchanged_build_passes(gate, machine):
    status, verdict = gate(fingerprinted(), fingerprinted("/pr", machine=machine))
    assert (status, verdict["outcome"]) == (0, "same")
    assert (verdict["units"]["unchanged"], verdict["confident"]) == (10, True)


@pytest.mark.parametrize("machine", [0.75, 1, 1.15])
def test_unchanged_units_take_out_the_drift(gate, machine):
    status, verdict = gate(fingerprinted(), fingerprinted("/pr", {3: 3}, machine=machine))
    assert (status, verdict["drift"]) == (1, pytest.approx(machine - 1))
    assert verdict["change"] == pytest.approx(0.2, abs=0.001)
    assert 0.1 < verdict["low"] < 0.2 < verdict["high"] < 0.3
    assert [(cause["kind"], cause["name"]) for cause in verdict["causes"]] == [
        ("template", "T3"),
        ("file", "u3.cpp"),
    ]
    assert [cause["seconds"] for cause in verdict["causes"]] == [1, 2]


@pytest.mark.parametrize(("units", "factor"), [(range(10), 1.5), (range(10), 3.55), ([0], 4)])
def test_time_that_no_fingerprint_explains_is_not_put_down_to_the_machine(gate, units, factor):
    status, verdict = gate(fingerprinted(), slowed(units, factor, is_seen=False))
    assert (status, verdict["outcome"], verdict["confident"]) == (2, "unknown", False)
    assert verdict["text"].startswith("Cannot tell whether the build is slower (0% to +")
    assert "Record" in verdict["doubts"][-1]


@pytest.mark.parametrize(
    ("work", "machine", "status"),
    [(1, 1, 0), (1, 0.8, 0), (1.25, 1, 1), (1.25, 1.1, 1), (1.25, 0.8, 2), (1, 1.2, 2), (1, 4, 1)],
)
def test_where_all_changed_page_faults_only_confirm_the_time(gate, work, machine, status):
    new = fingerprinted("/pr", dict.fromkeys(range(10), work), machine=machine)
    found, verdict = gate(fingerprinted(), new)
    assert (found, verdict["drift"], verdict["confident"]) == (status, None, status != 2)
    assert verdict["change"] == pytest.approx(work * machine - 1, abs=0.001)


@pytest.mark.parametrize(
    ("work", "machine", "name", "status"),
    [(1, 1.3, "a", 0), (1.25, 0.8, "a", 1), (1, 1.3, "b", 2), (1.25, 0.6, "a", 2)],
)
def test_the_same_reference_work_takes_out_a_bounded_drift(gate, work, machine, name, status):
    old = fingerprinted()
    new = fingerprinted("/pr", dict.fromkeys(range(10), work), machine=machine)
    old.reference_times, new.reference_times = {"a": 1e-4}, {name: 1e-4 * machine}
    found, verdict = gate(old, new)
    assert found == status
    assert verdict["drift"] == (None if status == 2 else pytest.approx(machine - 1))


def test_less_memory_does_not_hide_more_time(gate):
    new = fingerprinted("/pr", dict.fromkeys(range(10), 0.8), machine=4.31 / 0.8)
    status, verdict = gate(fingerprinted(), new)
    assert (status, verdict["text"][:24]) == (1, "The build is 331% slower")


def test_more_runs_settle_what_one_pair_cannot(gate):
    assert gate(fingerprinted(), slowed([0], 3))[0] == 1
    status, verdict = gate(fingerprinted(), slowed(range(10), 1.2))
    assert status == 2 and "one more run of each version" in verdict["doubts"][-1]
    old = [fingerprinted(machine=machine) for machine in (1, 1.02)]
    new = [slowed(range(10), 1.2, machine=machine) for machine in (1.01, 0.99)]
    status, verdict = gate(*old, *new, old=2)
    assert (status, verdict["rests_on"]) == (1, "time")


def test_another_value_is_a_change_and_a_cause(gate):
    new = slowed([0], 3, is_seen=False)
    new.units[0].fingerprint = replace(new.units[0].fingerprint, values="other")
    status, verdict = gate(fingerprinted(), new)
    assert (status, verdict["units"]["changed"]) == (1, 1)
    assert verdict["causes"][0]["text"].endswith("has another value, in 1 translation unit.")


@pytest.mark.parametrize(("factor", "status"), [(1, 0), (1.2, 2), (3.55, 1)])
def test_a_recording_without_marks_of_values_has_no_unit_that_is_known(gate, factor, status):
    old = fingerprinted()
    for unit in old.units[:-1]:
        unit.fingerprint = replace(unit.fingerprint, values="")
    found, verdict = gate(old, slowed(range(10), factor, is_seen=False))
    assert (found, verdict["units"]["unknown"]) == (status, 10)


@pytest.mark.parametrize(("edits", "status"), [({}, 0), ({0: 1}, 1)])
def test_a_link_is_unchanged_only_if_all_compiles_are(gate, edits, status):
    old, new = fingerprinted(), fingerprinted("/pr", edits)
    for profile, seconds in ((old, 10), (new, 13)):
        profile.units[9].facts["kind"], profile.units[9].total["cpu"] = "link", seconds
        profile.units[9].total["minor_faults"] *= seconds
    assert gate(old, new)[0] == status


def test_new_and_gone_units(gate):
    status, verdict = gate(fingerprinted(count=3), fingerprinted("/pr", count=4))
    assert (status, verdict["causes"][-1]["text"]) == (
        1,
        "u3.cpp is new, and takes about 1.00 s more.",
    )
    status, verdict = gate(fingerprinted(count=4), fingerprinted("/pr", count=3))
    assert (status, verdict["text"][:23]) == (0, "The build is 25% faster")
    status, verdict = gate(fingerprinted(count=2), fingerprinted("/pr"))
    assert (status, verdict["confident"]) == (2, False)
    assert "incremental" in verdict["doubts"][0]


def test_flags_are_a_cause(gate):
    new = fingerprinted("/pr", dict.fromkeys(range(10), 1.5), flags="-O2 -g")
    status, verdict = gate(fingerprinted(), new)
    expected = "The command now has -O2 -g and no longer has -O0, in 10 translation units."
    assert (status, verdict["causes"][0]["text"]) == (1, expected)


def test_a_failed_build_has_no_verdict(gate):
    new = fingerprinted("/pr", count=6)
    new.exit_status = 2
    status, verdict = gate(fingerprinted(), new)
    assert (status, verdict["outcome"], verdict["change"]) == (2, "unknown", None)


def test_a_missed_job_is_not_taken_for_a_new_one(gate):
    old = fingerprinted(count=3)
    old.units[-1].facts["missed_jobs"] = "yes"
    old.units[-1].total = {"cpu": 1.01, "minor_faults": 10_100}
    status, verdict = gate(old, fingerprinted("/pr", count=4))
    assert (status, verdict["outcome"], verdict["confident"]) == (0, "same", True)


def test_a_partial_figure_is_compared_in_an_exact_sum_and_is_no_doubt(gate):
    old = fingerprinted()
    old.units[0].total = {"cpu": 0.1, "minor_faults": 1000}
    old.units[0].facts["partial"] = "cpu minor_faults"
    old.units[-1].total = {"cpu": 0.91, "minor_faults": 9100}
    status, verdict = gate(old, fingerprinted("/pr"))
    assert (status, verdict["change"], verdict["confident"]) == (0, 0, True)
    status, verdict = gate(old, fingerprinted("/pr", {5: 4}))
    assert (status, verdict["text"][:23]) == (1, "The build is 30% slower")


def test_an_incremental_build_does_not_pass(gate):
    assert gate(fingerprinted(), fingerprinted("/pr", count=2))[0] == 2


def test_a_failed_run_without_fingerprints_does_not_pass(gate):
    failed = program(0.1)
    failed.exit_status = 1
    assert gate(program(1), failed)[0] == 2


def test_older_recordings_are_gated_by_their_totals(gate):
    old = fingerprinted()
    for unit in old.units:
        unit.fingerprint = None
    assert gate(old, fingerprinted("/pr", machine=1.1)) == (1, None)


def test_each_of_three_paths_is_held_against_the_first(gate):
    status, verdict = gate(fingerprinted(), fingerprinted("/a", {0: 3}), fingerprinted("/b"))
    assert (status, verdict["outcome"]) == (1, "same")


def program(seconds, rows=(), period=0.003):
    builder = ProfileBuilder("record")
    unit = builder.add_unit(None, {"cpu": seconds})
    for number, samples in enumerate(rows):
        cost = {"cpu": samples * period}  # as in a real recording, there is no count of samples
        builder.add(builder.entry("functions", f"f{number}"), unit, own=cost)
    return builder.build()


@pytest.mark.parametrize(
    ("new", "status"), [((1.2, 1.21, 1.19), 1), ((0.9, 1.2, 1.5), 2), ((1, 1.01, 1), 0)]
)
def test_several_runs_of_a_program_are_judged_by_their_spread(gate, new, status):
    assert gate(*map(program, (1, 1.01, 0.99, *new)), old=3)[0] == status


def test_the_verdict_comes_first_and_markdown_has_no_tables(gate):
    sides = fingerprinted(), fingerprinted("/pr", {3: 3})
    text, markdown = (gate(*sides, more=more)[1] for more in ((), ["--markdown"]))
    assert text.startswith("The build is 2")
    assert text.splitlines()[1:3] == [
        "  Instantiating T3 (t.h:7) takes about 1.00 s more.",
        "  u3.cpp takes about 2.00 s more.",
    ]
    assert "\nFiles\n" in text
    assert markdown.startswith("**The build is 2")
    assert "|" not in markdown
    assert "|" in gate(*sides, more=["--markdown", "--view", "files"])[1]


@pytest.mark.parametrize("period", [0.003, 0.048])
def test_chance_among_many_sampled_rows_is_no_change(period):
    old, new = (program(9, [*rows, *[1] * 200], period) for rows in ([2, 20, 500], [10, 40, 800]))
    table = changes(ComparedProfiles(["a", "b"], [old, new]).table("functions"), "cpu")
    assert [table.names[n] for n in table.is_real.nonzero()[0]] == ["f2"]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (b"abc", b"xabc", {2: 1, 3: 2, 4: 3}),
        (b"abcd", b"ad", {1: 1, 2: 4}),
        (b"abc", b"axc", {1: 1, 2: 2, 3: 3}),
        (b"abcde", b"xabcyde", {2: 1, 3: 2, 4: 3, 6: 4, 7: 5}),
        (b"aa", b"aaa", {1: 1, 2: 2}),
    ],
)
def test_lines_follow_edits(old, new, expected):
    assert earlier_lines(old, new) == expected


@pytest.mark.parametrize("view", ["lines", "instantiations"])
def test_a_line_and_a_lambda_are_matched_across_an_edit_above(view):
    def side(root, marks, lines):
        builder, path = ProfileBuilder("record"), f"{root}/src/a.cpp"
        unit = builder.add_unit(None, {"cpu": 9})
        for line, cpu in lines.items():
            name = f"a.cpp:{line}" if view == "lines" else f"run<(lambda at {path}:{line}:7)>"
            entry = builder.entry(view, name, file=path, line=line)
            builder.add(entry, unit, own={"cpu": cpu}, total={"cpu": cpu})
        profile = builder.build()
        profile.line_marks = {path: marks}
        return profile

    sides = [side("/main", b"abc", {2: 5}), side("/pr", b"axbc", {2: 1, 3: 5})]
    table = changes(ComparedProfiles(["a", "b"], sides).table(view), "cpu")
    assert [table.status(place) for place in range(len(table.names))] == ["same", "new"]


def test_a_build_that_lost_its_parallelism_does_not_pass_on_wall_time(gate):
    builds = [fingerprinted(), fingerprinted("/pr")]
    for build, elapsed in zip(builds, (2.5, 10), strict=True):
        build.elapsed, build.metrics["wall"] = elapsed, "seconds"
        for unit in build.units:
            unit.total["wall"] = unit.total["cpu"]
    status, verdict = gate(*builds, more=("--json", "--metric", "wall"))
    assert status == 2
    assert "The elapsed time changed by +300%" in " ".join(verdict["basis"])
