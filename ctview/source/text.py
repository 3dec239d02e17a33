"""Reads a source file into lines, numbered as a compiler numbers them."""

import os
import stat
from pathlib import Path
from typing import BinaryIO

from ctview.model.errors import CtviewError
from ctview.source.encoding import decode_head, head_of

MAX_SOURCE_BYTES = 32 * 2**20


def read_source(path: Path) -> list[str]:
    """Returns a source file's lines without line endings. Tabs and control characters are kept."""
    lines = read_text(path).split("\n")
    return lines if lines[-1] else lines[:-1]


def read_text(path: Path) -> str:
    """Returns a file's text, with every kind of line end turned into a newline."""
    with open_regular(path) as stream:
        try:
            data = stream.read(MAX_SOURCE_BYTES + 1)
        except OSError as error:
            raise CtviewError(f"{path}: {error.strerror}") from error
    if len(data) > MAX_SOURCE_BYTES:
        raise CtviewError(f"{path}: over the {MAX_SOURCE_BYTES >> 20} MiB limit for a source file")
    head = decode_head(head_of(data))
    if head is None:
        raise CtviewError(f"{path}: a binary file, not source")
    text = data.decode(head.encoding, "replace")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def open_regular(path: Path) -> BinaryIO:
    """Opens a regular file for binary reading, without ever blocking.

    Raises `CtviewError` for a folder, pipe or device, or if the file cannot be opened.
    """
    try:
        mode = os.stat(path).st_mode
        if not stat.S_ISREG(mode):
            kind = "folder" if stat.S_ISDIR(mode) else "pipe" if stat.S_ISFIFO(mode) else "device"
            raise CtviewError(f"{path}: a {kind}, not a file")
        # The path may have become a pipe since the check.
        return open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))
    except OSError as error:
        raise CtviewError(f"{path}: {error.strerror}") from error
    except ValueError as error:
        raise CtviewError(f"{str(path)!r}: not a valid path") from error
