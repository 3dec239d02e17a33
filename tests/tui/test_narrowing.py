"""Selecting a time range, a thread or a process, which every table then follows."""

import re
import sys
import time
from contextlib import contextmanager
from dataclasses import replace

import pytest

from ctview.load.files import load
from ctview.model.activity import Focus
from ctview.model.saving import save
from ctview.record.attach import attach
from tests.live.watched import compiled, started
from tests.pilot import opened
from tests.support import ctview, sample, unpacked
from tests.terminal import CTVIEW, Terminal

pytestmark = [
    pytest.mark.real_tools,
    pytest.mark.skipif(sys.platform != "linux", reason="watching needs Linux"),
]

# A thread faults steadily on line 10. For each byte of input, the main thread has a burst:
# a large one on line 8, or a small one on line 9. It then takes its title from its argument.
PROGRAM = """#define _GNU_SOURCE
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#define TOUCH(n) { volatile char *p = mmap(0, n * 4096, 3, MAP_PRIVATE | MAP_ANON, -1, 0); \\
  for (int i = 0; i < n; i++) p[i * 4096] = 1; munmap((void *)p, n * 4096); }
__attribute__((noinline)) void large(void) TOUCH(400)
__attribute__((noinline)) void small(void) TOUCH(200)
__attribute__((noinline)) void steady(void) TOUCH(20)
void *work(void *unused) {
  pthread_setname_np(pthread_self(), "worker");
  for (;;) { steady(); usleep(10000); }
}
int main(int count, char **words) {
  pthread_t thread;
  char key;
  if (count > 1) memcpy(words[0], "bursts: user=ann", 17);
  pthread_create(&thread, 0, work, 0);
  while (write(1, "\\n", 1) && read(0, &key, 1) > 0)
    for (int i = 0; i < 50; i++) key == 'L' ? large() : small();
}
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("program")
    (folder / "bursts.c").write_text(PROGRAM)
    return compiled(folder / "bursts.c", folder)


@contextmanager
def running(*command):
    with started(*command) as process:
        process.stdout.readline()
        yield process


def burst(process, kind):
    process.stdin.write(kind)
    process.stdout.readline()


@pytest.fixture(scope="module")
def saved(program):
    with running(program) as process:
        feed = attach(process.pid, 0.2)
        for kind in (b"s", b"L"):
            time.sleep(1.2)
            burst(process, kind)
        time.sleep(1.2)
        feed.stop()
        profile = feed.snapshot()
    if "lines" not in profile.views:
        pytest.skip("perf events are not allowed")
    save(profile, path := program.with_suffix(".ctv"))
    return path


def top_line(screen):
    found = re.search(r"Top lines by minor faults.*\n.*bursts\.c:(\d+)", screen)
    return found and int(found[1])


async def functions(app):
    await app.choose("Functions")
    names = set(app.names) & {"large", "small", "steady"}
    await app.choose("Timeline")
    return names


@pytest.mark.parametrize("size", [(80, 24), (160, 45)])
async def test_one_key_goes_from_a_burst_to_its_line(saved, size):
    async with opened(saved, size, view="timelines") as app:
        await app.press("n")
        assert "Burst 1 of 2" in app.text("footer") and "Only " in app.text("header")
        assert top_line(app.text()) == 8 and "__attribute__" in app.text("pane")
        await app.press("n")
        assert top_line(app.text()) == 9
        assert await functions(app) == {"small", "steady"}
        await app.choose("Flame")
        assert "small" in app.names and "large" not in app.names
        await app.press("escape")
        assert "Only " not in app.text("header") and "large" in app.names


async def test_keys_select_whole_samples_and_w_saves_everything(saved, tmp_path):
    whole = load([str(saved)])
    times = whole.overall.times
    async with opened(saved, view="timelines") as app:
        await app.press("left", "H", "shift+left")
        focus = app.app.workspace.report.focus
        # The last sample may be too short for a column of its own.
        (first,) = (back for back in (-4, -5) if focus.start == pytest.approx(times[back]))
        assert focus.end == pytest.approx(times[-1])
        assert await functions(app) == {"steady"}
        await app.press("L")
        assert app.app.workspace.report.focus.start == pytest.approx(times[first + 1])
        await app.press("w")
        app.app.browser.prompt.type(str(tmp_path / "copy.ctv"))
        await app.press("enter")
    copy = load([str(tmp_path / "copy.ctv")])
    assert copy.total == whole.total and not copy.scope


async def test_the_top_lines_follow_the_cursor_and_enter_narrows_every_table(saved):
    async with opened(saved, view="timelines") as app:
        await app.press("G")
        assert "{worker}" in app.current and top_line(app.text()) == 10
        assert await functions(app) == {"large", "small", "steady"}
        await app.press("enter")
        assert "worker" in app.text("header") and len(app.names) == 3
        assert await functions(app) == {"steady"}
        await app.press("z", "escape")
        assert "Only the last 10 s  esc" in app.text("header")
        await app.press("escape")
        await app.choose("Threads")
        await app.press("enter")
        assert await functions(app) == {"large", "small"}


async def test_a_focus_from_the_command_line_can_be_widened(saved):
    async with opened(saved, focus=Focus(end=0.6)) as app:
        assert await functions(app) == {"steady"}
        await app.press("escape")
        assert await functions(app) == {"large", "small", "steady"}


async def test_the_summary_follows_the_range(saved):
    async with opened(saved, focus=Focus(end=0.6)) as app:
        assert "steady" in app.names and "large" not in app.names
        await app.press("escape")
        assert app.app.browser.tab.title == "Summary" and "large" in app.names


async def test_a_file_with_no_time_range_says_so(saved):
    async with opened(replace(load([str(saved)]), activity=None), view="timelines") as app:
        for key in ("n", "z", "H"):
            await app.press(key)
            assert "no time range" in app.text("footer") and "Only" not in app.text("header")
        await app.press("G")
        assert "in all processes and threads" in app.text("pane")
        await app.press("enter")
        assert "charts only" in app.text("header")


def test_options_on_a_terminal(saved):
    with Terminal(f"{CTVIEW} {saved} --thread worker --own --view functions") as terminal:
        assert "large" not in terminal.wait("Only thread worker", "steady")
        terminal.press("Escape")
        assert "libc" not in terminal.wait("large")
    with Terminal(f"{CTVIEW} {saved} --thread nobody") as terminal:
        terminal.wait("no thread matches nobody", "[exit 2]")
    with Terminal(f"{CTVIEW} {sample('pidstat')} --during 1:2") as terminal:
        terminal.wait("no time range", "[exit 2]")


def test_dragging_the_mouse_in_ascii(saved):
    with Terminal(f"{CTVIEW} {saved} --view timelines", env={"LANG": "C"}) as terminal:
        screen = terminal.wait("Top lines")
        y = next(n for n, line in enumerate(screen.splitlines(), 2) if "Minor faults/s" in line)
        terminal.type(f"\x1b[<0;11;{y}M\x1b[<32;18;{y}M\x1b[<32;24;{y}M\x1b[<0;24;{y}m")
        screen = terminal.wait("Only 0 s to 0.", lambda screen: top_line(screen) == 10)
        assert screen.isascii() and "==" in screen and "??" not in screen


@pytest.mark.usefixtures("saved")
def test_live_a_burst_and_the_last_seconds(program):
    with (
        running(program) as process,
        Terminal(f"{CTVIEW} {process.pid} --interval 0.2") as terminal,
    ):
        terminal.wait("{worker}", "┬1 s", lambda screen: top_line(screen) == 10)
        burst(process, b"L")
        terminal.wait(lambda screen: top_line(screen) == 8)
        terminal.press("n")
        terminal.wait("Burst 1 of", "in the range", lambda screen: top_line(screen) == 8)
        terminal.press("z")
        terminal.wait("Only the last 10 s", lambda screen: top_line(screen) == 8)
        terminal.wait("Only the last 10 s", lambda screen: top_line(screen) == 10)
        terminal.press("Escape")
        terminal.wait(lambda screen: "Only" not in screen and top_line(screen) is not None)


def test_a_title_is_shown_and_never_saved(program, tmp_path):
    with (
        running(program, "--password=hunter2") as process,
        Terminal(f"{CTVIEW} {process.pid} -o o.ctv", (160, 30), cwd=tmp_path) as terminal,
    ):
        terminal.wait("bursts: user=ann", "hunter2", "{worker}")
        terminal.type("w\r")
        terminal.wait("Saved")
        terminal.press("q")
        terminal.wait("[exit 0]")
    saved = [unpacked((tmp_path / name).read_bytes()) for name in ("o.ctv", "ctview.ctv")]
    outputs = [content.decode("latin-1") for content in saved]
    outputs.append(ctview(tmp_path / "o.ctv", "--json").stdout)
    outputs.append(ctview("export", tmp_path / "o.ctv", "--to", "html", "-o", "-").stdout)
    for output in outputs:
        assert "worker" in output and "hunter2" not in output and "user=ann" not in output
