"""Reads a report that the user pastes into the terminal."""

import os
import re
import tempfile
import termios
from collections.abc import Iterator

import click

from ctview.cli.terminal import say

_LOCAL_MODES, _CHARACTERS = 3, 6  # positions in a terminal's attributes
_END = re.compile(rb"[\x04\0]")  # Linux stores a Ctrl-D that was typed ahead as NUL


def take_paste() -> None:
    """Reads from the terminal up to Ctrl-D, and replaces standard input with that text."""
    with tempfile.TemporaryFile() as copy:
        usual, unbuffered = termios.tcgetattr(0), termios.tcgetattr(0)
        unbuffered[_LOCAL_MODES] &= ~termios.ICANON  # canonical mode cuts lines at 4,095 bytes
        unbuffered[_CHARACTERS][termios.VMIN], unbuffered[_CHARACTERS][termios.VTIME] = 1, 0
        try:
            termios.tcsetattr(0, termios.TCSANOW, unbuffered)
            say("paste a report, then press Ctrl-D")
            copy.writelines(_typed())
        finally:
            termios.tcsetattr(0, termios.TCSANOW, usual)
            click.echo(err=True)
        copy.seek(0)
        os.dup2(copy.fileno(), 0)


def _typed() -> Iterator[bytes]:
    while chunk := os.read(0, 1 << 16):
        text, *after_the_end = _END.split(chunk)
        yield text
        if after_the_end:
            return
