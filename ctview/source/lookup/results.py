"""Defines the results of looking up source code."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Found:
    """The result of a successful lookup: a source file on this machine, and optionally a line."""

    path: Path
    line: int | None = None
    last_line: int | None = None  # the end of the function's body, if known
    guess: str | None = None  # why this may be the wrong place

    @property
    def is_one_of_several(self) -> bool:
        return bool(self.guess and self.guess.startswith("1 of "))


@dataclass(frozen=True)
class Missing:
    """The result of a lookup that found no source file, with advice for the user."""

    advice: str  # why there is no source, and what would bring it


@dataclass(frozen=True)
class Withheld(Missing):
    """The result of a lookup that found a source file which must not be shown.

    Output that is meant for sharing shows only files under the current folder or a --source folder.
    """

    path: Path


@dataclass(frozen=True)
class SourceFrame:
    """The function, source file and line for a code address. Each of them may be unknown.

    An address in inlined code has several frames, one for each level of inlining.
    """

    function: str | None
    file: str | None
    line: int | None
