"""With default settings, a recorded command has the output, files and status of a plain one."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.live.watched import compiled, until
from tests.record.runs import NO_PERF_EVENTS, QUESTION, RECORD, OnTerminal
from tests.record.trees import MAIN, contents, write
from tests.support import ROOT, as_ordinary_user, need_tool

pytestmark = pytest.mark.real_tools

PROMPT = b"Overwrite settings.ini? [Y/n] "
FILES = {
    "a.c": MAIN,
    "b.cpp": "#include <vector>\nstd::vector<int> numbers(3);\n",
    "settings.ini": "precious\n",
    "lines.py": "for i in range(300):\n    print('x' * 500_000)\n",
    "stamp.sh": "clang++-19 --version >version.h; clang++-19 -g -grecord-command-line -c b.cpp\n",
    "build.ninja": "rule cc\n command = clang-19 -g -c $in -o $out\nbuild a.o: cc a.c\n",
    "Makefile": f"""
prompt:
	@cc a.c -o app
	@printf '{PROMPT.decode()}'; read answer; [ "$$answer" = n ] || echo lost >settings.ini
clang:
	sh stamp.sh
	ulimit -f 40; clang++-19 -O2 -c b.cpp -o limited.o
	cc -c missing.c
""",
}
# The shell line that ctview or the plain command runs under, the command, and a part of the output.
CASES = {
    "transfers": (
        "",
        "fragile pipe | wc -c; fragile socket; $PYTHON -u lines.py | wc -c;"
        "perl -e '$b = 1 x 1e6; syswrite(STDOUT, $b) for 1..100' | wc -c",
        b"209715200 bytes",
    ),
    "system calls": (
        "",
        "fragile random; fragile waits; fragile exec $(command -v setuid) user",
        b"0 interrupted waits",
    ),
    "inheritance": (
        "exec 7</dev/null; umask 027; trap '' USR1",
        "ls /proc/$$/fd; grep ^Sig[BI] /proc/self/status; umask; ulimit -a; nice; fragile peer;"
        "echo $?; for n in 0 1 2; do test -t $n; echo $?; done; stty -a; ls --color=auto; exit 3",
        b"141",
    ),
    "ignored SIGPIPE": ("trap '' PIPE", ["fragile", "peer"], b"the peer has left"),
    "redirections": (
        "exec <a.c 2>errors",
        "cat; echo oops >&2; (sleep 0.2; touch late) & kill -USR1 $$",
        b"int main",
    ),
    "prompt": ("", ["make", "prompt"], PROMPT),
    "make": ("", ["make", "clang"], b"limited.o"),
    "ninja": ("", ["ninja"], b"[1/1]"),
}


@pytest.fixture(scope="module")
def home():
    """A folder that any user may enter, with the programs in `bin`."""
    for tool in ("make", "ninja", "perl", "clang++-19", "setsid"):
        need_tool(tool)
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o777)
        (programs := Path(name, "bin")).mkdir()
        fragile = compiled(ROOT / "tests/record/programs/fragile.c", programs)
        setuid = shutil.copy(fragile, programs / "setuid")
        if os.geteuid() == 0:
            os.chown(setuid, 65533, 65533)
        os.chmod(setuid, 0o4755)
        yield Path(name)


def run(home, case, launcher, recorder, is_on_terminal):
    """Returns the command's output with its status, and the files that it leaves."""
    setup, command, _ = CASES[case]
    words = ["sh", "-c", command] if isinstance(command, str) else command
    line = [*launcher, "bash", "-c", f'{setup}\n"$@"; exit', "bash", *recorder, *words]
    tree = home / "tree"
    shutil.rmtree(tree, ignore_errors=True)
    write(tree, FILES)
    for path in (tree, *tree.iterdir()):
        path.chmod(0o777)
    environment = {"PATH": f"{home}/bin:{os.environ['PATH']}", "HOME": str(home), "TERM": "xterm"}
    environment |= {"PYTHON": sys.executable, "PYTHONPATH": str(ROOT)}

    def is_over():
        return case != "redirections" or (tree / "late").exists()

    if is_on_terminal:
        with OnTerminal(line, cwd=tree, env=environment) as terminal:
            if recorder and NO_PERF_EVENTS[1] in launcher and words[0] not in ("make", "ninja"):
                terminal.wait(QUESTION)
                terminal.type(b"\r")
            if case == "prompt":
                terminal.wait(PROMPT)
                terminal.type(b"n\r")
            if recorder:
                terminal.quit_when_finished()
            terminal.wait(lambda: terminal.printed.endswith(b"]\r\n"))
            output = terminal.commands_output
            until(is_over)
    else:
        done = subprocess.run(line, cwd=tree, env=environment, input=b"n\n", capture_output=True)
        output = done.stdout + b"[status %d]" % done.returncode
        until(is_over)
    if case == "redirections":
        assert (tree / "errors").read_text().startswith("oops\n")
    files = contents(tree)
    for name in (".ninja_log", ".ninja_deps", "errors"):  # these hold times, or ctview's summary
        files.pop(name, None)
    return output, files


@pytest.mark.parametrize("place", ["terminal", "pipe"])
@pytest.mark.parametrize("perf_events", ["allowed", "refused"])
@pytest.mark.parametrize("case", CASES)
def test_a_recorded_command_does_what_a_plain_one_does(home, case, perf_events, place):
    launcher = as_ordinary_user() + (NO_PERF_EVENTS if perf_events == "refused" else [])
    profile = home / f"{case} {perf_events} {place}.ctv"
    plain = run(home, case, launcher, [], place == "terminal")
    recorded = run(home, case, launcher, [*RECORD, "-o", str(profile), "--"], place == "terminal")
    assert CASES[case][2] in plain[0]
    assert recorded[0] == plain[0]
    assert recorded[1] == plain[1]
    assert recorded[1]["settings.ini"][1] == b"precious\n"
    assert profile.exists()
