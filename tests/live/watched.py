"""Real programs to watch."""

import subprocess
import time
from contextlib import contextmanager

from ctview.live import procfs
from tests.support import ROOT, need_tool

COUNTED = ROOT / "tests/live/programs/counted.c"


def compiled(source, folder):
    program = folder / source.stem
    subprocess.run([need_tool("cc"), "-O1", "-g", "-pthread", "-o", program, source], check=True)
    return program


@contextmanager
def started(*command, **settings):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, **pipes, **settings) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def ready(program, *arguments, **settings):
    """counted.c, waiting for `go`."""
    with started(program, *arguments, **settings) as process:
        assert process.stdout.readline() == b"ready\n"
        yield process


def go(process):
    """The minor and major faults that the program counted for itself."""
    process.stdin.write(b"!")
    return [int(word) for word in process.stdout.readline().split()]


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def until_zombie(pid):
    until(lambda: procfs.stat(pid).has_ended)


def final(feed):
    until(lambda: feed.finished)
    return feed.snapshot()
