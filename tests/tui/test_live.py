import json
import os
import re
import signal
import subprocess
import sys
import time

import psutil
import pytest

from ctview.tui.workspace import rest_after
from tests.support import ctview, ctview_json, need_tool, sample
from tests.terminal import CTVIEW, Terminal

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="watching needs Linux")

# `late` overtakes `early` once a file `go` appears.
PROGRAM = """#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>
#define TOUCH(n) { volatile char *p = mmap(0, n * 4096, 3, MAP_PRIVATE | MAP_ANON, -1, 0); \\
  for (int i = 0; i < n; i++) p[i * 4096] = 1; munmap((void *)p, n * 4096); }
__attribute__((noinline)) void early(void) TOUCH(100)
__attribute__((noinline)) void late(void) TOUCH(400)
void *idle(void *unused) { pause(); return 0; }
int main(void) {
  pthread_t thread;
  pthread_create(&thread, 0, idle, 0);
  for (int i = 0; i < 4000; i++) { early(); if (!access("go", F_OK)) late(); usleep(20000); }
}
"""


@pytest.fixture
def busy(tmp_path):
    (tmp_path / "busy.c").write_text(PROGRAM)
    build = [need_tool("gcc"), "-O1", "-g", "-pthread", "busy.c", "-o", "busy"]
    subprocess.run(build, cwd=tmp_path, check=True)
    with subprocess.Popen([tmp_path / "busy"], cwd=tmp_path) as process:
        yield process
        process.kill()


def total_faults(screen):
    return int(re.search(r"total ([\d,]+)", screen)[1].replace(",", ""))


@pytest.mark.real_tools
def test_pause_read_off_resume_and_exit(busy):
    with Terminal(f"{CTVIEW} {busy.pid} --interval 0.1") as terminal:
        terminal.wait("Minor faults/s", "Major faults/s", "RSS", "CPU", "{busy}", "! ")
        terminal.press("Space")
        terminal.wait("paused")
        terminal.press("Left", "Left")
        terminal.wait(lambda screen: re.search(r"at [\d.]+ s", screen))
        time.sleep(1)  # a sample from before the pause may still be on its way to the screen
        frozen = total_faults(terminal.wait("total "))
        time.sleep(1)
        assert total_faults(terminal.wait("total ", "paused")) == frozen
        terminal.press("Space", "i")
        terminal.type("0.05\r")
        terminal.wait("every 0.05 s", "total ", lambda screen: total_faults(screen) > frozen)
        terminal.press("j", "Enter")
        terminal.wait("Only thread ")
        busy.kill()
        terminal.press("Escape")
        terminal.wait("exited", "ended", "Minor faults/s")


@pytest.mark.real_tools
def test_the_cursor_stays_on_its_row_as_the_ranking_changes(busy, tmp_path):
    def order(screen):
        return re.findall(r"  (early|late) *$", screen, re.MULTILINE)

    with Terminal(f"{CTVIEW} {busy.pid} --interval 0.1") as terminal:
        terminal.wait("3 Functions")
        terminal.press("3")
        terminal.wait("─ early ", " busy.c:6 ")
        (tmp_path / "go").touch()
        screen = terminal.wait(lambda screen: order(screen) == ["late", "early"])
        assert "─ early " in screen


@pytest.mark.real_tools
def test_attaching_beside_a_report_and_saving(busy, tmp_path):
    with Terminal(f"{CTVIEW} {sample('gcc')} --view passes", cwd=tmp_path) as terminal:
        terminal.wait("template instantiation")
        terminal.press("a")
        terminal.wait("Attach to:")
        terminal.type(f"{busy.pid} busy")
        terminal.wait(": 1 of ")
        terminal.press("Enter")
        screen = terminal.wait("template instantiation", "Minor faults/s")
        terminal.type(re.search(r"(\d) Live(?! \w)", screen)[1] + "w\r")
        terminal.wait("Saved ctview.ctv")
        terminal.type("w\r")
        terminal.wait("Replace it?")
    assert ctview_json(tmp_path / "ctview.ctv", "--json")["timelines"][0]["pid"] == busy.pid


@pytest.mark.real_tools
def test_a_dropped_connection_still_saves_and_leaves_nothing(busy, tmp_path):
    command = f"{CTVIEW} attach {busy.pid} --interval 0.1 -o out.ctv"
    with Terminal(command, cwd=tmp_path) as terminal:
        terminal.wait("busy.c:6")
        (viewer,) = psutil.Process(int(terminal.tmux("display", "-p", "#{pane_pid}"))).children()
    deadline = time.monotonic() + 20
    while viewer.is_running() and viewer.status() != psutil.STATUS_ZOMBIE:
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert ctview_json(tmp_path / "out.ctv", "--json")["views"]["lines"][0]["line"] == 6
    assert busy.poll() is None


@pytest.mark.real_tools
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_plain_lines_and_a_signal_still_saves(busy, tmp_path, ending):
    command = [sys.executable, "-m", "ctview", str(busy.pid), "--interval", "0.1", "-o", "out.ctv"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as viewer:
        heading, *samples = (viewer.stdout.readline().split() for _ in range(4))
        viewer.send_signal(ending)
        viewer.communicate(timeout=30)
    assert heading[:2] == ["seconds", "minor/s"]
    assert sum(float(cells[1]) for cells in samples) > 0
    assert ctview_json(tmp_path / "out.ctv", "--json")["total"]["minor_faults"] > 0
    assert busy.poll() is None


@pytest.mark.real_tools
def test_json_for_a_duration_matches_the_saved_file(busy, tmp_path):
    flags = ["--duration", 1, "--interval", 0.25, "--json", "-o", tmp_path / "out.ctv"]
    document = ctview_json("attach", busy.pid, *flags)
    assert document["metric"] == "minor_faults"
    assert document["timelines"][0]["minor_faults"] == document["total"]["minor_faults"] > 0
    assert json.loads(ctview(tmp_path / "out.ctv", "--json").stdout) == document


def test_a_file_named_like_a_pid_wins(tmp_path):
    (tmp_path / str(os.getpid())).write_bytes(sample("gprof").read_bytes())
    assert ctview_json(os.getpid(), "--json", cwd=tmp_path)["formats"] == ["gprof"]


def test_only_refreshes_that_stay_slow_hold_the_screen_back():
    assert rest_after([]) == 0
    assert rest_after([0.8]) == rest_after([0.8, 0.01]) == rest_after([0.01, 0.8]) == 0.25
    assert rest_after([0.3, 0.2]) == pytest.approx(2)


def test_no_such_process():
    done = ctview("attach", 2**22 + 1)
    assert done.returncode == 2
    assert len(done.stderr.splitlines()) == 1
