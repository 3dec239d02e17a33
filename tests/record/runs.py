"""Runs a command as an ordinary user, plainly or recorded, on a terminal or off it."""

import fcntl
import os
import re
import select
import struct
import subprocess
import sys
import termios
import time

from tests.support import ROOT

RECORD = [sys.executable, "-m", "ctview", "record"]
NO_PERF_EVENTS = [sys.executable, str(ROOT / "tests/refusing.py"), "perf_event_open"]
TABLES, FINISHED, QUESTION = b"\x1b[?1049h", b"exited with", b"Pause it? [y/N] "
_SCREEN = re.compile(rb"\x1b\[\?1049h.*?\x1b\[\?1049l", re.DOTALL)
_MODE = re.compile(rb"\x1b\[[?<>][\d;]*(?:[hlu]|\$p)")
_OWN_LINE = re.compile(rb"(?m)^(?:ctview: |Pause it\? ).*\n")


class OnTerminal:
    """A command on a bare pseudo-terminal, below a shell that stays the session's leader."""

    def __init__(self, command, **settings):
        self.master, slave = os.openpty()
        self.resize(30, 100)
        self.received = b""
        self.shell = subprocess.Popen(
            ["setsid", "-c", "sh", "-c", '"$@"; echo "[status $?]"; exec sleep 99', "sh", *command],
            stdin=slave,
            stdout=slave,
            stderr=slave,
            **settings,
        )
        os.close(slave)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.hang_up()
        self.shell.kill()
        self.shell.wait()

    def hang_up(self):
        if self.master is not None:
            os.close(self.master)
        self.master = None

    def resize(self, lines, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", lines, columns, 0, 0))

    def type(self, keys):
        os.write(self.master, keys)

    @property
    def printed(self):
        """What has been written outside the tables' screen."""
        outside = _SCREEN.sub(b"", self.received).partition(TABLES)[0]
        return _MODE.sub(b"", outside)

    @property
    def commands_output(self):
        return _OWN_LINE.sub(b"", self.printed)

    def wait(self, condition, seconds=90):
        """Reads until the condition holds. Bytes must have been printed outside the tables."""
        deadline = time.monotonic() + seconds
        while not (condition() if callable(condition) else condition in self.printed):
            assert time.monotonic() < deadline, (condition, self.printed, self.received[-2000:])
            while select.select([self.master], [], [], 0.02)[0] and time.monotonic() < deadline:
                self.received += os.read(self.master, 1 << 16)

    def wait_for_tables(self, text):
        self.wait(lambda: text in self.received.rpartition(TABLES)[2])

    def quit_when_finished(self):
        self.wait_for_tables(FINISHED)
        self.type(b"q")
        self.wait(b"[status ")
