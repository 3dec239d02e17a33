"""Finds compiler diagnostics among the lines of a build log."""

import posixpath
import re
from typing import NamedTuple

from ctview.parsers.remarks.common import Place, place

_LABEL = re.compile(r"(?:^|:\s)\s?(optimized|missed|note|remark|[Ww]arning|(?:fatal )?[Ee]rror):")
_POSITION = re.compile(r":([0-9]{1,9})(?::([0-9]{1,9}))?$|\(([0-9]{1,9})(?:, ?([0-9]{1,9}))?\) ?$")
_CHANGE = re.compile(
    r"\S*(?:make|ninja)(?:\.exe)?(?:\[([0-9]{1,3})\])?: (Entering|Leaving) directory [`'‘](.+)['’]"
)
_ABSOLUTE = re.compile(r"[/\\<]|[A-Za-z]:")


class Diagnostic(NamedTuple):
    place: Place
    label: str
    text: str


class DiagnosticReader:
    """Parses the compiler diagnostics in a build log, and resolves their relative paths.

    Paths are relative to the directory that make is in, so the log's changes of directory are
    tracked.
    """

    def __init__(self) -> None:
        self._open: list[tuple[str | None, str]] = []  # make's level, and its directory
        self._directory: str | None = None

    def diagnostic(self, line: str) -> Diagnostic | None:
        """Returns the compiler diagnostic on a line, or None.

        Call this for every line of the log, stripped, so that changes of directory are seen.
        """
        label = _LABEL.search(line)
        if label:
            return Diagnostic(self.place(line[: label.start()]), label[1], line[label.end() :])
        if "ing directory" in line and (change := _CHANGE.fullmatch(line)):
            self._change(change[1], change[3], entering=change[2] == "Entering")
        elif line.startswith("cd "):  # the recipe runs somewhere else
            self._directory = None
        return None

    def place(self, text: str) -> Place:
        position = _POSITION.search(text)
        if not position:
            return Place()
        file = text[: position.start()]
        if self._directory and file != "(null)" and not _ABSOLUTE.match(file):
            file = posixpath.normpath(posixpath.join(self._directory, file))
        return place(file, position[1] or position[3], position[2] or position[4])

    def _change(self, level: str | None, directory: str, *, entering: bool) -> None:
        if entering:
            self._open = [*self._open[-255:], (level, directory)]
        elif (level, directory) in self._open:
            self._open.remove((level, directory))
        # Two makes of one level run side by side, and a line could come from either.
        is_clear = len(dict(self._open)) == len(set(self._open))
        self._directory = self._open[-1][1] if self._open and is_clear else None
