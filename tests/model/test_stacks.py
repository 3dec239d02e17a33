from collections import Counter
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from ctview.analysis.tables.drill_down import drill
from ctview.model.builder import ProfileBuilder
from ctview.model.merge import merge
from tests.support import rows

FRAMES = st.tuples(st.sampled_from(["functions", "lines"]), st.sampled_from("abcd"))
SAMPLES = st.lists(
    st.tuples(st.lists(FRAMES, min_size=1, max_size=7), st.integers(1, 9)), min_size=1
)


def profile_of(samples):
    builder = ProfileBuilder("test")
    unit = builder.add_unit(None, {"samples": sum(weight for _, weight in samples)})
    for stack, weight in samples:
        builder.add_stack([builder.entry(*frame) for frame in stack], unit, {"samples": weight})
    return builder.build()


@given(SAMPLES, SAMPLES)
def test_self_goes_to_the_innermost_frame_of_each_view_and_total_to_each_frame_once(first, second):
    profile = merge([profile_of(first), profile_of(second)])
    for view in profile.views:
        own, total = Counter(), Counter()
        for stack, weight in first + second:
            names = [name for kind, name in stack if kind == view]
            own.update(dict.fromkeys(names[-1:], weight))
            total.update(dict.fromkeys(names, weight))
        found = {
            r["name"]: (r["self"]["samples"], r["total"]["samples"]) for r in rows(profile, view)
        }
        assert found == {name: (own[name], total[name]) for name in total}


def test_a_snapshot_does_not_change_when_building_goes_on():
    builder = ProfileBuilder("test")
    unit = builder.add_unit("a", {"cpu": 1}, row=builder.entry("files", "a"))
    builder.add_stack([builder.entry("functions", "f")], unit, {"cpu": 1})
    early = builder.snapshot()
    builder.add_stack([builder.entry("functions", name) for name in "fg"], unit, {"cpu": 2})
    builder.unit(unit).total["cpu"] = 3
    late = builder.snapshot()
    assert [(r["id"], r["total"]) for r in rows(early, "functions")] == [(1, {"cpu": 1})]
    assert [(r["id"], r["total"]["cpu"]) for r in rows(late, "functions")] == [(1, 3), (2, 2)]
    assert [rows(snapshot, "files")[0]["total"] for snapshot in (early, late)] == [
        {"cpu": 1},
        {"cpu": 3},
    ]


@given(SAMPLES)
def test_callers_and_callees_count_each_sample_once(samples):
    profile = profile_of(samples)
    calls = Counter()
    for stack, weight in samples:
        names = [name for view, name in stack if view == "functions"]
        calls.update(dict.fromkeys(pairwise(names), weight))
    found = {"Callers": {}, "Callees": {}, "Lines": {}, "Called at": {}}
    for function in rows(profile, "functions"):
        for listing in drill(profile, function["id"]):
            for entry, cost in zip(listing.entries, listing.costs.total["samples"], strict=True):
                found[listing.title][function["name"], profile.entries.name[entry]] = cost
    assert found["Callees"] == calls
    assert found["Callers"] == {(callee, caller): cost for (caller, callee), cost in calls.items()}
