"""Installs signal handlers, for the full-screen app and for every command. It imports no UI."""

import signal
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

Handler = Callable[[int, FrameType | None], object] | signal.Handlers

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
ENDING_OR_QUIT = (*ENDING_SIGNALS, signal.SIGQUIT)
_OTHERS = "ABRT USR1 USR2 ALRM VTALRM PROF XCPU"
if sys.platform == "linux":
    _OTHERS += " IO PWR STKFLT"
# Every signal that terminates a process and whose handling can wait, unlike that of SIGSEGV.
FATAL_SIGNALS = (
    *ENDING_OR_QUIT,
    *(getattr(signal, f"SIG{name}") for name in _OTHERS.split()),
    *range(getattr(signal, "SIGRTMIN", signal.NSIG), signal.NSIG),
)


def set_handler(
    handler: Handler, numbers: Iterable[int], even_if_ignored: Collection[int] = ()
) -> dict[int, Any]:
    """Installs a handler for the given signals, and returns the handlers that it replaced.

    An ignored signal, such as SIGHUP under nohup, stays ignored unless `even_if_ignored` has it.
    """
    return {
        number: signal.signal(number, handler)
        for number in numbers
        if number in even_if_ignored or signal.getsignal(number) != signal.SIG_IGN
    }


@contextmanager
def handling(
    handler: Handler, numbers: Iterable[int], even_if_ignored: Collection[int] = ()
) -> Iterator[None]:
    """Installs a signal handler as `set_handler` does, and restores the old handlers afterwards."""
    replaced = set_handler(handler, numbers, even_if_ignored)
    try:
        yield
    finally:
        for number, old_handler in replaced.items():
            signal.signal(number, old_handler)


def interrupt_once() -> list[int]:
    """Makes the next SIGINT, SIGTERM, SIGHUP or SIGQUIT raise KeyboardInterrupt.

    Later signals raise nothing, so that they cannot interrupt the cleanup. Returns a list to
    which the number of every received signal is appended.
    """
    received: list[int] = []

    def handle(number: int, _: object) -> None:
        received.append(number)
        if len(received) == 1:
            raise KeyboardInterrupt

    set_handler(handle, ENDING_OR_QUIT)
    return received


@contextmanager
def signals_blocked() -> Iterator[None]:
    """Delays SIGINT, SIGTERM, SIGHUP and SIGQUIT until the end of the `with` block."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, ENDING_OR_QUIT)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
