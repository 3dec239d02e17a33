"""Plain terminals, and the state that a terminal is left in."""

import re
import shlex
import signal
import sys

import psutil
import pytest

from ctview.tui.widgets.picture import fitted, text
from tests.terminal import CTVIEW, Terminal

STATE = "#{alternate_on} #{cursor_flag} #{mouse_any_flag}"
RESTORED = "0 1 0"


def attributes(terminal):
    return {
        code
        for codes in re.findall(r"\x1b\[([\d;]*)m", terminal.screen(True))
        for code in codes.split(";")
    }


def state(terminal):
    return terminal.tmux("display", "-p", STATE).strip()


def viewer(terminal):
    return psutil.Process(int(terminal.tmux("display", "-p", "#{pane_pid}"))).children()[-1]


@pytest.mark.real_tools
@pytest.mark.parametrize("name", ["gprof", "gcc", "pidstat"])
def test_a_c_locale_gets_ascii(name):
    with Terminal(f"LANG=C {CTVIEW} demo {name}") as terminal:
        screen = terminal.wait("###", "-----")
        terminal.press("?")
        assert (screen + terminal.wait("closes this help")).isascii()


@pytest.mark.real_tools
def test_only_the_terminals_own_colours_and_background_are_used():
    with Terminal(f"{CTVIEW} demo", env={"COLORTERM": "truecolor"}) as terminal:
        terminal.wait("What to do first")
        codes = attributes(terminal)
        terminal.press("3")
        terminal.wait("▶")
        codes |= attributes(terminal)
    assert {"35", "36"} <= codes
    assert not codes & {"38", "48", "30", "37", "40", "47", "97"}  # RGB, 256 colours, black, white


@pytest.mark.real_tools
def test_without_colour_the_cursor_and_the_heat_still_show():
    with Terminal(f"NO_COLOR=1 {CTVIEW} demo --view headers") as terminal:
        assert re.search("████ saves [0-9. ms]+▶", terminal.wait("▶"))
        codes = attributes(terminal)
    assert "7" in codes
    assert codes <= {"", "0", "1", "2", "4", "7", "22", "24", "27", "39", "49"}


@pytest.mark.real_tools
@pytest.mark.parametrize("ending", ["q", "TERM", "INT", "HUP", "QUIT", "USR1", "ALRM"])
def test_the_terminal_is_restored(ending):
    number = getattr(signal, f"SIG{ending}", None)
    with Terminal(f'{CTVIEW} demo; echo "[ctview $?]"; stty -a', size=(200, 50)) as terminal:
        terminal.wait("What to do first")
        assert state(terminal) != RESTORED
        viewer(terminal).send_signal(number) if number else terminal.press(ending)
        screen = terminal.wait("[exit 0]")
        assert f"[ctview {128 + number if number else 0}]" in screen
        assert state(terminal) == RESTORED
        assert " icanon" in screen
        assert " echo " in screen


@pytest.mark.real_tools
def test_the_terminal_is_restored_after_an_internal_error():
    broken = "import ctview.tui.browser as b; b.Browser.sort_by_next = lambda _: 1 / 0; "
    program = shlex.join(
        [sys.executable, "-c", broken + "from ctview.__main__ import main; main()"]
    )
    with Terminal(f"{program} demo --view headers") as terminal:
        terminal.wait("▶")
        terminal.press("s")
        terminal.wait("ZeroDivisionError", "[exit 70]")
        assert state(terminal) == RESTORED


@pytest.mark.real_tools
@pytest.mark.parametrize("first", ["", "bg; wait %1; "])
def test_a_suspended_job_can_be_killed(first):
    with Terminal("bash --norc -i") as terminal:
        terminal.type(f"{CTVIEW} demo\r")
        terminal.wait("What to do first")
        job = (viewer(terminal).children() or [viewer(terminal)])[0]
        terminal.press("C-z")
        terminal.wait("Stopped")
        terminal.type(f"{first}kill %1\r")
        terminal.wait(lambda _: not job.is_running())
        terminal.type("jobs\r")
        terminal.wait("Exit 143")
        assert state(terminal) == RESTORED


@pytest.mark.real_tools
def test_no_number_is_cut_on_a_narrow_screen():
    with Terminal(f"{CTVIEW} demo pidstat", size=(40, 10), env={"COLUMNS": "80"}) as terminal:
        assert re.search(r"Minor faults/s last [\d,]+( +peak 19,\d{3})?\n", terminal.wait("last"))


@pytest.mark.parametrize(
    ("width", "shown"),
    [
        (8, "took …  "),
        (12, "took …      "),
        (17, "took 12.5 ms of …"),
        (18, "took 12.5 ms of 20  "),
    ],
)
def test_a_cut_line_is_marked_and_keeps_no_part_of_a_number(width, shown):
    line = [text("took 12"), text(".5 ms of 20  ")]
    assert "".join(segment.text for segment in fitted(line, width)) == shown


@pytest.mark.real_tools
def test_ctrl_z_gives_the_shell_back_and_fg_resumes():
    with Terminal("bash --norc -i") as terminal:
        terminal.type(f"{CTVIEW} demo gprof --view functions\r")
        terminal.wait("▶")
        for _ in range(5):
            terminal.press("C-z")
            terminal.wait("Stopped", lambda screen: screen.rstrip().endswith(("#", "$")))
            assert state(terminal) == RESTORED
            terminal.type("clear; fg\r")
            terminal.wait("▶")
        terminal.press("j")
        terminal.wait("─ blur")
        terminal.press("q")
