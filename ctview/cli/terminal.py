"""Prints messages for the user, and connects the app to the terminal."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from time import monotonic

import click

from ctview.model.ascii_fallback import locale_is_ascii, signs_in_ascii
from ctview.model.display import printable
from ctview.model.profile import NOTE

_QUIET_SECONDS = 2.0


def say(message: str) -> None:
    """Prints a message on standard error, with control characters spelled out."""
    click.echo("".join(for_locale(["ctview: ", printable(message)])), err=True)


def warn(warning: str) -> None:
    """Prints one of a profile's warnings or notes on standard error."""
    is_note = warning.startswith(NOTE)
    say(f"note: {warning.removeprefix(NOTE)}" if is_note else f"warning: {warning}")


def confirm(*explanation: str, question: str) -> bool:
    """Asks a yes-or-no question on the terminal, and returns whether the answer is yes.

    This works even if standard input is redirected.
    """
    lines = [f"ctview: {printable(line)}\n" for line in explanation]
    click.echo("".join(for_locale([*lines, f"{question} [y/N] "])), nl=False)
    keyboard = _open_keyboard()
    try:
        answer = os.read(keyboard, 256)  # a terminal gives one line at a time
    finally:
        os.close(keyboard)
    return answer.strip().lower() in (b"y", b"yes")


class ProgressLine:
    """Shows progress on stderr: as one updating line on a terminal, or else every few seconds."""

    def __init__(self) -> None:
        self._shown, self._due = "", monotonic() + _QUIET_SECONDS

    def show(self, text: str) -> None:
        """Shows `text` as the current progress. An empty string clears the line."""
        if text != self._shown and sys.stderr.isatty():
            width = os.get_terminal_size(2).columns or 80
            # never erase another program's password prompt
            erase = "\r\x1b[K" if self._shown else ""
            click.echo(erase + printable(text)[: width - 1], nl=False, err=True)
        elif not text:
            self._due = monotonic() + _QUIET_SECONDS
        elif monotonic() >= self._due and not sys.stderr.isatty():
            self._due = monotonic() + 5 * _QUIET_SECONDS
            say(text)
        self._shown = text


def for_locale(lines: Iterable[str]) -> Iterable[str]:
    """Returns the lines, with ctview's arrows and other symbols in ASCII if the locale needs it."""
    return map(signs_in_ascii, lines) if locale_is_ascii() else lines


def is_interactive() -> bool:
    """Returns whether there is a terminal to draw on and a keyboard to read."""
    if not sys.stdout.isatty() or os.environ.get("TERM") == "dumb":
        return False
    try:
        os.close(_open_keyboard())
    except OSError:
        return False
    return True


@contextmanager
def screen_and_keyboard() -> Iterator[None]:
    """Connects stdin and stderr to the terminal, for the full-screen app.

    Textual reads keys from stdin and draws on stderr. Only stderr is restored after the `with`
    block.
    """
    stderr, keyboard = os.dup(2), _open_keyboard()
    os.dup2(keyboard, 0)
    os.dup2(1, 2)
    os.close(keyboard)
    try:
        yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


def _open_keyboard() -> int:
    if os.isatty(0):
        return os.dup(0)
    # The terminal's own name comes first, because macOS cannot poll /dev/tty.
    try:
        return os.open(os.ttyname(1), os.O_RDWR)
    except OSError:
        return os.open("/dev/tty", os.O_RDWR)
