"""Helps all remark parsers to read names and positions, and to make the profile."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from ctview.model.builder import ProfileBuilder
from ctview.model.profile import Profile
from ctview.model.remark import Remark
from ctview.parsers.input import Input
from ctview.source.demangle import demangle

Warn: TypeAlias = Callable[[int | None, str], None]

# Each starts with a literal, which lets the engine skip ahead.
_ITANIUM = re.compile(r"_Z(?<![A-Za-z0-9_$]_Z)[A-Za-z0-9_$]++")
_MICROSOFT = re.compile(r"\?(?<![^\s']\?)[\w?$@]++")
_CLONE = re.compile(r"\.(?:constprop|isra|part|cold|lto_priv|localalias|llvm|specialized)\b[.\d]*+")
_FORTRAN_MODULE = re.compile(r"__([a-z][a-z0-9_]*)_MOD_(\w+)")
_demangle = lru_cache(maxsize=1 << 14)(demangle)


class Place(NamedTuple):
    file: str | None = None
    line: int | None = None
    column: int | None = None


@lru_cache(maxsize=1 << 12)
def place(file: str | None, line: str | int | None, column: str | int | None) -> Place:
    """Returns a source position. Line 0 and a file in brackets mean that it is unknown."""
    if not file or file in ("<unknown>", "<built-in>", "(null)"):
        return Place()
    return Place(file, _position(line), _position(column))


def _position(written: str | int | None) -> int | None:
    number = int(written or 0)
    return number if 0 < number < 1 << 31 else None


@lru_cache(maxsize=1 << 14)
def function_name(symbol: str) -> str:
    """Returns a function's name in the source, also for a clone that the optimizer made."""
    symbol = _CLONE.sub("", symbol)
    in_module = _FORTRAN_MODULE.fullmatch(symbol)
    return f"{in_module[1]}::{in_module[2]}" if in_module else _demangle(symbol)


def readable(message: str) -> str:
    """Returns the message on one line, with its symbols demangled."""
    message = one_line(message)
    if "_Z" in message:
        message = _ITANIUM.sub(_demangled, message)
    return _MICROSOFT.sub(_demangled, message) if "?" in message else message


def one_line(text: str) -> str:
    return " ".join(text.split()) if "\n" in text or "  " in text or "\t" in text else text.strip()


def _demangled(symbol: re.Match[str]) -> str:
    return _demangle(symbol[0])


def profile_of(
    format_name: str, source: Input, read: Callable[[Input, Warn], Iterable[Remark]]
) -> Profile:
    builder = ProfileBuilder(format_name)

    def warn(line: int | None, text: str) -> None:
        builder.warn(f"{source.name}:{line}: {text}" if line else f"{source.name}: {text}")

    builder.add_remarks(read(source, warn))
    return builder.build()
