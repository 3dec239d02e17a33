"""Rows copied from perf's own screen, and tables with their columns in any order."""

import pytest

from ctview.model.errors import ParseError
from tests.forms import FORMS, collapsed
from tests.parsers.test_every_format import result
from tests.parsers.test_perf import load, own, table
from tests.support import row, rows

TITLE = "Samples: 12K of event 'cycles:P', Event count (approx.): 8000\n"
WITH_CHAINS = """\
  Children      Self  Command  Shared Object      Symbol
+   99.20%     0.00%  kiln     libc.so.6          [.] __libc_start_call_main
-   99.20%     4.20%  kiln     kiln               [.] main
   - 95.00% main
      + 65.00% fire_batch
        30.00% mix_glaze
   + 4.20% _start
-   65.00%    65.00%  kiln     kiln               [.] fire_batch
     _start
     main
+   30.00%    30.00%  kiln     kiln               [.] mix_glaze
     0.45%     0.45%  kiln     [kernel.kallsyms]  [k] clear_page
     0.35%     0.35%  kiln     libc.so.6          [.] a
"""
SELF_COSTS = {
    "__libc_start_call_main": 0,
    "main": 336,
    "fire_batch": 5200,
    "mix_glaze": 2400,
    "clear_page": 36,
    "a": 28,
}


def screen(text, bar="◆▒", width=80, newline="\n"):
    """Draws the lines as perf does: cut to the width, and all but the heading with a scroll bar."""
    heading, *lines = (line[: width - 1].ljust(width - 1) for line in text.splitlines())
    drawn = [line + bar[min(number, 1)] for number, line in enumerate(lines)]
    return f"{TITLE}{heading.rstrip()}\n{newline.join(drawn)}\nTip: Press ? for help\n"


@pytest.mark.parametrize(
    "text",
    [
        TITLE + WITH_CHAINS,
        screen(WITH_CHAINS),
        screen(WITH_CHAINS, "`a"),
        screen(WITH_CHAINS, "+#"),
        screen(WITH_CHAINS, newline=""),
        screen(WITH_CHAINS).encode().decode("cp1252"),
    ],
)
def test_marks_chains_and_scroll_bars_are_no_part_of_a_row(text):
    profile = load(text)
    assert own(profile) == pytest.approx(SELF_COSTS)
    assert row(profile, "functions", "main")["total"] == {"cycles": 7936}
    assert ["rounded" in warning for warning in profile.warnings] == [True]


def test_each_saved_or_pasted_form_of_a_screen_gives_the_clean_result():
    text = screen(WITH_CHAINS)
    ascii_only = ("latin-1", "utf-16 with no mark")
    forms = {name: form for name, form in FORMS.items() if name not in ascii_only}
    assert [
        name for name, form in forms.items() if result(form(text)) != result(text.encode())
    ] == []


def test_marked_rows_with_no_heading():
    assert own(load("+  70.00%  a  a  [.] f\n+  30.00%  a  a  [.] g\n")) == {"f": 70, "g": 30}


@pytest.mark.parametrize("bar", ["◆▒", "`a", "  "])
def test_a_name_that_the_screen_cut_takes_nothing_from_its_surroundings(bar):
    name = "Shelf<" + "Glaze, " * 9 + "Cone>::fire"
    text = f"  Overhead  Symbol\n-  60.00%  [.] {name}\n     main\n+  30.00%  [.] g\n"
    text += f"+  10.00%  [.] Oven{name}\n"
    shown = {name[:33]: 4800, "g": 2400, f"Oven{name}"[:33]: 800}
    assert own(load(screen(text, bar, width=49))) == shown


@pytest.mark.parametrize("heading", ["Shared Object", "Shared Ob"])
def test_a_chain_is_no_row_of_a_table_without_symbols(heading):
    text = f"  Overhead  {heading}\n-   75.00%  kiln\n   + 60.00% fire_batch\n"
    text += "     15.00% operator new\n+   25.00%  libm.so\n"
    assert own(load(screen(text)), "binaries") == {"kiln": 6000, "libm.so": 2000}


HIERARCHY = """\
  Overhead        Command / Shared Object / Symbol
-   75.00%        kiln
   -   50.00%        kiln
      -   50.00%        [.] fire_batch
           main
   -   25.00%        libm.so
      +   25.00%        [.] 0x0000000000001234
-   25.00%        glaze mixer
   -   25.00%        kiln
          25.00%        [.] mix_glaze
"""


def test_the_symbols_of_a_hierarchy_keep_their_binaries():
    expected = {"fire_batch": 4000, "(unknown in libm.so)": 2000, "mix_glaze": 2000}
    assert own(load(screen(HIERARCHY))) == expected


def test_a_hierarchy_with_no_symbol_open_gives_its_top_level():
    text = "".join(line for line in HIERARCHY.splitlines(True) if "[.]" not in line)
    assert own(load(screen(text)), "commands") == {"kiln": 6000, "glaze mixer": 2000}
    with pytest.raises(ParseError, match="no rows"):
        load(collapsed(screen(text)))


@pytest.mark.parametrize("form", [str, collapsed])
@pytest.mark.parametrize(
    ("columns", "line"),
    [
        ("Latency  Overhead  Command  Symbol", "{other}  {own}  kiln  [.] {name}"),
        ("Overhead  Latency  Symbol", "{own}  {other}  [.] {name}"),
        ("sys  usr  Overhead  Symbol", "{other}  0.00%  {own}  [.] {name}"),
        ("Heat  Overhead  Symbol", "{other}  {own}  [.] {name}"),
        ("Heat  Overhead  Shelf  Symbol", "{other}  {own}  top  [.] {name}"),
        ("Symbol  Overhead", "[.] {name}  {own}"),
        ("Symbol  Shared Object  Overhead", "[.] {name}  kiln  {own}"),
        ("Period  Command  Overhead  Symbol", "12  glaze mixer  {own}  [.] {name}"),
        ("Overhead  Local Weight  Symbol", "{own}  31  [.] {name}"),
    ],
)
def test_columns_are_found_by_their_headings(columns, line, form):
    lines = [
        line.format(own="20.00%", other="75.00%", name="mix_glaze"),
        line.format(own="80.00%", other="25.00%", name="fire<a, b>"),
    ]
    profile = load(form(table("cycles", 5000, lines, columns)))
    assert own(profile) == {"mix_glaze": 1000, "fire<a, b>": 4000}
    assert [function["total"] for function in rows(profile, "functions")] == [{}, {}]


@pytest.mark.parametrize(
    ("columns", "line"),
    [
        ("Children  Latency  Self  Latency  Symbol", "90.00%  7.00%  40.00%  3.00%  [.] f"),
        ("Latency  Children  Latency  Overhead  Symbol", "7.00%  90.00%  3.00%  40.00%  [.] f"),
        ("Self  Children  Symbol", "40.00%  90.00%  [.] f"),
    ],
)
def test_totals_come_from_the_children_column(columns, line):
    function = row(load(table("cycles", 1000, [line], columns)), "functions", "f")
    assert (function["self"], function["total"]) == ({"cycles": 400}, {"cycles": 900})


def test_no_other_column_stands_in_for_the_self_cost():
    totals = load(table("cycles", 1000, ["90.00%  [.] f"], "Children  Symbol"))
    assert row(totals, "functions", "f")["self"] == {}
    latency = load(table("cycles", 1000, ["100.00%  [.] f"], "Latency  Symbol"))
    assert row(latency, "functions", "f")["self"] == {"cycles Latency percent": 100}


def test_with_no_heading_a_larger_second_percentage_is_no_self_cost():
    profile = load("80.00%  25.00%  a  a  [.] f\n20.00%  75.00%  a  a  [.] g\n")
    assert own(profile) == {"f": 80, "g": 20}


@pytest.mark.parametrize("title", ["## Command Overhead", "# Latency", "Latency of each Symbol"])
def test_the_title_of_a_post_is_no_heading(title):
    assert own(load(f"{title}\n70.00%  a  a  [.] f\n30.00%  a  a  [.] g\n")) == {"f": 70, "g": 30}


def test_the_first_rows_do_not_stand_for_all_samples():
    profile = load(f"{TITLE}Overhead  Samples  Symbol\n  10.00%  1210  [.] f\n")
    assert profile.total["samples"] == 12_000


SHARES = {"f": 40, "g": 25, "h": 20, "i": 10, "j": 5}
LINES = [f"{share:7.2f}%  kiln  kiln  [.] {name}\n" for name, share in SHARES.items()]
HEADING = "Overhead  Command  Shared Object  Symbol\n"


@pytest.mark.parametrize("top", ["", HEADING, TITLE + HEADING])
@pytest.mark.parametrize("bottom", ["\n", "Tip: Press ? for help\n"])
@pytest.mark.parametrize(
    "pages", [[(0, 3), (1, 5)], [(0, 3), (2, 5)], [(2, 5), (0, 4)], [(0, 3), (1, 4), (2, 5)]]
)
def test_pages_that_overlap_are_one_run(top, bottom, pages):
    profile = load("".join(top + "".join(LINES[start:end]) + bottom for start, end in pages))
    assert own(profile) == own(load(top + "".join(LINES)))
    assert not any("runs" in warning or "cover" in warning for warning in profile.warnings)


def test_the_next_page_has_the_same_title():
    top = TITLE + HEADING
    profile = load("".join([top, *LINES[:2], top, *LINES[2:]]))
    assert own(profile) == {name: 80 * share for name, share in SHARES.items()}


SLICES = [
    "20.00%  213.600000    [.] f",
    " 5.00%  213.600000    [.] g",
    "45.00%  213.700000    [.] f",
    "30.00%  213.700000    [.] g",
]


def test_a_slice_of_time_is_no_ratio_of_perf_diff():
    headed = table("cycles", 100, SLICES, "Overhead  Time  Symbol")
    for text in (headed, collapsed(headed), "\n".join(SLICES)):
        assert own(load(text)) == {"f": 65, "g": 35}
    with pytest.raises(ParseError, match="perf diff"):
        load("    50.21%        1.009859  a    [.] f\n    48.73%        0.998549  a    [.] g\n")


@pytest.mark.parametrize("form", [str, collapsed])
@pytest.mark.parametrize(
    ("f", "g", "total"),
    [
        ("60.00%     0.00%    60.00%", "40.00%    30.00%    10.00%", {}),  # sys and usr
        ("60.00%   0.00%", "40.00%   9.00%", {}),  # a group
        ("60.00%   0.00%   1.00%", "40.00%   9.00%   0.00%", {}),
        ("99.00%    60.00%", "40.00%    40.00%", {"percent": 99}),
        ("99.00%  60.00%  0.00%  60.00%", "40.00%  40.00%  30.00%  10.00%", {"percent": 99}),
        ("99.00%  10.00%    60.00%   5.00%", "40.00%   9.00%    40.00%   9.00%", {"percent": 99}),
    ],
)
def test_with_no_heading_the_figures_show_which_is_the_self_cost(f, g, total, form):
    profile = load(form(f"    {f}  a  a  [.] f\n    {g}  a  a  [.] g\n"))
    assert own(profile) == {"f": 60, "g": 40}
    assert row(profile, "functions", "f")["total"] == total


@pytest.mark.parametrize(
    ("gap", "cost", "doubt"),
    [("   ", 50, "Overhead"), ("     ", 2, ""), (" ", 2, "different perf events")],
)
def test_where_the_figures_allow_both_the_spacing_decides_or_a_warning_says_so(gap, cost, doubt):
    profile = load(f"50.00%{gap}2.00%  a  a  [.] f\n30.00%{gap}1.00%  a  a  [.] g\n")
    assert own(profile)["f"] == cost
    doubts = [warning for warning in profile.warnings if "no heading" in warning]
    assert [doubt in warning for warning in doubts] == ([True] if doubt else [])


@pytest.mark.parametrize("form", [str, collapsed])
@pytest.mark.parametrize(
    ("columns", "line", "costs"),
    [
        ("Samples  Symbol", "{samples}  [.] {name}", {"samples": 7}),
        ("Period  Symbol", "{period}  [.] {name}", {"cycles": 650}),
        (
            "Symbol  Samples  Period",
            "[.] {name}  {samples}  {period}",
            {"samples": 7, "cycles": 650},
        ),
        ("Command  Period  Symbol", "kiln  {period}  [.] {name}", {"cycles": 650}),
    ],
)
def test_a_table_of_counts_with_no_percentages(columns, line, costs, form):
    lines = [
        line.format(samples=7, period=650, name="f<a, b>"),
        "|--7--main",
        line.format(samples=3, period=350, name="g"),
    ]
    title = "# Samples: 10  of event 'cycles'\n# Event count (approx.): 1000\n"
    profile = load(form("\n".join([f"{title}# {columns}", *lines, ""])))
    assert (row(profile, "functions", "f<a, b>")["self"], profile.warnings) == (costs, [])
    assert profile.total == {name: {"samples": 10, "cycles": 1000}[name] for name in costs}


def test_threads_with_no_heading():
    profile = load("    70.00%     98:kiln     kiln   \n    30.00%     99:kiln     kiln   \n")
    assert own(profile, "threads") == {"98:kiln": 70, "99:kiln": 30}
    assert own(load("70.00%  98:kiln  [.] f\n30.00%  99:kiln  [.] f\n")) == {"f": 100}


@pytest.mark.parametrize("text", ["  710  [.] f\n  689  [.] g\n", " 98.00%  a\n  2.00%  b.so\n"])
def test_rows_that_need_their_heading_say_so(text):
    with pytest.raises(ParseError, match="only their heading"):
        load(text)
