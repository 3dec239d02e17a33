"""The web page works in a browser, by mouse and by keyboard, whatever its names are."""

import re
import socket
from dataclasses import replace

import pytest

from benchmarks.browser import chromium
from ctview.analysis.findings.finding import Finding
from ctview.model.activity import Activity, Thread
from ctview.model.builder import ProfileBuilder
from ctview.model.display import at_least, quantity
from ctview.model.remark import Remark
from ctview.model.saving import save
from ctview.model.timeline import INTERVAL, MINOR_RATE, Timeline
from ctview.output.html.page import as_html
from ctview.output.report import Bullets, Code, Heading, Report, Table
from tests.forked import ctview
from tests.support import ROOT, need_tool

pytestmark = pytest.mark.real_tools

HOSTILE = {  # a name, and how it must read
    "</script><script>window.ran=1</script>": None,
    "<img src=x onerror=window.ran=1>": None,
    "\"'><svg onload=window.ran=1> &amp; &#60;": None,
    "<!--<script></title></style>]]>": None,
    "a\u202eb\u2066c\u200fd": r"a\u202eb\u2066c\u200fd",
    "e\x00\x1b[2J\r\x9b\u2028f": r"e\x00\x1b[2J\r\x9b\u2028f",
    "größe 名前 🙂": None,
    "__proto__": None,
}
AS_READ = [shown or name for name, shown in HOSTILE.items()]
NAMES, BOXES = ".rows tbody .words", "#flame button"


@pytest.fixture(scope="module")
def running():
    with chromium(need_tool("chromium")) as browser:
        yield browser


@pytest.fixture
def browser(running):
    running.resize(1280, 800)
    running.call("Page.navigate", url="about:blank")
    yield running
    assert running.seen("Runtime.exceptionThrown") == []


def page_of(profile, folder):
    save(profile, folder / "saved.ctv")
    done = ctview("export", "saved.ctv", "--to", "html", "-o", "page.html", cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder / "page.html"


def page_with(report, folder):
    (folder / "page.html").write_text("\n".join(as_html(report)))
    return folder / "page.html"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    builder = ProfileBuilder("test")
    stacks = {"main solve dot": 6, "main solve": 1.985, "main solve tiny": 0.015, "main read": 2}
    unit = builder.add_unit("a.out", {"cpu": 10})
    for stack, cost in stacks.items():
        builder.add_stack(
            [builder.entry("functions", n) for n in stack.split()], unit, {"cpu": cost}
        )
    return page_of(builder.build(), tmp_path_factory.mktemp("program"))


def exported(path, folder):
    done = ctview("export", path, "--to", "html", "-o", folder / "page.html", cwd=ROOT)
    assert done.returncode == 0, done.stderr
    return folder / "page.html"


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    return exported("samples/gcc/logstat.ctv", tmp_path_factory.mktemp("build"))


@pytest.fixture(scope="module")
def processes(tmp_path_factory):
    """Twelve processes across midnight. Only the last and quietest has major faults."""
    lines = ["23:59:50  UID  PID  minflt/s  majflt/s  VSZ  RSS  %MEM  Command"]
    for second in range(1, 21):
        clock = f"23:59:{50 + second}" if second < 10 else f"00:00:{second - 10:02}"
        for pid in range(100, 111):
            lines.append(f"{clock}  0  {pid}  {pid * 50}.00  0.00  90000  8192  0.50  web")
        lines.append(f"{clock}  0  111  1.00  {second * 10}.00  90000  1024  0.10  db")
    folder = tmp_path_factory.mktemp("processes")
    (folder / "pidstat.txt").write_text("\n".join(lines) + "\n")
    return exported(folder / "pidstat.txt", folder)


@pytest.fixture(scope="module")
def many_columns(tmp_path_factory):
    labels = [f"self resident growth {number}" for number in range(10)]
    table = Table([*labels, "function"], [[*["≥ 1,234 MiB"] * 10, "std::vector" * 40]])
    return page_with(Report(["t"], [table]), tmp_path_factory.mktemp("columns"))


def hostile_profile(folder):
    source = folder / "<img src=x onerror=window.ran=1>\u202e.c"
    source.write_text(
        "".join(f"/* {name.replace(chr(0), '')} */\n" for name in HOSTILE), newline=""
    )
    builder = ProfileBuilder(next(iter(HOSTILE)))
    for number, name in enumerate(HOSTILE, 1):
        unit = builder.add_unit(name, {"wall": 3}, row=builder.entry("files", name))
        builder.unit(unit).start, builder.unit(unit).end = number, number + 3
        line = builder.entry("lines", name, file=str(source), line=number)
        stack = [builder.entry(view, name) for view in ("headers", "functions", name)]
        builder.add_stack([*stack, line], unit, {"wall": 3})
        builder.add_remarks([Remark("missed", name, name, str(source), number, function=name)])
        builder.warn(name)
    return builder.build()


def assert_nothing_ran_or_loaded(browser):
    assert browser.value("[window.ran, document.images.length]") == [None, 0]
    assert browser.value("document.querySelectorAll('[onload], [onerror]').length") == 0
    assert len(browser.seen("Network.requestWillBeSent")) == 1  # the page itself
    assert browser.seen("Log.entryAdded") == []  # so the policy had nothing to refuse
    assert not re.search("[\x00\x1b\r\x9b\u2028\u202e\u2066\u200f]", browser.texts("html")[0])


def test_hostile_names_stay_text_on_every_tab(browser, tmp_path):
    browser.open(page_of(hostile_profile(tmp_path), tmp_path))
    browser.click("summary", "3 more warnings")
    assert browser.texts("header p.warning") == AS_READ
    shown = {}
    for tab in browser.texts("nav a"):
        browser.click("nav a", tab)
        shown[tab] = browser.texts(f"{NAMES}, {BOXES}, code")
    for tab in ("Flame graph", "Jobs", "Headers", "Functions", "Files", "Include chains"):
        assert set(shown[tab]) >= set(AS_READ), tab
    assert {f"/* {name} */" for name in AS_READ[:5]} <= set(shown["Source"])
    assert all(name in " ".join(shown["Remarks"]) for name in AS_READ)
    assert_nothing_ran_or_loaded(browser)


def test_every_kind_of_section_stays_text(browser, tmp_path):
    names = list(HOSTILE)
    table = Table(names, [names], left_out=names[0], footnotes=names)
    sections = [Bullets(names), Code(names), Heading(names[1]), table]
    browser.open(page_with(Report(names[3:], sections, conclusion=names[0]), tmp_path))
    assert browser.value("document.title") == f"{names[3]} · ctview"
    assert browser.texts("li") == browser.texts("pre")[0].split("\n") == AS_READ
    browser.click("nav a", names[1])
    assert browser.texts("th") == browser.texts("td") == AS_READ
    assert_nothing_ran_or_loaded(browser)


def test_the_policy_stops_loads_and_foreign_scripts(browser, program):
    browser.open(program)
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/"
        refused = browser.value(f"""new Promise(done => {{
            const seen = new Set(), add = (tag, fields) =>
                document.body.append(Object.assign(document.createElement(tag), fields));
            addEventListener("securitypolicyviolation", event => {{
                if (seen.add(event.effectiveDirective).size === 4) done([...seen].sort());
            }});
            add("img", {{src: "{address}"}});
            add("link", {{rel: "stylesheet", href: "{address}"}});
            add("script", {{textContent: "window.ran = 1"}});
            fetch("{address}").catch(() => {{}});
        }})""")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert refused == ["connect-src", "img-src", "script-src-elem", "style-src-elem"]
    assert browser.value("window.ran") is None


def test_figures_sort_by_value_across_units(browser, tmp_path):
    rising = {
        unit: [quantity(value, unit) for value in values]
        for unit, values in {
            "seconds": [-2, -0.005, 0, 9e-9, 8e-6, 0.007, 6, 5000],
            "bytes": [0, 900, 8 << 10, 70 << 10, 6 << 20, 5 << 30, 4 << 40, 30 << 40],
            "count": [2e-5, 0.5, 9, 1000, 9e6, 8e7, 7e9, 6e12],
        }.items()
    }
    rising["seconds"][6] = at_least(rising["seconds"][6])
    rising["by"] = ["-90%", "-5.0%", "+2.5%", "+30%", "+800%", "12x", "1,200x", "new"]
    rows = [[*(cells[n] for cells in rising.values()), f"f{n}"] for n in (3, 7, 0, 5, 1, 6, 2, 4)]
    browser.open(page_with(Report(["t"], [Table([*rising, "name"], rows)]), tmp_path))
    names = [f"f{n}" for n in range(8)]
    for label in rising:
        browser.click("th button", label)
        falling = [*names[6::-1], "f7"] if label == "by" else names[::-1]  # `new` stays last
        assert browser.texts(NAMES) == falling
        browser.click("th button", label)
        assert browser.texts(NAMES) == names
        assert browser.texts("th[aria-sort=ascending]") == [label]


def focused(browser):
    return browser.value("document.activeElement.textContent")


def test_a_table_is_reached_sorted_and_filtered_by_keyboard(browser, program):
    browser.open(program)
    assert browser.texts(".rows") == []
    browser.press("Tab", "Tab", "Tab")
    assert focused(browser) == "Functions"
    browser.press("Enter")
    assert browser.texts(NAMES) == ["dot", "read", "solve", "tiny", "main"]
    browser.press("Tab", "Tab", "Enter")
    assert browser.texts(NAMES) == ["main", "tiny", "solve", "read", "dot"]
    browser.press("/")
    browser.type("I n")
    assert browser.texts(NAMES) == ["main", "tiny"]
    assert browser.texts("output") == ["2 of the 5 rows on this page"]
    browser.press("Escape")
    assert len(browser.texts(NAMES)) == 5


def width(browser, name):
    return pytest.approx(
        browser.box(BOXES, name)["width"] / browser.box(BOXES, "all")["width"], 0.01
    )


def test_the_flame_graph_zooms_by_mouse(browser, program):
    browser.open(program)
    browser.click("nav a", "Flame graph")
    assert browser.texts(BOXES) == ["all", "main", "solve", "read", "dot"]
    assert [width(browser, name) for name in ("solve", "read", "dot")] == [0.8, 0.2, 0.6]
    assert browser.box(BOXES, "read")["left"] == pytest.approx(
        browser.box(BOXES, "solve")["right"], abs=0.1
    )
    browser.click(BOXES, "solve")
    assert browser.texts(BOXES) == ["all", "main", "solve", "dot", "tiny"]
    assert [width(browser, name) for name in ("solve", "dot")] == [1, 0.75]
    browser.click(BOXES, "all")
    assert width(browser, "read") == 0.2


def test_the_flame_graph_zooms_and_is_searched_by_keyboard(browser, program):
    browser.open(program)
    browser.press("Tab", "Tab", "Enter", "Tab", "Tab", "ArrowDown", "ArrowDown", "ArrowRight")
    assert (focused(browser), browser.texts(".caption")) == ("read", ["2.00 s, 20%, code: read"])
    browser.press("Enter")
    assert (browser.texts(BOXES), width(browser, "read")) == (["all", "main", "read"], 1)
    browser.press("Escape")
    assert (focused(browser), width(browser, "read")) == ("main", 0.2)
    browser.press("/")
    browser.type("o")
    assert browser.texts("#flame .match") == ["solve", "dot"]


def luminance(colour):
    channels = [int(digits) / 255 for digits in re.findall(r"\d+", colour)[:3]]
    red, green, blue = (((channel + 0.055) / 1.055) ** 2.4 for channel in channels)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_has_contrast_in_both_schemes(browser, build, scheme):
    browser.open(build, scheme)
    browser.click("nav a", "Flame graph")
    assert len(browser.texts(".legend span")) == 5  # so every colour is there
    pairs = browser.value("""[...document.querySelectorAll("body *:not(svg *)")].map(e => {
        let back = e;
        while (getComputedStyle(back).backgroundColor === "rgba(0, 0, 0, 0)")
            back = back.parentNode;
        return [getComputedStyle(e).color, getComputedStyle(back).backgroundColor];
    })""")
    for pair in pairs:
        text, back = (luminance(colour) + 0.05 for colour in pair)
        assert (back / text if scheme == "light" else text / back) >= 4.5


def test_the_tables_can_be_read_without_a_script(browser, program):
    browser.call("Emulation.setScriptExecutionDisabled", value=True)
    try:
        browser.open(program)
        assert browser.texts(NAMES) == ["dot", "read", "solve", "tiny", "main"]
    finally:
        browser.call("Emulation.setScriptExecutionDisabled", value=False)


@pytest.mark.parametrize("pixels", [390, 800, 1280])
@pytest.mark.parametrize("page", ["build", "processes", "many_columns"])
def test_nothing_is_off_the_screen(browser, request, page, pixels):
    browser.resize(pixels, 800)
    browser.open(request.getfixturevalue(page))
    for tab in browser.texts("nav a"):
        browser.click("nav a", tab)
        assert browser.value("document.documentElement.scrollWidth") <= pixels, tab
        narrowest = browser.value("""Math.min(999, ...[...document.querySelectorAll(
            ".current :is(.rows .name, .source .words)")].map(e => e.offsetWidth || 999))""")
        assert narrowest >= 280, tab


def test_the_sorted_column_is_shown_from_the_start(browser, build):
    browser.open(build)
    for tab, column, order in [("Headers", "total cpu", "desc"), ("Jobs", "start", "asc")]:
        browser.click("nav a", tab)
        assert browser.texts(f"th[aria-sort={order}ending]") == [column]
    browser.click("th button", "took")
    assert browser.texts("th[aria-sort]") == ["took"]
    assert browser.texts("td.sorted") == browser.texts(".rows tbody td:first-child")


def test_changes_in_the_order_of_their_size_are_not_called_descending(browser, tmp_path):
    table = Table(["change", "name"], [["-3.00 s", "a"], ["+2.00 s", "b"], ["-1.00 s", "c"]])
    browser.open(page_with(Report(["t"], [table]), tmp_path))
    assert browser.texts("th[aria-sort=other]") == ["change"]


def test_the_process_with_major_faults_gets_charts_with_axes(browser, processes):
    browser.open(processes)
    browser.click("nav a", "Processes")
    assert browser.texts(".stack h3")[:2] == ["111 db", "110 web"]
    assert "No charts for 4 quieter processes." in browser.texts(".note")
    assert browser.texts("#charts-111-1 .scale span")[3:6] == ["200", "100", "0"]
    times = ["23:59:50", "23:59:55", "00:00:00", "00:00:05", "00:00:10"]
    assert browser.texts(".axis text") == times * 8  # one axis under each stack


def test_charts_are_read_by_pointer_touch_and_keyboard(browser, processes):
    def reading():
        return [*browser.texts("#charts-111-1 time"), browser.texts("#charts-111-1 b")[1]]

    browser.open(processes)
    browser.click("nav a", "Processes")
    area = browser.value("document.querySelector('figure svg').getBoundingClientRect().toJSON()")
    browser.point_at(area["x"] + area["width"] * 4.5 / 20, area["y"] + 9)
    assert reading() == ["23:59:54 to 23:59:55", "50"]
    assert browser.texts("#charts-110-1 b") == ["5,500", "8.0 MiB"]
    browser.touch(area["x"] + area["width"] * 14.5 / 20, area["y"] + 9)
    assert reading() == ["00:00:04 to 00:00:05", "150"]
    browser.value("document.querySelector('.stack').focus()")
    browser.press("End", "ArrowLeft")
    assert reading() == ["00:00:08 to 00:00:09", "190"]


def test_each_sample_is_read_once_at_its_own_time_and_a_gap_stays_empty(browser, tmp_path):
    timeline = Timeline(7, "app", minor_faults=10)
    for time, rate in [(1.01, 1), (2.02, 2), (2.99, 3), (8, 4)]:
        timeline.append(time, {MINOR_RATE: rate, INTERVAL: 1})
    builder = ProfileBuilder("test")
    builder.add_timeline(timeline)
    browser.open(page_of(builder.build(), tmp_path))
    browser.click("nav a", "Processes")
    browser.value("document.querySelector('.stack').focus()")
    readings = []
    for _ in range(5):
        browser.press("ArrowRight")
        readings += browser.texts("figure b")
    assert readings == ["1", "2", "3", "no sample", "4"]
    assert browser.texts("time") == ["7 s to 8 s"]


def test_a_search_accounts_for_every_match(browser, program):
    browser.open(program)
    browser.click("nav a", "Flame graph")
    browser.press("/")
    browser.type("t")
    assert (browser.texts(".match"), browser.texts(".holds")) == (["dot"], ["solve"])
    assert browser.texts("output") == [
        "2 matches, 60% of cpu: 1 marked, 1 too small to draw (zoom into an underlined box)."
    ]
    browser.click(BOXES, "solve")
    assert (browser.texts(".match"), browser.texts(".holds")) == (["dot", "tiny"], [])
    browser.click(BOXES, "dot")
    assert browser.texts("output") == ["2 matches, 60% of cpu: 1 marked, 1 outside the zoomed box."]


def flame_of(stacks, folder):
    builder = ProfileBuilder("test")
    unit = builder.add_unit("a.out", {"cpu": len(stacks)})
    for stack in stacks:
        builder.add_stack([builder.entry("functions", name) for name in stack], unit, {"cpu": 1})
    return page_of(builder.build(), folder)


@pytest.mark.parametrize("focus", ["#flame button", "input", "nav a", None])
def test_escape_zooms_out_visibly_wherever_the_focus_is(browser, tmp_path, focus):
    browser.open(flame_of([["main", "a", "b", "c"], ["main", "other"]], tmp_path))
    browser.click("nav a", "Flame graph")
    browser.click(BOXES, "c")
    browser.value("document.activeElement.blur()")
    if focus:
        browser.value(f"document.querySelector('{focus}').focus()")
    browser.press("Escape")
    assert width(browser, "other") == 0.5


def test_odd_names_are_whole_in_their_boxes(browser, tmp_path):
    names = ["Vec::operator/", "Vec::operator/=", "net/http.Serve", "/", " "]
    browser.open(flame_of([[name] for name in names], tmp_path))
    browser.click("nav a", "Flame graph")
    assert set(browser.texts(BOXES)) == {"all", *names[:4], "(no name)"}


def arrival(browser):
    """Returns the open tab and the text of the link's target, which must be in sight."""
    browser.painted()
    assert browser.value("""{
        const target = document.querySelector(":target"), {x, y} = target.getBoundingClientRect();
        target.contains(document.elementFromPoint(x + 5, y + 5)) }""")
    return browser.texts("nav a[aria-current]")[0], browser.texts(":target")[0]


@pytest.mark.parametrize("pixels", [390, 1280])
def test_a_finding_leads_to_its_row_and_its_source_line(browser, build, pixels):
    browser.resize(pixels, 800)
    browser.open(build)
    browser.click("nav a", "Constexpr")
    browser.press("/")
    browser.type("hides every row")
    browser.click("nav a", "Summary")
    browser.click(".links a", "Constexpr: {lambda}::operator()")
    tab, row = arrival(browser)
    assert (tab, row.endswith("{lambda}::operator()")) == ("Constexpr", True)
    browser.click("nav a", "Summary")
    browser.click(".links a", "Source: checksum.cpp:14")
    tab, line = arrival(browser)
    assert (tab, "14}();" in line) == ("Source", True)


def test_a_header_leads_to_its_includers_and_those_to_their_lines(browser, build):
    browser.open(build)
    browser.click("nav a", "Headers")
    browser.click("td a", next(n for n in browser.texts("td a") if n.endswith("/regex")))
    assert arrival(browser)[0] == "Include chains"
    (includer,) = browser.texts(":target a")
    assert re.search(r"parse\.cpp:\d+$", includer)
    browser.click(":target a", includer)
    tab, line = arrival(browser)
    assert (tab, "#include <regex>" in line) == ("Source", True)


def test_an_action_has_its_own_line_and_is_copied_whole(browser, tmp_path):
    action = "cc -DX='<b>'  a.c"
    findings = [
        Finding("a", "Claim.", "Evidence.", "Advice.", 1, action=action),
        Finding("b", "Claim.", "Evidence.", "Advice.", 1, action="ctview why a.h"),
    ]
    browser.open(page_with(Report(["t"], findings), tmp_path))
    assert browser.texts(".action code") == [action]
    browser.call("Emulation.setFocusEmulationEnabled", enabled=True)
    browser.click("button", "Copy")
    assert browser.value("getSelection().toString()") == action


def test_a_watched_program_has_a_flame_graph_of_its_waits(browser, tmp_path):
    builder = ProfileBuilder("live")
    unit = builder.add_unit("server", {"cpu": 1, "blocked": 9})
    for name, cost in [("work", {"cpu": 1}), ("lock", {"blocked": 9})]:
        builder.add_stack([builder.entry("functions", name)], unit, cost)
    activity = Activity(threads=[Thread(0, 0, "", "", 0, 0)])
    browser.open(page_of(replace(builder.build(), activity=activity), tmp_path))
    browser.click("nav a", "Flame graph")
    assert (browser.texts("h1"), browser.texts(BOXES)) == (["CPU time of server"], ["all", "work"])
    browser.value("document.querySelector('select').focus()")
    browser.press("ArrowDown")
    assert browser.texts(BOXES) == ["all", "lock"]
