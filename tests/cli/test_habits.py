import os
from importlib.metadata import version

import pytest

from ctview.tui.editor import editor_command
from tests.support import ctview

COMMANDS = [
    "attach",
    "demo",
    "diff",
    "explain",
    "export",
    "growth",
    "open",
    "record",
    "report",
    "source",
]


def test_version():
    assert ctview("--version").stdout == f"ctview {version('ctview')}\n"


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_has_examples(command):
    assert "\n    ctview " in ctview(*command.split(), "--help").stdout.partition("Example")[2]


def completions(words):
    asked = {"_CTVIEW_COMPLETE": "bash_complete", "COMP_WORDS": words}
    asked["COMP_CWORD"] = str(words.count(" "))
    return ctview(env={**os.environ, **asked}).stdout.splitlines()


def test_completion_offers_commands_options_and_files():
    assert "plain,report" in completions("ctview rep")
    assert completions("ctview build") == ["file,build"]
    assert completions("ctview report --mar") == ["plain,--markdown"]
    assert completions("ctview x.txt --mar") == ["plain,--markdown"]
    assert "complete " in ctview(env={**os.environ, "_CTVIEW_COMPLETE": "bash_source"}).stdout


@pytest.mark.parametrize("name", ["-rf", "+!date"])
def test_a_path_is_never_an_option_to_the_editor(monkeypatch, tmp_path, name):
    monkeypatch.setenv("EDITOR", "vim -R")
    monkeypatch.chdir(tmp_path)
    assert editor_command(type(tmp_path)(name), 3) == ["vim", "-R", "+3", str(tmp_path / name)]


def test_the_commands():
    listed = ctview("--help").stdout.partition("Commands:")[2].splitlines()
    assert [line.split()[0] for line in listed if line] == COMMANDS
