"""Finds the source files and headers that a Clang trace names, and scans them.

The scan finds each file's `#include` lines and last declaration. These are needed to repair the
header times of Clang before version 19.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from itertools import accumulate
from pathlib import Path, PurePath

from ctview.model.errors import CtviewError
from ctview.parsers.cmake_names import split_at_target
from ctview.parsers.time_trace.names import normal_path
from ctview.source.syntax.includes import IncludeLine, include_lines
from ctview.source.syntax.strip_comments import code_only
from ctview.source.system_paths import is_installed
from ctview.source.text import read_text
from ctview.toolchain.depfile import read_depfile
from ctview.toolchain.languages import C_FAMILY

_SLACK = 2.0  # seconds; a file system's clock is coarse
_COMPUTED_INCLUDE = re.compile(r"\n[ \t]*+#[ \t]*+include[ \t]++\w")
_INNERMOST_BRACES = re.compile(r"\{[^{}]*+\}")
_BODY = "\0"  # stands for braces and all between them
_END_OF_DECLARATION = re.compile(rf";|{_BODY}(?!\s*+[,;{_BODY})>])")
_INNERMOST_ANGLES = re.compile(r"<[^<>]*+>")
_FUNCTION_OR_VARIABLE_TEMPLATE = re.compile(
    r"\s*+(?:extern\s++)?(?>template\b\s*+)++(?!(?:struct|class|union|using|concept)\b)"
)
_PLAIN_DECLARATION = re.compile(
    r"\s*+(?!(?:template|using|typedef|static_assert|(?:inline\s++)?namespace)\b)\S"
)


class SourceText:
    """One source file's `#include` lines, its amount of code, and its last declaration.

    Every `#if` is treated as true.
    """

    def __init__(self, path: str, text: str) -> None:
        self._path = path
        self.includes = list(include_lines(text))
        self.has_computed_include = bool(_COMPUTED_INCLUDE.search("\n" + text))
        self._first_lines: dict[str, IncludeLine] = {}
        for include in reversed(self.includes):
            self._first_lines[file_name(include)] = include

    def line_naming(self, header: str) -> IncludeLine | None:
        """Returns the first `#include` line that names `header`, or None if there is none.

        Only file names are compared, so `<sys/a.h>` matches `lib/a.h`.
        """
        return self._first_lines.get(header.rpartition("/")[2])

    def code_size(self, after: int = 0, before: int | None = None) -> int:
        """Returns the number of characters of code from line `after + 1` through line `before`.

        If `before` is None, the count runs to the end of the file.
        """
        sizes = self._outline[0]
        last = len(sizes) - 1
        return sizes[last if before is None else min(before, last)] - sizes[min(after, last)]

    def includes_right_after(self, line: int) -> Iterator[IncludeLine]:
        """Yields the `#include` lines that follow `line` with no code between.

        Line 0 is the file's start.
        """
        for include in self.includes:
            if include.line > line:
                if self.code_size(line, include.line):
                    return
                yield include

    @property
    def ends_in_template(self) -> bool:
        """Whether the file's last declaration is a function template or a variable template."""
        return _is_template(self._outline[1])

    @cached_property
    def templates_before_includes(self) -> dict[int, str]:
        """Finds the `#include` lines that directly follow a function or variable template.

        Maps the number of each such line to the text of the template's declaration.
        """
        found, lines, start = {}, self._code().split("\n") if self.includes else [], 0
        for include in self.includes:
            declaration = _last_declaration("\n".join(lines[start : include.line]))
            if _is_template(declaration):
                found[include.line] = declaration
            start = include.line
        return found

    @property
    def ends_in_plain_declaration(self) -> bool:
        """Whether the last declaration in the file declares a function, a variable or a class."""
        return bool(_PLAIN_DECLARATION.match(self._outline[1]))

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(re.findall(r"\w++", self._code()))

    @cached_property
    def _outline(self) -> tuple[list[int], str]:
        """The pair (sizes, declaration) for this file.

        `sizes[n]` is the number of characters of code in the first `n` lines. `declaration` is the
        text of the file's last declaration, with a placeholder for everything in braces.
        """
        code = self._code()
        sizes = list(accumulate(map(len, map(str.strip, code.split("\n"))), initial=0))
        return sizes, _last_declaration(code)

    def _code(self) -> str:
        try:  # few files come to this, so their text is not kept
            return code_only(read_text(Path(self._path)), csharp=False)
        except CtviewError:
            return ""


def _last_declaration(code: str) -> str:
    count = 1
    while count:
        code, count = _INNERMOST_BRACES.subn(_BODY, code)
    *declarations, rest = _END_OF_DECLARATION.split(code)
    return declarations[-1] if declarations and not rest.strip() else ""


def _is_template(declaration: str) -> bool:
    count = 1
    while count:
        declaration, count = _INNERMOST_ANGLES.subn(" ", declaration)
    return bool(_FUNCTION_OR_VARIABLE_TEMPLATE.match(declaration))


def file_name(include: IncludeLine) -> str:
    """Returns the last part of the path in an `#include` line."""
    return include.spelling[1:-1].replace("\\", "/").rpartition("/")[2]


@lru_cache(maxsize=1 << 14)
def _scanned(path: str, stamp: tuple[int, int]) -> SourceText | None:
    try:
        return SourceText(path, read_text(Path(path)))
    except CtviewError:
        return None


class TracedSources:
    """Finds and reads the source files that one trace names.

    A file that has changed since the compile counts as missing.
    """

    def __init__(
        self, trace: str, folder: str | None, module: str, headers: Sequence[str], began: float
    ) -> None:
        """`trace` is the trace's path, and `folder` the compiler's working directory if known.

        `module` is the source file, or "" if the trace does not name it. `began` is the start of
        the compile, in seconds since the epoch.
        """
        self._headers, self._compiled = headers, began
        with suppress(OSError, ValueError):
            self._compiled = max(began, os.path.getmtime(trace))
        self._listed = _dependencies(trace)
        sources = [module] if module else self._listed[:1] or _likely_sources(trace)
        relative = [path for path in headers if not os.path.isabs(path)]
        self._folder = folder or _folder_with(trace, relative) or _folder_with(trace, sources)
        self.text = cache(self._read)
        self.main = next(filter(self.text, map(normal_path, sources)), "")

    @property
    def is_on_this_machine(self) -> bool:
        """Whether any of the project's own source files or headers can be found on this machine.

        System headers do not count.
        """
        own = [path for path in self._headers if not is_installed(path)]
        return bool(self.main) or any(map(self.text, own))

    def find(self, include: IncludeLine, includer: str) -> str | None:
        """Returns the path of the header that an `#include` line in the file `includer` names.

        Only folders that the compile used are searched. Returns None if the header is not found.
        """
        name = include.spelling[1:-1]
        beside = [os.path.dirname(includer)] if include.spelling.startswith('"') else []
        for folder in (*beside, *self._search_path):
            path = normal_path(os.path.join(folder, name))
            is_passed = include.is_next and folder == os.path.dirname(includer)
            if path != includer and not is_passed and self.text(path):
                return path
        return None

    @cached_property
    def _search_path(self) -> list[str]:
        paths = map(normal_path, (self.main, *self._headers, *self._listed))
        folders = dict.fromkeys(map(os.path.dirname, paths))
        for folder in list(folders):
            folders.update(dict.fromkeys(map(str, PurePath(folder).parents)))
        return list(folders)

    def _read(self, path: str) -> SourceText | None:
        if self._folder is None and not os.path.isabs(path):
            return None
        path = os.path.join(self._folder or "", path)
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            return None
        if status.st_mtime > self._compiled + _SLACK:
            return None
        return _scanned(path, (status.st_size, status.st_mtime_ns))


def _dependencies(trace: str) -> list[str]:
    """Returns the files that the `.d` file beside a trace lists, the source first."""
    stem = trace.removesuffix(".gz").removesuffix(".json")
    for path in (f"{stem}.d", f"{stem}.o.d"):
        if os.path.isfile(path):
            with suppress(OSError):
                return read_depfile(path)[1]
    return []


def _likely_sources(trace: str) -> list[str]:
    """Guesses the paths of a trace's source file from the path of the trace itself."""
    stem = os.path.abspath(trace.removesuffix(".gz").removesuffix(".json"))
    if parts := split_at_target(stem):
        target_folder, source = parts
        return [os.path.join(target_folder, up, source) for up in ("", "..")]
    return [stem + suffix for suffix in ("", *C_FAMILY)]


def _folder_with(trace: str, paths: Sequence[str]) -> str | None:
    """Returns the folder to which the relative `paths` most likely refer.

    Each ancestor folder of the file `trace` is a candidate. The winner is the folder in which the
    largest number of `paths` exist. Only the first eight paths are tried. Returns None if no path
    is found in any folder.
    """
    best, most = None, 0
    for folder in map(str, PurePath(os.path.abspath(trace)).parents):
        found = sum(os.path.isfile(os.path.join(folder, path)) for path in paths[:8])
        if found > most:
            best, most = folder, found
    return best
