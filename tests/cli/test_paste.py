"""Pasting a report into a real terminal."""

import json

import pytest

from tests.support import sample
from tests.terminal import CTVIEW, Terminal

pytestmark = pytest.mark.real_tools


def paste(terminal, file):
    terminal.tmux("load-buffer", file, ";", "paste-buffer", "-p")
    terminal.press("C-d")


@pytest.mark.parametrize(
    ("command", "prompt"),
    [
        (f"{CTVIEW} -", "press Ctrl-D"),
        (f"{CTVIEW} /dev/stdin", "press Ctrl-D"),
        (f"cat | {CTVIEW}", "Waiting for standard input"),
        (f"echo early; {CTVIEW} -", "early"),  # before ctview has started
    ],
)
def test_a_paste_opens_and_the_keys_work(command, prompt):
    with Terminal(command) as terminal:
        terminal.wait(prompt)
        paste(terminal, sample("gcc"))
        terminal.wait("1 Summary", "parse.cpp")
        terminal.press("q")
        terminal.wait("[exit 0]")


def test_a_large_paste_with_long_lines_and_no_last_newline_arrives_whole(tmp_path):
    names = [f"f{number}_{'x' * 5000}" for number in range(200)]
    (tmp_path / "stacks").write_text("\n".join(f"main;{name} 7" for name in names))
    with Terminal(f"{CTVIEW} report - --json > out", cwd=tmp_path) as terminal:
        terminal.wait("press Ctrl-D")
        paste(terminal, tmp_path / "stacks")
        terminal.wait("[exit 0]")
    rows = json.loads((tmp_path / "out").read_text())["views"]["functions"]
    assert {row["name"] for row in rows} == {"main", *names}


@pytest.mark.parametrize(("key", "status"), [("C-c", 130), ("C-d", 2)])
def test_pasting_nothing_leaves_the_terminal_as_it_was(key, status):
    command = f'trap : INT; was=$(stty -g); {CTVIEW} -; echo "status $?"; test $was = $(stty -g)'
    with Terminal(command) as terminal:
        terminal.wait("press Ctrl-D")
        terminal.press(key)
        assert "Traceback" not in terminal.wait(f"status {status}", "[exit 0]")


def test_a_command_in_the_pipe_can_ask_for_a_password():
    asking = f"(read -p Password: word; test $word = open && cat {sample('gcc')})"
    with Terminal(f"{asking} | {CTVIEW}") as terminal:
        terminal.wait("Password:", "Waiting for standard input")
        terminal.type("open\r")
        terminal.wait("1 Summary", "parse.cpp")
