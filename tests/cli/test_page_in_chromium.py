"""The web page works in a browser, by mouse and by keyboard, whatever its names are."""

import re
import socket

import pytest

from benchmarks.browser import chromium
from ctview.model.builder import ProfileBuilder
from ctview.model.display import at_least, quantity
from ctview.model.remark import Remark
from ctview.model.saving import save
from ctview.output.html.page import as_html
from ctview.output.report import Bullets, Code, Heading, Report, Table
from tests.support import ctview, need_tool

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
NAMES, BOXES = "tbody .words", "#flame button"


@pytest.fixture(scope="module")
def running():
    with chromium(need_tool("chromium")) as browser:
        yield browser


@pytest.fixture
def browser(running):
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
    stacks = {"main solve dot": 6, "main solve": 1.991, "main solve tiny": 0.009, "main read": 2}
    unit = builder.add_unit("a.out", {"cpu": 10})
    for stack, cost in stacks.items():
        builder.add_stack(
            [builder.entry("functions", n) for n in stack.split()], unit, {"cpu": cost}
        )
    return page_of(builder.build(), tmp_path_factory.mktemp("program"))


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
    assert browser.texts(NAMES) == []
    browser.press("Tab", "Tab", "Tab")
    assert focused(browser) == "Functions"
    browser.press("Enter")
    assert browser.texts(NAMES) == ["dot", "read", "solve", "tiny", "main"]
    browser.press("Tab", "Tab", "Enter", "Enter")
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
    assert (focused(browser), browser.texts(".caption")) == ("read", ["2.00 s, 20%: read"])
    browser.press("Enter")
    assert (browser.texts(BOXES), width(browser, "read")) == (["all", "main", "read"], 1)
    browser.press("Escape")
    assert (focused(browser), width(browser, "read")) == ("main", 0.2)
    browser.press("/")
    browser.type("o")
    assert browser.texts("#flame .match") == ["solve", "dot"]


def luminance(colour):
    channels = [int(each) / 255 for each in re.findall(r"\d+", colour)[:3]]
    red, green, blue = (((each + 0.055) / 1.055) ** 2.4 for each in channels)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_has_contrast_in_both_schemes(browser, program, scheme):
    browser.open(program, scheme)
    browser.click("nav a", "Flame graph")
    pairs = browser.value("""[...document.querySelectorAll("h1, a, .note, #flame button")].map(
        e => [getComputedStyle(e).color,
              getComputedStyle(e.matches("button") ? e : document.body).backgroundColor])""")
    for pair in pairs:
        text, back = (luminance(each) + 0.05 for each in pair)
        assert (back / text if scheme == "light" else text / back) >= 4.5


def test_the_tables_can_be_read_without_a_script(browser, program):
    browser.call("Emulation.setScriptExecutionDisabled", value=True)
    try:
        browser.open(program)
        assert browser.texts(NAMES) == ["dot", "read", "solve", "tiny", "main"]
    finally:
        browser.call("Emulation.setScriptExecutionDisabled", value=False)
