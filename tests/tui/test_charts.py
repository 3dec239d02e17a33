"""The charts' axes, the search for bursts, and the tree of processes."""

import re

import pytest

from ctview.analysis.bursts import bursts
from ctview.analysis.tables.processes import process_rows, process_sheet, tree_order
from ctview.model import timeline as series
from ctview.model.activity import Focus
from ctview.model.profile import Profile
from ctview.model.timeline import Timeline
from ctview.tui.selection import FocusSelection
from ctview.tui.widgets.axes import round_top
from ctview.tui.widgets.chart import Chart
from tests.pilot import opened
from tests.support import sample


def timeline_of(rates, pid=1, parent=None, **others):
    timeline = Timeline(pid, f"p{pid}", sum(rates), 0, parent=parent)
    for second, rate in enumerate(rates, 1):
        timeline.append(second, {series.MINOR_RATE: rate, series.INTERVAL: 1, **others})
    return timeline


def drawn(timeline, focus=None, size=(80, 8)):
    chart = Chart(timeline, FocusSelection(focus or Focus()), timeline.times[-1], live=True)
    return ["".join(segment.text for segment in line) for line in chart.draw(*size)]


def test_a_live_chart_fills_the_width_from_its_first_sample():
    _, top, *_, bottom, axis = drawn(timeline_of([1000]))
    assert top == "1,000┤".rjust(10) + "█" * 69 and bottom.startswith("0┤".rjust(10))
    assert axis.lstrip().startswith("└┬0 s") and axis.endswith("1 s┬")


def test_a_long_watch_scrolls_and_the_last_seconds_move_along():
    axis = drawn(timeline_of([5] * 200), Focus(start=-10))[-1]
    assert "┬2:30" in axis and "0 s" not in axis
    assert re.search("─═{5}┬3:15$", axis)


@pytest.mark.parametrize("width", range(1, 40, 3))
def test_any_size_can_be_drawn(width):
    for height in range(1, 6):
        assert drawn(timeline_of([0, 3e9, 0.2]), Focus(0.5, 99), (width, height))


@pytest.mark.parametrize(
    ("peak", "unit", "top"),
    [
        (19_900, "count", 20_000),
        (1.2, "count", 2),
        (102, "percent", 100),
        (21 << 20, "bytes", 30 << 20),
    ],
)
def test_the_top_of_an_axis_is_round(peak, unit, top):
    assert round_top(peak, unit) == top


async def test_pidstat_has_the_clock_times_of_its_report(tmp_path):
    rows = [
        f"{time} 0 7 {rate}.00 0.00 900 800 0.01 x"
        for time, rate in zip(("23:59:59", "00:00:00", "00:00:01"), (5, 90, 5), strict=True)
    ]
    heading = "23:59:58 UID PID minflt/s majflt/s VSZ RSS %MEM Command"
    (tmp_path / "p.txt").write_text("\n".join([heading, *rows, ""]))
    async with opened(tmp_path / "p.txt") as app:
        assert re.search("└┬23:59:58─+┬23:59:59─+┬00:00:00─+00:00:01┬", app.text())
        await app.press("n")
        assert re.search(r"at 2 s +90", app.text())


async def test_the_stacked_charts_share_one_axis():
    async with opened(sample("pidstat"), (160, 45)) as app:
        assert app.text("pane").count("└") == 1 and app.text("pane").count("┤") >= 4


def test_bursts_are_kept_apart_and_ranked():
    timeline = timeline_of([10, 12, 500, 9, 11, 40, 900, 800, 10, 10, 14, 9])
    found = bursts(timeline, series.MINOR_RATE, 0, 12)
    assert [(burst.start, burst.end) for burst in found] == [(6, 8), (2, 3)]
    assert [burst.end for burst in bursts(timeline, series.MINOR_RATE, 0, 5)] == [3]
    assert not bursts(timeline_of([100, 130, 90, 110]), series.MINOR_RATE, 0, 4)
    assert not bursts(timeline_of([0, 0]), series.MINOR_RATE, 0, 2)


async def test_children_stand_under_their_parent_with_the_busiest_branch_first():
    family = [(1, None, 1), (2, 1, 50), (3, 1, 2), (4, 3, 90)]
    timelines = [timeline_of([rate], pid, parent) for pid, parent, rate in family]
    async with opened(Profile(timelines=timelines), (100, 40)) as app:
        names = [re.search(r"[├└│ ]*\d p\d", line)[0][2:] for line in app.lines("main")[1:]]
    assert names == ["1 p1", "├ 3 p3", "│ └ 4 p4", "└ 2 p2"]


def test_a_loop_of_parents_loses_no_row():
    assert sorted(tree_order([1, 0, 2], [0, 1, 2])) == [0, 1, 2]


def test_bytes_read_for_each_major_fault_but_not_for_a_parent():
    sums = {series.READ_SUM: 1 << 20, series.MAJOR_SUM: 8}
    sums |= {series.CALL_BYTES_SUM: 0, series.CALLS_SUM: 0}
    parent, child = timeline_of([1], **sums), timeline_of([1], 2, 1, **sums)
    quiet = process_sheet(process_rows(Profile(timelines=[parent, child])))
    assert "read" not in [column.label for column in quiet.columns]
    parent.major_faults, child.major_faults, child.ended = 8, 8, True
    sheet = process_sheet(process_rows(Profile(timelines=[parent, child])))
    cells = {column.label: [column.text(0), column.text(1)] for column in sheet.columns}
    assert sheet.columns[0].label == "major faults"
    assert cells["read"] == ["1.0 MiB"] * 2 and cells["read/fault"] == ["", "128 KiB"]
    child.series[series.CALL_BYTES_SUM][0] = 1 << 19
    sheet = process_sheet(process_rows(Profile(timelines=[parent, child])))
    assert "read/fault" not in [column.label for column in sheet.columns]
