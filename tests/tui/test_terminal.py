import re
import shlex
import shutil

import pytest

from tests.support import corpus_file, need_tool, sample
from tests.terminal import CTVIEW, Terminal

pytestmark = pytest.mark.real_tools


def first_row(screen):
    lines = screen.splitlines()
    return lines[next(n for n, line in enumerate(lines) if "▼" in line) + 1]


def test_a_pasted_report_opens_with_its_largest_pass_on_top():
    with Terminal(f"{CTVIEW} {corpus_file('gcc-time-report/public/pasted-mingw.txt')}") as terminal:
        row = first_row(terminal.wait("▼"))
        assert row.split()[:3] == ["34.96", "s", "27%"]
        assert row.endswith("integration")
        terminal.press("q")
        terminal.wait("[exit 0]")


def test_from_function_to_caller_to_hot_line_by_keyboard():
    report = corpus_file("gprof/generated/cycle-lines.txt")
    with Terminal(f"{CTVIEW} {report} --view functions") as terminal:
        assert first_row(terminal.wait("▼")).endswith("burn")
        terminal.press("Enter")
        terminal.wait("Functions › burn", "Callers", "compare")
        terminal.type("/even\rv")  # in one burst, as from a slow link
        screen = terminal.wait(lambda screen: re.search(r"▶13 +for \(int i = 0; i < 200", screen))
        number, line = next(pair for pair in enumerate(screen.splitlines()) if "▶" in pair[1])
        assert "0.10 s" in line
        assert "█" in line
        assert re.search(
            r"\x1b\[[\d;]*35m(\x1b\[[\d;]*m)*for", terminal.screen(True).splitlines()[number]
        )


def test_a_compiler_piped_in_leaves_the_keyboard_working(tmp_path):
    (tmp_path / "x.cpp").write_text("#include <map>\nint f() { return std::map<int, int>()[1]; }\n")
    command = f"{need_tool('g++')} -O2 -ftime-report -c x.cpp 2>&1 | {CTVIEW}"
    with Terminal(command, cwd=tmp_path) as terminal:
        terminal.wait("template instantiation")
        terminal.press("2")
        terminal.wait("phase parsing")
        terminal.press("C-c")
        terminal.wait("[exit 0]")


def test_a_long_load_shows_progress_and_can_be_quit():
    with Terminal(f"{CTVIEW} <(echo compiling a.c; sleep 100)") as terminal:
        terminal.wait("Reading /dev/fd", "compiling a.c")
        terminal.press("q")
        terminal.wait("[exit 0]")


def test_a_slow_pipe_shows_progress_and_can_be_interrupted():
    with Terminal(f"trap : INT; (echo compiling a.c; sleep 100) | {CTVIEW}") as terminal:
        terminal.wait("Reading standard input", "compiling a.c")
        terminal.press("C-c")
        terminal.wait("[exit 130]")


def test_bad_input_that_arrives_late_still_gives_its_line():
    with Terminal(f"(sleep 2; echo hello) | {CTVIEW}") as terminal:
        terminal.wait("ctview: standard input: not a report", "[exit 2]")


def test_ctrl_c_in_the_editor_is_for_the_editor():
    editor = shlex.join(["sh", "-c", "echo editing; exec sleep 60"])
    with Terminal(f"trap : INT; {CTVIEW} demo --view headers", env={"EDITOR": editor}) as terminal:
        terminal.wait("▶")
        terminal.press("e")
        terminal.wait("editing")
        terminal.press("C-c")
        terminal.wait("▶")
        terminal.press("q")
        terminal.wait("[exit 0]")


def test_a_copied_path_holds_no_escape_sequence(tmp_path):
    shutil.copytree(sample("gprof").parent, tmp_path / "a\x1b[201~\nb")
    with Terminal(f"{CTVIEW} {tmp_path}/a* --view functions") as terminal:
        terminal.tmux("set", "-s", "set-clipboard", "on")
        terminal.wait("▶")
        terminal.type("vy")
        terminal.wait("Copied", lambda _: terminal.tmux("list-buffers"))
        assert r"a\x1b[201~\nb/rays.c:" in terminal.tmux("show-buffer")


def test_the_editor_gets_the_file_and_line(tmp_path):
    editor = shlex.join(["sh", "-c", f'echo "$@" > {tmp_path}/asked', "editor"])
    with Terminal(f"{CTVIEW} demo gprof --view functions", env={"EDITOR": editor}) as terminal:
        line = re.search(r"▶ ?(\d+)", terminal.wait("▶"))[1]
        terminal.press("e")
        terminal.wait(lambda _: (tmp_path / "asked").exists(), "q quit")
        terminal.press("?")
        terminal.wait("closes this help")
    option, path = (tmp_path / "asked").read_text().split()
    assert option == f"+{line}"
    assert (sample("gprof").parent / "rays.c").samefile(path)
