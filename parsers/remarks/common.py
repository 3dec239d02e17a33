"""Helpers that the parsers of optimization remarks share.

They demangle names, build source positions, and mark remarks about compiler-made copies of a loop.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from ctview.model.builder import ProfileBuilder
from ctview.model.profile import Profile
from ctview.model.remark import Remark
from ctview.parsers.input import Input
from ctview.parsers.profile_helpers import Warn, warner
from ctview.source.demangle import demangle

# Each starts with a literal, which lets the engine skip ahead.
_ITANIUM = re.compile(r"_Z(?<![A-Za-z0-9_$]_Z)[A-Za-z0-9_$]++")
_MICROSOFT = re.compile(r"\?(?<![^\s']\?)[\w?$@]++")
_CLONE = re.compile(r"\.(?:constprop|isra|part|cold|lto_priv|localalias|llvm|specialized)\b[.\d]*+")
_FORTRAN_MODULE = re.compile(r"__([a-z][a-z0-9_]*)_MOD_(\w+)")
_demangle = lru_cache(maxsize=1 << 14)(demangle)

# The vectorizer leaves two loops at one position, and the unroller does not say which it means.
AFTER_VECTORIZING = "vector or remainder"


class Place(NamedTuple):
    file: str | None = None
    line: int | None = None
    column: int | None = None


@lru_cache(maxsize=1 << 12)
def place(file: str | None, line: str | int | None, column: str | int | None) -> Place:
    """Builds the source position of an optimization remark.

    A file such as `<unknown>` gives an empty position. A line or column of 0 becomes None.
    """
    if not file or file in ("<unknown>", "<built-in>", "(null)"):
        return Place()
    return Place(file, _position(line), _position(column))


def _position(written: str | int | None) -> int | None:
    number = int(written or 0)
    return number if 0 < number < 1 << 31 else None


@lru_cache(maxsize=1 << 14)
def function_name(symbol: str) -> str:
    """Returns the demangled name of a symbol, without a clone suffix such as `.constprop.0`."""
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
    builder.add_remarks(read(source, warner(builder, source.name)))
    return builder.build()


def with_unrolled_copies(remarks: Iterable[Remark]) -> Iterator[Remark]:
    """Yields the remarks, marking "unrolled" remarks that apply to only part of a vectorized loop.

    The vectorizer splits a loop into two copies: a vector loop and a remainder loop. If a copy is
    then unrolled, the remark's `copy` field is set. Without that, "completely unrolled" would seem
    to describe the whole source loop.
    """
    vectorized: set[tuple[object, ...]] = set()
    unrolling = False
    for remark in remarks:
        if remark.loop is not None:
            key = (remark.function, remark.file, remark.line, remark.column)
            if remark.topic == "vectorize":
                if unrolling:  # the vectorizer runs first, so this is the next function
                    vectorized.clear()
                    unrolling = False
                if remark.kind == "passed":
                    vectorized.add(key)
            elif remark.topic == "unroll":
                unrolling = True
                if key in vectorized:
                    is_named = "epilogue" in remark.message
                    remark = replace(remark, copy="remainder" if is_named else AFTER_VECTORIZING)
        elif remark.topic == "inline":
            vectorized.clear()
        yield remark
