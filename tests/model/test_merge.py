import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctview.model.builder import ProfileBuilder
from ctview.model.filter import filtered
from ctview.model.merge import Merger, merge
from tests.support import edges, row, rows


def compile_of(name, passes, metric="wall"):
    builder = ProfileBuilder("test")
    total = {metric: sum(passes.values())}
    unit = builder.add_unit(name, total, row=builder.entry("files", name))
    builder.add_leaves("passes", unit, list(passes), {metric: passes.values()})
    return builder.build()


@given(
    st.lists(st.dictionaries(st.sampled_from("abcde"), st.integers(0, 99), min_size=1), min_size=1)
)
def test_merged_rows_are_the_sums_of_the_parts(parts):
    merged = merge(compile_of(f"{n}.c", passes) for n, passes in enumerate(parts))
    sums = {name: sum(part.get(name, 0) for part in parts) for part in parts for name in part}
    assert {cells["name"]: cells["self"]["wall"] for cells in rows(merged, "passes")} == sums
    assert merged.total == {"wall": sum(sums.values())}
    assert [merged.entries.name[unit.row] for unit in merged.units] == [
        u.name for u in merged.units
    ]


def test_a_metric_that_a_row_lacks_stays_absent():
    merged = merge([compile_of("a.c", {"x": 1}), compile_of("b.c", {"y": 2}, "user")])
    assert row(merged, "passes", "x")["self"] == {"wall": 1}
    assert row(merged, "passes", "y")["self"] == {"user": 2}
    assert row(merged, "passes", "y")["count"] is None


def test_metrics_of_one_name_and_two_units_are_not_added():
    odd = compile_of("b.c", {"x": 500})
    odd.metrics["wall"] = "count"
    assert merge([compile_of("a.c", {"x": 1}), odd]).total == {"wall": 1, "wall (count)": 500}


def test_edges_and_notes_follow_their_entries():
    builder = ProfileBuilder("test")
    unit = builder.add_unit(None, {"cpu": 3})
    caller, callee = builder.entry("functions", "main"), builder.entry("functions", "work")
    builder.add(callee, unit, own={"cpu": 3})
    builder.link(caller, callee, count=7)
    builder.note(callee, "hot")
    merged = merge([compile_of("a.c", {"x": 1, "y": 1}), builder.build()])
    assert edges(merged)["main", "work"]["count"] == 7
    assert merged.entries.notes == {row(merged, "functions", "work")["id"]: "hot"}


def test_filter_and_merge_leave_their_inputs_alone():
    whole = compile_of("a.c", {"tree PRE": 1, "expand": 2})
    narrow = filtered(whole, re.compile("^tree"))
    assert narrow.total == {"wall": 3}
    twice = merge([narrow, narrow])
    assert [(r["name"], r["self"]) for r in rows(twice, "passes")] == [("tree PRE", {"wall": 2})]
    assert [r["self"]["wall"] for r in rows(whole, "passes")] == pytest.approx([1, 2])


def test_peaks_combine_by_the_largest():
    builder = ProfileBuilder("test")
    for peak in (5, 9):
        builder.add_unit("a.c", {"peak_memory": peak}, row=builder.entry("files", "a.c"))
    merged = merge([builder.build(), compile_of("a.c", {"x": 7}, "peak_memory")])
    assert merged.total == row(merged, "files", "a.c")["total"] == {"peak_memory": 9}


def test_a_merger_can_go_on_after_a_result():
    merger = Merger()
    for seconds in (1, 2, 3):
        builder = ProfileBuilder("test")
        builder.add_unit("a.c", {"cpu": seconds}, row=builder.entry("files", "a.c"))
        merger.add(builder.build())
        shares = merger.result().shares
        assert [*shares.costs.own["cpu"]] == [*shares.costs.total["cpu"]] == [1, 2, 3][:seconds]
