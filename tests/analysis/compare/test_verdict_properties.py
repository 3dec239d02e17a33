"""What holds for the verdict on any two sets of recordings."""

from dataclasses import replace

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from ctview.analysis.compare.side_by_side import ComparedProfiles
from ctview.analysis.compare.verdict import judge
from tests.builds import fingerprinted


@st.composite
def sides(draw):
    """Draws old and new runs whose times, faults and fingerprints have nothing in common."""
    count = draw(st.integers(1, 6))
    seconds = draw(st.lists(st.floats(0.01, 10), min_size=count + 1, max_size=count + 1))
    found = []
    for _ in ("old", "new"):
        units = count + draw(st.integers(0, 1))
        edits = draw(st.dictionaries(st.integers(0, count - 1), st.floats(0.5, 2), max_size=count))
        costs = draw(st.lists(st.sampled_from([1, 1, 1.2, 1.6, 4]), min_size=units, max_size=units))
        is_older, runs = draw(st.integers(0, 9)) == 9, []
        for machine in draw(st.lists(st.floats(0.8, 1.3), min_size=1, max_size=3)):
            runs.append(profile := fingerprinted("/main", edits, count=units))
            profile.reference_times = {draw(st.sampled_from("aaab")): draw(st.floats(0.8, 1.3))}
            for unit, time, cost in zip(profile.units, seconds, costs, strict=False):
                unit.total["cpu"] = time * cost * machine
                if is_older:
                    unit.fingerprint = replace(unit.fingerprint, values="")
        found.append(runs)
    return found


def verdict(old, new, limit=None):
    runs = ComparedProfiles([f"run {n}" for n in range(len(old + new))], old + new)
    return judge(runs, len(old), ComparedProfiles(["old", "new"], [old[0], new[0]]), "cpu", limit)


def mean_time(runs):
    return sum(unit.total["cpu"] for run in runs for unit in run.units) / len(runs)


@given(sides())
def test_the_range_holds_the_estimate(runs):
    low, value, high = verdict(*runs).change
    assert -1 <= low <= value <= high


@given(sides())
def test_swapping_the_sides_inverts_the_range(runs):
    forth, back = verdict(*runs).change, verdict(*reversed(runs)).change
    assert [1 + share for share in forth] == pytest.approx([1 / (1 + s) for s in reversed(back)])


@settings(max_examples=150)
@given(sides(), st.floats(1.5, 5), st.floats(0, 0.45))
def test_a_much_slower_build_never_passes(runs, ratio, limit):
    old, new = runs
    scale = ratio * mean_time(old) / mean_time(new)
    for profile in new:
        for unit in profile.units:
            unit.total["cpu"] *= scale
    found = verdict(old, new, limit)
    assert found.doubts or found.change.low > limit


@given(sides(), st.floats(0, 1))
def test_without_a_doubt_the_whole_range_is_on_one_side_of_the_limit(runs, limit):
    found = verdict(*runs, limit)
    assume(not found.doubts)
    assert found.change.low > limit or found.change.high <= limit + 1e-9
