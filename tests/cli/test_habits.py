import os
import shlex
import subprocess
import sys
from importlib.metadata import version

import pytest

from ctview.model.ascii_fallback import signs_in_ascii
from ctview.tui.job_control import editor_command
from tests.forked import ctview
from tests.support import ROOT, unavailable
from tests.terminal import CTVIEW

COMMANDS = [
    "attach",
    "bisect",
    "demo",
    "diff",
    "explain",
    "export",
    "growth",
    "open",
    "record",
    "report",
    "source",
    "tune",
    "why",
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


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        ("demo ", "plain,pidstat"),
        ("--view ", "plain,passes"),
        ("report x --format g", "plain,gprof"),
        ("export x --to ", "plain,chrome"),
        ("record -- s", "plain,sh"),
        ("record -- make ", "file,"),
        ("--js", "plain,--json"),
    ],
)
def test_completion_offers_values(words, offered):
    assert offered in completions(f"ctview {words}")


def shell(line, **settings):
    command = ["bash", "-o", "pipefail", "-c", f"{CTVIEW} {line}"]
    if "/dev/full" in line and not os.path.exists("/dev/full"):
        unavailable("there is no /dev/full")
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, **settings)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("samples/gcc >&-", "standard output: Bad file descriptor"),
        ("diff samples/gcc samples/gcc --fail-above 10% >&-", "standard output: Bad file"),
        ("--help >/dev/full", "standard output: No space left"),
        ("<&-", "bad file descriptor"),
        ("samples/gcc -o $T/$(printf %0300d 0)", "File name too long"),
        ("samples/gcc -o $T/loop", "Too many levels of symbolic links"),
    ],
)
def test_a_bad_environment_is_one_line(tmp_path, line, cause):
    (tmp_path / "loop").symlink_to("loop")
    done = shell(line, env={**os.environ, "T": str(tmp_path)})
    (message,) = done.stderr.splitlines()
    assert (done.returncode, cause in message) == (2, True), message


@pytest.mark.parametrize("stderr", ["2>/dev/full", "2>&-"])
def test_a_lost_warning_does_not_cost_the_report(stderr):
    done = shell(f"report samples/gcc nosuch {stderr}")
    assert (done.returncode, "template instantiation" in done.stdout) == (0, True)


@pytest.mark.parametrize("line", ["--help", "export samples/gprof --to folded -o /dev/stdout"])
def test_a_reader_that_left_is_no_error(line):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as pipe:
        done = subprocess.run(
            shlex.split(f"{CTVIEW} {line}"), cwd=ROOT, stdout=pipe, stderr=subprocess.PIPE
        )
    assert (done.returncode, done.stderr) == (0, b"")


def test_an_internal_error_exits_70():
    broken = "import ctview.cli.loading as v; v.load_and_print = lambda *_: 1 / 0; "
    program = broken + "from ctview.__main__ import main; main()"
    done = subprocess.run([sys.executable, "-c", program, "demo"], capture_output=True, text=True)
    assert done.returncode == 70
    assert done.stderr.endswith("division by zero\nctview: this is a bug in ctview\n")


def test_a_c_locale_prints_own_signs_in_ascii_and_names_as_they_are():
    def printed(*options):
        report = "größe_µs·2 15\nf → g 10\n".encode()
        return ctview(
            "--format=folded", *options, stdin=report, env={**os.environ, "LC_ALL": "C"}
        ).stdout

    assert "größe_µs·2" in (text := printed("--markdown").replace("\\", ""))
    assert text.startswith("**standard input - folded")
    assert "f → g" in printed("--csv")
    assert signs_in_ascii("5 µs · f<…> ▁▇ ≤3% ✗ ✓ 1 → 2") == "5 us - f<...> .# <3% x + 1 > 2"


@pytest.mark.parametrize("name", ["-rf", "+!date"])
def test_a_path_is_never_an_option_to_the_editor(monkeypatch, tmp_path, name):
    monkeypatch.setenv("EDITOR", "vim -R")
    monkeypatch.chdir(tmp_path)
    assert editor_command(type(tmp_path)(name), 3) == ["vim", "-R", "+3", str(tmp_path / name)]


def test_the_commands():
    listed = ctview("--help").stdout.partition("Commands:")[2].split("\n\n")[0].splitlines()
    assert [line.split()[0] for line in listed if line] == COMMANDS
