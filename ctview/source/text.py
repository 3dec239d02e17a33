"""Reading a source file into the lines that a compiler counts."""

import os
import stat
from pathlib import Path
from typing import BinaryIO

from ctview.model.errors import CtviewError

MAX_SOURCE_BYTES = 32 * 2**20
_WIDE_MARKS = (b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff")
_WIDE_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]


def read_source(path: Path) -> list[str]:
    """The lines, without their ends. Tabs, form feeds and other control characters stay."""
    lines = read_text(path).split("\n")
    return lines if lines[-1] else lines[:-1]


def read_text(path: Path) -> str:
    """The whole file, with every kind of line end turned into a newline."""
    with open_regular(path) as stream:
        try:
            data = stream.read(MAX_SOURCE_BYTES + 1)
        except OSError as error:
            raise CtviewError(f"{path}: {error.strerror}") from error
    if len(data) > MAX_SOURCE_BYTES:
        raise CtviewError(f"{path}: over the {MAX_SOURCE_BYTES >> 20} MiB limit for a source file")
    text = _decode(data)
    if text is None or "\0" in text:
        raise CtviewError(f"{path}: a binary file, not source")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def open_regular(path: Path) -> BinaryIO:
    """Opens a path that a report or binary named, which may be anything, without blocking."""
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


def _decode(data: bytes) -> str | None:
    wide = b"\0" in data or data.startswith(_WIDE_MARKS)
    if not wide:
        try:
            return data.decode()
        except UnicodeDecodeError:
            pass
    elif data.startswith(_WIDE_MARKS):
        utf32 = data.startswith((b"\xff\xfe\0\0", b"\0\0\xfe\xff"))
        return data.decode("utf_32" if utf32 else "utf_16", "replace")
    from charset_normalizer import from_bytes

    # Code is mostly ASCII, so only the other lines say anything about a narrow encoding.
    evidence = data if wide else b"\n".join(x for x in data.splitlines() if not x.isascii())
    matches = from_bytes(
        evidence,
        cp_isolation=_WIDE_ENCODINGS if wide else None,
        cp_exclusion=None if wide else _WIDE_ENCODINGS,
    )
    best = matches.best()
    if wide:
        return str(best) if best and "\n" in str(best) else None
    if best is None or _looks_western(evidence):
        return data.decode("cp1252", "replace")
    text = data.decode(best.encoding, "replace")
    return text if text.count("\n") == data.count(b"\n") else data.decode("cp1252", "replace")


def _looks_western(data: bytes) -> bool:
    """A few accents among ASCII letters fit many code pages, and this one is the most used."""
    shape = data.translate(b"a" * 128 + b"X" * 128)
    return b"XXX" not in shape
