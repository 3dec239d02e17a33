import pytest

from ctview.load.files import load
from ctview.model.builder import ProfileBuilder
from ctview.source.lookup.finder import SourceOptions
from tests.pilot import opened
from tests.support import gcc_report, rows, sample


@pytest.fixture
def log(tmp_path):
    reports = {"a.c": {"expand": 1, "tree PRE": 5}, "b.c": {"expand": 3, "final": 0.5}}
    text = "".join(f"gcc -ftime-report -c {name}\n{gcc_report(r)}" for name, r in reports.items())
    (tmp_path / "log").write_text(text)
    return tmp_path / "log"


def functions(costs, **place):
    builder = ProfileBuilder("test")
    unit = builder.add_unit(None, {"cpu": sum(costs.values())})
    for name, cost in costs.items():
        builder.add(builder.entry("functions", name, **place), unit, own={"cpu": cost})
    return builder.build()


async def test_sorting_by_key_and_by_click(log):
    async with opened(log, view="passes") as app:
        await app.press("/", *"e", "enter")
        assert app.names[:2] == ["tree PRE", "expand"]
        await app.press("escape", "s")
        assert app.names[0] == "expand"
        assert "memory ▼" in app.lines("main")[0]
        await app.press("S")
        assert app.names[-1] == "expand"
        await app.pilot.click("#main", offset=(app.lines("main")[0].index("pass"), 0))
        await app.settle()
        assert app.names == sorted(app.names, key=str.casefold)


async def test_the_filter_narrows_as_you_type_and_takes_command_keys_as_text():
    async with opened(functions({"qsort": 1, "sqrt": 2, "main": 3})) as app:
        await app.press("/", "q")
        assert app.names == ["sqrt", "qsort"]
        await app.press("s")
        assert app.names == ["qsort"]
        await app.press("[")
        assert "No row matches" in app.text("main")
        await app.press("escape")
        assert app.names == ["main", "sqrt", "qsort"]


async def test_pass_to_files_to_passes_and_back_to_the_same_spot(log):
    async with opened(log, view="passes") as app:
        await app.press("/", *"xp", "enter", "S")
        before = app.text()
        await app.press("enter")
        assert app.names == ["b.c", "a.c"]
        assert "3.00 s   75%" in app.lines("main")[1]
        await app.press("j", "enter")
        assert app.names[:2] == ["tree PRE", "expand"]
        assert "1.00 s   17%" in app.lines("main")[2]
        assert "Passes › expand › a.c" in app.text("header")
        await app.press("escape")
        assert app.current == "a.c"
        await app.press("backspace")
        assert app.text() == before


async def test_callers_and_callees():
    async with opened(sample("gprof"), view="functions") as app:
        await app.press("/", *"light_at", "enter", "enter")
        assert app.names == ["trace"]
        await app.choose("Callees")
        assert "nearest_hit" in app.names


async def test_the_metric_key_reranks():
    by_memory = max(rows(load([str(sample("gcc"))]), "passes"), key=lambda r: r["self"]["memory"])
    async with opened(sample("gcc"), view="passes") as app:
        await app.press(*"m" * app.app.browser.tab.metrics.index("memory"))
        assert app.lines("main")[0].split()[0] == "memory"
        assert app.current == by_memory["name"]


async def test_names_and_source_stay_text(tmp_path):
    (tmp_path / "x.c").write_text("int a[i]; /* [/x] \x1b[2J */\n")
    costs = {"a[i]": 4, "f[abi:cxx11]": 3, "[/x]": 2, "e\x1b[2J": 1}
    async with opened(functions(costs, file=str(tmp_path / "x.c"), line=1)) as app:
        await app.press("j", "j", "y")
        assert all(
            name in app.text("main") for name in ("a[i]", "[abi:cxx11]", "[/x]", "e\\x1b[2J")
        )
        assert "int a[i]; /* [/x] \\x1b[2J */" in app.text("pane")
        assert app.app.clipboard.startswith("[/x]  2.00 s")
        assert "\x1b" not in app.text()


async def test_hot_lines_search_and_go_to_line():
    lines = rows(load([str(sample("gprof"))]), "lines")
    hot = sorted(line["line"] for line in lines if line["self"].get("cpu"))
    source = (sample("gprof").parent / "rays.c").read_text().splitlines()
    async with opened(sample("gprof"), view="functions") as app:
        await app.press("v", "g")
        pane = app.app.browser.pane.source
        visited = []
        for _ in hot:
            await app.press("n")
            visited.append(pane.line)
        assert visited == hot
        await app.press("N")
        assert pane.line == hot[-2]
        await app.press("/", *"main(", "enter")
        assert "main(" in source[pane.line - 1]
        await app.press(":", "3", "enter")
        assert pane.line == 3


async def test_missing_source_says_what_would_bring_it_and_a_guess_says_so(tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    profile = functions({"nearest_hit": 1})
    async with opened(profile) as app:
        assert "--source" in app.text("pane")
    async with opened(profile, sources=SourceOptions((sample("gprof").parent,))) as app:
        assert "a guess" in app.text("pane")
        assert "nearest_hit(" in app.text("pane")


async def test_the_chart_reads_off_values():
    (timeline,) = load([str(sample("pidstat"))]).timelines
    async with opened(sample("pidstat")) as app:
        assert all(label in app.text() for label in ("Minor faults/s", "Major faults/s", "RSS"))
        await app.press("left", "left", "left")
        assert f"at {timeline.times[-3]:g} s" in app.text()


@pytest.mark.parametrize("size", [(40, 10), (10, 3), (160, 50)])
@pytest.mark.parametrize("name", ["gcc", "gprof", "pidstat"])
async def test_every_key_at_any_size(name, size):
    async with opened(sample(name), size) as app:
        keys = "G enter 2 s S m tab n N v pagedown escape escape escape ? j escape ] + left - g 1"
        await app.press(*keys.split())
        assert len(app.app.browser.pages) == 1
        assert app.lines("footer")[0].strip()


async def test_a_function_that_may_be_either_of_two_puts_no_heat_on_one(tmp_path):
    (tmp_path / "a.c").write_text("void lone(void) {}\nstatic void twin(void) {}\n")
    (tmp_path / "b.c").write_text("static void twin(void) {}\n")
    async with opened(functions({"lone": 2, "twin": 1}), sources=SourceOptions((tmp_path,))) as app:
        assert app.app.browser.pane.source.heat == {1: 2}


@pytest.mark.parametrize(("width", "least"), [(80, 47), (160, 90), (220, 80)])
async def test_long_names_get_the_room(width, least):
    builder = ProfileBuilder("test")
    unit = builder.add_unit(None, {"cpu": 2})
    builder.add(builder.entry("functions", "x" * 300), unit, own={"cpu": 1}, total={"cpu": 2})
    async with opened(builder.build(), size=(width, 30)) as app:
        heading, row = app.lines("main")[:2]
        assert len(row.split()[-1]) >= least
        assert "total" in heading


async def test_short_names_leave_the_pane_beside_the_table():
    async with opened(functions({"main": 1}), size=(160, 30)) as app:
        assert app.app.query_one("#pane").region.x == 80
