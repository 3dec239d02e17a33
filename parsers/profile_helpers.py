"""Helpers that several parsers use to add warnings and rows to a `ProfileBuilder`."""

import posixpath
from collections import Counter
from collections.abc import Callable

from ctview.model.builder import ProfileBuilder

Warn = Callable[[int | None, str], None]  # takes a line number of the input, and the message


def warner(builder: ProfileBuilder, input_name: str) -> Warn:
    """Returns a function that adds the warning `input_name:line: message` to the profile."""

    def warn(line: int | None, text: str) -> None:
        builder.warn(f"{input_name}:{line}: {text}" if line else f"{input_name}: {text}")

    return warn


def line_entry(builder: ProfileBuilder, file: str, line: int) -> int:
    """Returns the id of a source line's row in the profile's `lines` table, adding it if new."""
    return builder.entry("lines", f"{posixpath.basename(file)}:{line}", file=file, line=line)


class DistinctEntries:
    """Creates a new profile row on every `add`, even if a row with that name exists.

    This keeps apart the costs of different functions that have the same name.
    """

    def __init__(self, builder: ProfileBuilder, view: str = "functions") -> None:
        self._builder, self._view = builder, view
        self._copies: Counter[tuple[str, str | None, int | None]] = Counter()

    def add(self, name: str, file: str | None = None, line: int | None = None) -> int:
        copy = self._copies[name, file, line]
        self._copies[name, file, line] += 1
        return self._builder.entry(self._view, name, file=file, line=line, copy=copy)
