"""Connects the user's terminal to a recorded command, to show its output and send it keys."""

from __future__ import annotations

import os
import re
import select
import signal
import termios
import time
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from ctview.live.pause.suspension import no_pauses
from ctview.tui.job_control import stop_job, wait_for_foreground

if TYPE_CHECKING:
    from ctview.live.build.child import Child

CTRL_C, CTRL_BRACKET = b"\x03", b"\x1d"
# Escape sequences meant for the app that may still arrive over a slow link: replies about two
# terminal modes, and size, mouse and focus reports. A prompt would take them for typed input.
_LATE_REPORTS = re.compile(rb"\x1b\[(?:\?20(?:26|48);\d\$y|48;[\d;]+t|<[\d;]+[Mm]|[IO])")
_LATE_SECONDS = 2.0


def pass_keys(child: Child, until_key: bytes, is_over: Callable[[], bool] = lambda: False) -> bool:
    """Sends the user's keys to the recorded command.

    Stops when the command exits, `is_over()` is true, or the user presses `until_key`. Returns True
    only in the last case.
    """
    terminal, waiting = child.terminal, b""
    reports_end = time.monotonic() + _LATE_SECONDS
    while terminal and not (child.has_ended or is_over()):
        with _raw_terminal():
            while not (child.has_ended or is_over() or _is_suspended(child)):
                terminal.copy_size()
                waiting = terminal.type(waiting)
                keys = _read_keys(0.01 if waiting else 0.05)
                if keys is None:
                    return False
                if time.monotonic() < reports_end:
                    keys = _LATE_REPORTS.sub(b"", keys)
                keys, found, _ = keys.partition(until_key)
                waiting = terminal.type(waiting + keys)
                if found:
                    return True
        if _is_suspended(child):
            suspend_with(child)
    return False


def pass_typed_ahead(child: Child) -> None:
    """Sends the recorded command any complete lines that were typed before the app started."""
    while child.terminal and (keys := _read_keys(0)):
        child.terminal.type(keys)


def suspend_with(child: Child | None) -> None:
    """Suspends ctview and the recorded command, as Ctrl-Z would.

    The shell's `fg` resumes both. `bg` resumes only the command; ctview keeps waiting until it is
    in the foreground again.
    """
    terminal = child.terminal if child else None
    with no_pauses():
        if terminal:
            terminal.signal_foreground(signal.SIGTSTP)
        stop_job()
        if terminal:
            terminal.signal_foreground(signal.SIGCONT)
        wait_for_foreground()


def _is_suspended(child: Child) -> bool:
    process = child.stat()
    return process is not None and process.state == "T"


def _read_keys(seconds: float) -> bytes | None:
    """Returns the bytes typed within `seconds`, or None if the terminal has hung up."""
    try:
        if not select.select([0], [], [], seconds)[0]:
            return b""
        return os.read(0, 4096) or None
    except OSError:
        return None


@contextmanager
def _raw_terminal() -> Iterator[None]:
    """Puts the user's terminal in raw mode for the `with` block.

    Echo and Ctrl-C are then handled by the recorded command's pseudo-terminal.
    """
    before = None
    with suppress(termios.error):  # the terminal may hang up at any time
        before = termios.tcgetattr(0)
        tty.setraw(0, termios.TCSANOW)
    try:
        yield
    finally:
        with suppress(termios.error):
            if before:
                termios.tcsetattr(0, termios.TCSANOW, before)
