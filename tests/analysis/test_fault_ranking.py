import pytest

from ctview.analysis.tables.headline import headline
from ctview.analysis.tables.listing import whole_view
from ctview.analysis.tables.sheet import entry_sheet
from ctview.model.builder import ProfileBuilder
from ctview.output.report import Report, sheet_table
from ctview.output.text import as_text
from ctview.tui.widgets.table import Arrangement, Table, arrange

TIMES = {"cpu": 2.0, "waiting": 1.0, "blocked": 9.0, "runnable": 3.0}


def watched(minor, major, first_metric="minor_faults"):
    faults = {"minor_faults": minor, "major_faults": major}
    builder = ProfileBuilder("live")
    for metric in TIMES:
        builder.declare(metric, "seconds")
    unit = builder.add_unit("server", faults | TIMES)
    builder.add(builder.entry("mappings", "/data"), unit, own=faults)
    for view in ("functions", "threads"):
        builder.add(builder.entry(view, "a_long_name" * 4), unit, own=faults | TIMES)
    profile = builder.build()
    profile.first_metric = first_metric
    return profile


def sheet_of(profile, view, metric):
    return entry_sheet(profile, whole_view(profile, view), metric)


def labels_on_screen(sheet):
    table = Table()
    table.replace(arrange(sheet, Arrangement()), 0)
    return [sheet.columns[n].label.removeprefix("self ") for n in table.fit_columns(80)[0]]


@pytest.mark.parametrize(
    ("minor", "major", "expected"),
    [(4, 118_684, "major_faults"), (90_000, 100, "minor_faults"), (0, 0, "minor_faults")],
)
def test_the_costlier_kind_of_fault_ranks(minor, major, expected):
    assert watched(minor, major).metric == expected
    recording = watched(minor, major, "cpu")
    mappings = whole_view(recording, "mappings")
    assert (recording.metric, mappings.metric_for(recording, "cpu")) == ("cpu", expected)
    assert mappings.metric_for(recording, "minor_faults") == "minor_faults"


@pytest.mark.parametrize("metric", ["cpu", "minor_faults", "blocked"])
@pytest.mark.parametrize("view", ["functions", "threads"])
def test_major_faults_that_matter_keep_their_column(view, metric):
    assert "major faults" in labels_on_screen(sheet_of(watched(4, 118_684), view, metric))


def test_the_table_of_threads_shows_their_times():
    labels = labels_on_screen(sheet_of(watched(90_000, 0), "threads", "minor_faults"))
    assert labels == ["minor faults", "cpu", "blocked", "runnable"]


@pytest.mark.parametrize(("columns", "is_cut"), [("80", True), ("200", False)])
def test_text_leaves_out_spare_columns_and_says_so(monkeypatch, columns, is_cut):
    monkeypatch.setenv("COLUMNS", columns)
    table = sheet_table(sheet_of(watched(4, 118_684), "functions", "cpu"), [0])
    heading, *lines = as_text(Report([], [table]))
    assert "major faults" in heading and ("minor faults" not in heading) == is_cut
    assert ("no room for minor faults" in lines[-1]) == is_cut


def test_the_headline_leads_with_major_faults_and_omits_idle_time():
    profile = watched(4, 118_684)
    assert headline(profile, "cpu")[2:] == ["118,684 major faults", "2.00 s cpu", "4 minor faults"]
    assert "9.00 s blocked" in headline(profile, "blocked")
    profile.scope = "2 s to 5 s"
    assert headline(profile, "cpu")[:2] == ["server", "2 s to 5 s"]
