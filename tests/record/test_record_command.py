"""`ctview record` as a shell and a terminal see it."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.live.watched import compiled, started, until
from tests.support import as_ordinary_user, ctview, ctview_json, need_tool
from tests.terminal import CTVIEW, Terminal

pytestmark = pytest.mark.real_tools

RECORD = [sys.executable, "-m", "ctview", "record"]
COUNTER = """#include <signal.h>
#include <stdio.h>
#include <unistd.h>
volatile int count;
void note(int number) { count++; }
int main(void) {
    signal(SIGINT, note), signal(SIGTERM, note), signal(SIGHUP, note);
    dprintf(1, "ready\\n");
    while (!count) usleep(10000);
    for (int i = 0; i < 20; i++) usleep(10000);
    return 40 + count;
}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.cpp").write_text("#include <string>\nstd::string text;\n")
    return tmp_path


def files(document):
    return {cells["name"] for cells in document["views"]["files"]}


def test_streams_descriptors_dispositions_and_status_pass_through(folder):
    read, write = os.pipe()
    text = (
        f"cat; echo oops >&2; echo token >/dev/fd/{write}; ls /proc/$$/fd; echo $LC_CTYPE; exit 3"
    )
    settings = {"pass_fds": [write], "env": {"PATH": os.environ["PATH"]}}
    plain = subprocess.run(["sh", "-c", text], input=b"in\n", capture_output=True, **settings)
    done = ctview("record", "--no-lines", "--", "sh", "-c", text, stdin=b"in\n", **settings)
    assert (done.returncode, done.stdout) == (3, plain.stdout.decode())
    assert done.stderr.startswith("oops\n")
    assert os.read(read, 99) == b"token\n" * 2
    assert (folder / "ctview.ctv").exists()
    os.close(read), os.close(write)

    masks = ["grep", "^Sig[BI]", "/proc/self/status"]
    plain, done = (
        subprocess.run(["nohup", *launcher, *masks], capture_output=True).stdout
        for launcher in ([], [*RECORD, "--no-lines"])
    )
    assert done == plain != b""


@pytest.mark.parametrize(("program", "status"), [("no-such-program", 127), ("./a.cpp", 126)])
def test_a_command_that_cannot_start(folder, program, status):
    done = ctview("record", "--", program)
    assert (done.returncode, done.stderr.count("\n")) == (status, 1)
    assert program in done.stderr
    assert not (folder / "ctview.ctv").exists()


@pytest.mark.parametrize(
    ("send", "number"),
    [(os.killpg, signal.SIGINT), (os.killpg, signal.SIGHUP), (os.kill, signal.SIGTERM)],
)
def test_a_signal_arrives_once(folder, send, number):
    (folder / "counter.c").write_text(COUNTER)
    program = compiled(folder / "counter.c", folder)
    with started(*RECORD, "--no-lines", program, start_new_session=True) as process:
        assert process.stdout.readline() == b"ready\n"
        send(process.pid, number)
        assert process.wait(30) == 41
    assert (folder / "ctview.ctv").exists()


def test_ctrl_c_saves_and_tidies(folder):
    # Not make, which now and then exits with 2 when its child dies of the signal first.
    script = f"{need_tool('clang-19')} -c a.cpp; echo ready; exec sleep 30"
    with started(*RECORD, "sh", "-c", script, start_new_session=True) as process:
        assert process.stdout.readline() == b"ready\n"
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(30) == 130
    assert "headers" in ctview_json("report", "--json", "ctview.ctv")["views"]
    assert not list(folder.glob("*.json"))


def test_a_killed_compiler_is_saved_and_secrets_are_not(folder):
    (folder / "big.cpp").write_text(
        "constexpr long f() { for (;;) for (int i = 0; i < 9999; i++); }\nconstexpr long n = f();"
    )
    limits = "-fconstexpr-ops-limit=99999999999 -fconstexpr-loop-limit=2000000000"
    (folder / "Makefile").write_text(
        f"all:\n\tulimit -t 1; KEY=hunter2 {need_tool('g++')} -DK=hunter2 {limits} -c big.cpp\n"
    )
    environment = os.environ | {"TOKEN": "hunter2"}
    done = ctview("record", "--json", "-o", "x.ctv", "make", "PASS=hunter2", env=environment)
    assert done.returncode == 2
    assert "ulimit" in done.stderr
    (job,) = (unit for unit in json.loads(done.stdout)["units"] if unit["name"] == "big.cpp")
    # A late scan misses the compiler's last CPU time, which then counts as `(other)`.
    (other,) = (unit for unit in json.loads(done.stdout)["units"] if unit["name"] == "(other)")
    assert 0.5 < job["total"]["cpu"] < 1.15
    assert job["total"]["cpu"] + other["total"]["cpu"] > 0.85  # the limit counts timer ticks

    from ctview.load.files import load

    saved = repr(load(["x.ctv"]))
    assert "big.cpp" in saved
    assert "hunter2" not in saved


def test_a_user_who_is_not_root():
    launcher = as_ordinary_user()
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o777)
        for source in ("a.cpp", "b.cpp"):
            Path(name, source).write_text("#include <string>\nstd::string text;\n")
        text = f"g++ -c a.cpp & {need_tool('clang-14')} -c b.cpp; wait"
        command = [*launcher, *RECORD, "--json", "sh", "-c", text]
        done = subprocess.run(command, cwd=name, capture_output=True, check=True)
        assert sorted(os.listdir(name)) == ["a.cpp", "a.o", "b.cpp", "b.o", "ctview.ctv"]
    assert {"a.cpp", "b.cpp", "(other)"} <= files(json.loads(done.stdout))


def test_on_a_terminal_the_result_stays_open_and_the_output_is_not_lost(folder):
    (folder / "Makefile").write_text("all:\n\t@g++ -c a.cpp; tty; echo typed >/dev/tty; exit 1")
    with Terminal(f"{CTVIEW} record -- make", cwd=folder) as terminal:
        terminal.wait("make exited with 2")
        terminal.press("q")
        terminal.wait("/dev/pts/", "typed", "[exit 2]")
    assert "a.cpp" in files(ctview_json("report", "--json", "ctview.ctv"))


def test_closing_the_terminal_hangs_up_the_build_and_saves(folder):
    (folder / "job").write_text("trap 'echo >>hung; exit 1' HUP; sleep 60 & wait\n")
    with Terminal(f"{CTVIEW} record --no-lines -- sh job", cwd=folder) as terminal:
        terminal.wait("recording sh")
    until((folder / "ctview.ctv").exists)
    assert (folder / "hung").read_text() == "\n"


def test_without_lines_the_sampler_is_not_imported_while_a_first_job_may_run():
    timed = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    done = ctview("record", "--no-lines", "--json", "--", "sh", "-c", "sleep 0.2", env=timed)
    assert "ctview.record.session" in done.stderr
    assert "ctview.live.perf.sampler" not in done.stderr
