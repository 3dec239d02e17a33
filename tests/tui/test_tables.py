"""Scrolling, folding, searching and explaining of the table, and the room of the flame graph."""

import ast
import time
from pathlib import Path

import pytest

from ctview.analysis.glossary.table_columns import UNKNOWN_METRIC, explain_columns, meaning_of
from ctview.analysis.glossary.terms import explain_typed
from ctview.analysis.tables.listing import whole_view
from ctview.analysis.tables.sheet import Column, Sheet, entry_sheet
from ctview.load.files import load
from ctview.model import activity
from ctview.model.builder import ProfileBuilder
from ctview.tui.widgets.table import Arrangement, Table, arrange
from tests.pilot import opened

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT / "samples"


def passes(costs):
    builder = ProfileBuilder("test")
    unit = builder.add_unit(None, {"wall": sum(costs.values())})
    builder.add_leaves("passes", unit, list(costs), {"wall": list(costs.values())})
    return builder.build()


def renew(table, costs):
    """Gives the table new figures, as a live profile does."""
    sheet = Sheet(
        "name", [f"row{n}" for n in range(len(costs))], [Column("n", "count", costs)], folds=True
    )
    shown = arrange(sheet, Arrangement())
    table.replace(shown, shown.place_of(table.key))


def drawn(table, height=6):
    return ["".join(part.text for part in line).rstrip() for line in table.draw(80, height)]


def last_words(table, height=6):
    return [line.split()[-1] for line in drawn(table, height)[1:]]


def test_an_unmoved_cursor_does_not_sink_out_of_sight():
    table = Table()
    renew(table, [100, *range(50, 70)])
    drawn(table)
    renew(table, [10, *range(50, 70)])
    assert (table.key, last_words(table)[0]) == (20, "row20")


def test_a_chosen_row_that_sinks_does_not_scroll_the_hottest_away():
    table = Table()
    renew(table, [100, 99, *range(50, 70)])
    table.press("down")
    drawn(table)
    renew(table, [100, 10, *range(50, 70)])
    assert last_words(table) == ["row0", "row21", "row20", "row19", "row1"]
    assert drawn(table)[0].endswith("1-4, 22 of 22")
    assert table.key == 1
    table.click(0, 2)
    assert table.key == 21


def test_a_drawing_at_the_size_of_another_page_does_not_scroll():
    table = Table()
    renew(table, range(100, 50, -1))
    for _ in range(4):
        table.press("down")
    before = drawn(table)
    drawn(table, height=3)
    assert drawn(table) == before
    table.press("down")
    assert drawn(table)[0].endswith("2-6 of 50")


@pytest.mark.parametrize("small", [4, 50_000])
def test_small_rows_fold_with_their_sum(small):
    values = [1e9, 5e8, *[2.0] * small, float("nan")]
    column = Column("n", "count", values, 1.5e9, adds_up=True)
    sheet = Sheet("name", list(map(str, values)), [column], folds=True)
    assert arrange(sheet, Arrangement()).fold == (2, 2 * small, False)
    assert arrange(sheet, Arrangement(reverse=True)).fold is None


def test_the_cursor_stays_on_the_fold_until_a_jump():
    table = Table()
    renew(table, [9, 0, 0, 0, 0])
    table.press("G")
    renew(table, [9, 5, 0, 0, 0])
    assert table.is_on_fold
    table.replace(table.shown, table.shown.place_of(0))
    assert table.key == 0
    table.replace(table.shown, table.shown.place_of(2))
    assert (table.key, table.fold) == (2, None)


def test_rows_of_equal_size_do_not_fold_however_many():
    sheet = Sheet("name", ["a"] * 5000, [Column("n", "count", [1] * 5000, 5000)], folds=True)
    assert arrange(sheet, Arrangement()).fold is None


async def test_folded_rows_are_reached_by_key_and_by_filter():
    async with opened(passes({"big": 9, "half": 4, "nil1": 0, "nil2": 0, "nil3": 0})) as app:
        assert "(3 rows at zero; x unfolds)" in app.text("main")
        await app.press("x")
        assert "nil3" in app.text("main")
        await app.press("x", "G")
        assert "nil1" not in app.text("main")
        await app.press("enter")
        assert app.app.browser.tab.table.name_text() == "nil1"
        await app.press("x", "/", *"nil2", "enter")
        assert app.names == ["nil2"]
        await app.press("escape")
        assert app.app.browser.tab.table.name_text() == "nil2"
        assert "nil2" in app.text("main")


async def test_a_regular_expression_needs_its_prefix():
    names = ["Vec::operator[]", "parse_a", "lex_b", "re::parse", "a" * 60 + "!"]
    async with opened(passes(dict.fromkeys(names, 1))) as app:

        async def found(text):
            await app.press("/", "ctrl+u")
            app.app.browser.prompt.type(text)
            await app.press("enter")
            return app.names

        assert await found("operator[]") == names[:1]
        assert await found("re:^(parse|lex)_\\S") == names[1:3]
        assert await found("re:^Parse") == []
        assert await found("re::parse") == ["re::parse"]
        assert await found("re:(parse") == names
        assert "missing )" in app.text("header")
        start = time.monotonic()
        assert await found("re:(a+)+$b") == names
        assert "takes too long" in app.text("header")
        assert time.monotonic() - start < 20


async def test_a_file_compiled_twice_says_so_and_its_name_is_copied_bare(tmp_path):
    report = (SAMPLES / "gcc/report.txt").read_text()
    (tmp_path / "log").write_text(report * 2)
    async with opened(tmp_path / "log", view="files") as app:
        assert app.current == "parse.cpp [sum of 2 compiles]"
        await app.press("Y")
        assert app.app.clipboard == "parse.cpp"


def watched(minor_faults):
    total = {"cpu": 10.0, "minor_faults": minor_faults, "major_faults": 0.0}
    builder = ProfileBuilder("live")
    unit = builder.add_unit("app", total)
    columns = {"cpu": [1.0, 9.0], "minor_faults": [minor_faults, 0.0], "major_faults": [0.0, 0.0]}
    builder.add_leaves("threads", unit, ["faulting", "busy"], columns)
    profile = builder.build()
    profile.first_metric, profile.activity = "minor_faults", activity.Activity()
    return profile, whole_view(profile, "threads")


def test_threads_rank_by_cpu_time_unless_faults_matter_or_are_chosen():
    profile, threads = watched(minor_faults=100.0)
    assert threads.metric_for(profile, None) == "cpu"
    assert threads.metric_for(profile, "minor_faults") == "minor_faults"
    labels = [column.label for column in entry_sheet(profile, threads, "cpu").columns]
    assert labels == ["cpu", "minor faults"]  # no major faults, so no column of zeros
    profile, threads = watched(minor_faults=5e6)
    assert threads.metric_for(profile, None) == "minor_faults"


@pytest.mark.parametrize(
    "sample",
    ["gcc/logstat.ctv", "clang-build", "clang", "mono", "gprof-graph", "pidstat", "vectorize"],
)
def test_every_column_of_a_sample_is_explained(sample):
    profile = load([str(SAMPLES / sample)])
    assert profile.views or profile.timelines
    for view in profile.views:
        listing = whole_view(profile, view)
        for metric in listing.metrics(profile):
            words = dict(explain_columns(entry_sheet(profile, listing, metric)))
            assert UNKNOWN_METRIC not in words.values(), words


def test_every_column_in_the_source_is_explained():
    """Finds the literal label or `term` of each column, in tables that no sample shows too."""
    makers, terms = {"Column", "TextColumn", "Field", "column", "now", "peak"}, set()
    for folder in ("tui", "ctview/analysis", "ctview/record"):
        for path in (ROOT / folder).rglob("*.py"):
            for call in ast.walk(ast.parse(path.read_text())):
                if isinstance(call, ast.Call) and getattr(call.func, "id", "") in makers:
                    named = [word.value for word in call.keywords if word.arg == "term"]
                    term = next(iter(named + call.args), None)
                    if isinstance(term, ast.Constant):
                        terms.add(term.value)
    assert {"minor/s", "took", "forecast", "topic"} <= terms
    assert [term for term in terms if meaning_of(term) == UNKNOWN_METRIC] == []


@pytest.mark.parametrize(
    "label",
    [
        *activity.COUNTED,
        *(activity.STALLED, activity.RESIDENT, activity.RESIDENT_GROWTH, "waiting", "(est.)"),
        *("self resident growth (est.)", "read/fault", "peak CPU"),
    ],
)
def test_explain_knows_the_metrics(label):
    assert explain_typed(label).kind == "column"


async def test_the_help_starts_with_the_columns_in_sight():
    async with opened(SAMPLES / "gprof", view="functions") as app:
        await app.press("?")
        assert [line.split()[0] for line in app.lines("main")[:2]] == ["Columns", "self"]
        assert "How often the function was called" in app.text("main")


async def test_a_deep_flame_graph_takes_the_room_and_has_a_legend(tmp_path):
    stack = ";".join(f"f{depth}" for depth in range(40))
    (tmp_path / "a.folded").write_text(f"{stack} 5\nf0;std::sort 5\n")
    async with opened(tmp_path / "a.folded", view="flame") as app:
        assert len(app.lines("pane")) == 3
        assert "▏+ std::sort" in app.text("main")
        legend = app.lines("main")[-1]
        assert legend.split()[:4] == ["code", "+", "library", "levels"]
        assert legend.endswith("of 41")
        await app.press("/", *"re:sort$", "enter")
        assert "*+ std::sort" in app.text("main")
