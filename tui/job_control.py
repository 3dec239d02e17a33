"""Shares the terminal with the shell and the editor, as on Ctrl-Z and `fg`."""

import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def handling(handler: Callable[..., object] | signal.Handlers, *numbers: int) -> Iterator[None]:
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


def in_background() -> bool:
    """Says whether another process group has the terminal."""
    try:
        return os.tcgetpgrp(1) != os.getpgrp()
    except OSError:
        return False


def stop_job() -> None:
    """Suspends ctview, as Ctrl-Z does.

    Textual resumes in a signal handler, which never runs if another thread gets SIGCONT.
    """
    with handling(signal.SIG_DFL, signal.SIGTSTP, signal.SIGCONT):
        os.killpg(0, signal.SIGTSTP)  # the whole pipeline, as the terminal would


def wait_for_foreground() -> None:
    """Waits until ctview has the terminal, which `bg` and `kill %1` do not give it."""
    while in_background():
        time.sleep(0.2)  # for the handler of a signal that another thread took
        if in_background():
            signal.raise_signal(signal.SIGSTOP)
