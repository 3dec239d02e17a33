"""Reads a source file for display, with control characters escaped and syntax highlighting."""

from __future__ import annotations

from functools import cache, lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

from rich.segment import Segment
from rich.style import Style

from ctview.model.display import printable
from ctview.model.errors import CtviewError
from ctview.source.text import read_source
from ctview.toolchain.languages import FIXED_FORM, FORTRAN
from ctview.tui.widgets.picture import DIM, PLAIN, Line

_WIDEST = 2000
_MOST_HIGHLIGHTED = 30_000  # lines
_LANGUAGES = {
    **dict.fromkeys(FORTRAN, "fortran"),
    **dict.fromkeys(FIXED_FORM, "fortranfixed"),
    ".c": "c",
    ".cs": "csharp",
    ".rs": "rust",
    ".s": "gas",
    ".py": "python",
    ".go": "go",
}
_TOKEN_STYLES = {
    ("Comment", "Preproc"): Style(color="magenta"),
    ("Comment", "PreprocFile"): Style(color="green"),
    ("Comment",): DIM,
    ("Keyword", "Type"): Style(color="cyan"),
    ("Keyword",): Style(color="magenta"),
    ("Literal", "String"): Style(color="green"),
    ("Literal",): Style(color="yellow"),
    ("Name", "Function"): Style(bold=True),
    ("Name", "Class"): Style(bold=True),
}


class HighlightedFile:
    """The lines of a source file, which gain colours once `highlight` has run."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines = [printable(line[:_WIDEST].expandtabs(4)) for line in read_source(path)]
        self._styled: list[Line] = []
        self._highlighting = Lock()

    def styled(self, index: int) -> Line:
        """Returns a line by index. It has no colours until `highlight` has reached it."""
        return self._styled[index] if index < len(self._styled) else [Segment(self.lines[index])]

    def highlight(self) -> None:
        from pygments.lexers import get_lexer_by_name

        if not self._highlighting.acquire(blocking=False):  # never released: once is enough
            return
        # Library headers have no suffix, so C++ is the default.
        lexer = get_lexer_by_name(_LANGUAGES.get(self.path.suffix.lower(), "cpp"), stripnl=False)
        line: Line = []
        for token, content in lexer.get_tokens("\n".join(self.lines[:_MOST_HIGHLIGHTED]) + "\n"):
            *ended, rest = content.split("\n")
            for part in ended:
                self._styled.append([*line, Segment(part, _style(token))])
                line = []
            line.append(Segment(rest, _style(token)))


def open_highlighted(path: Path) -> HighlightedFile:
    try:
        return _cached(path, path.stat().st_mtime_ns)
    except OSError as error:
        raise CtviewError(f"{path}: {error.strerror}") from error


@lru_cache(maxsize=16)
def _cached(path: Path, version: int) -> HighlightedFile:
    return HighlightedFile(path)


@cache
def _style(token: Any) -> Style:
    return _TOKEN_STYLES.get(token[:2]) or _TOKEN_STYLES.get(token[:1], PLAIN)
