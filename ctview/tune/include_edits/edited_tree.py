"""Applies edits of `#include` lines to copies of the user's files, and writes them as a patch."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import diff_bytes, unified_diff
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from ctview.experiment.preprocess import real_path
from ctview.experiment.runner import Runner
from ctview.toolchain.command import Argument
from ctview.toolchain.compile import Compile
from ctview.tune.checks.unit_text import is_toolchain
from ctview.tune.include_edits.removable_lines import IncludeLines
from ctview.tune.project import Project, Source, files_read_by

_PATH_OPTION = re.compile(r"(-I|-i(?:system|quote|dirafter|macros)|--?include)=?(/.*)?", re.DOTALL)
_PREFIX_MAP = re.compile(r"(-f(?:file|macro)-prefix-map=)(/.*)", re.DOTALL)


class Edit(NamedTuple):
    """An `#include` line to remove, or to move to other files. All paths are canonical."""

    file: str
    line: int
    spelling: str
    header: str
    moved_to: tuple[str, ...] = ()  # the source files that the line is added to

    @property
    def files(self) -> tuple[str, ...]:
        """The file that loses the `#include` line, and those that gain it."""
        return self.file, *self.moved_to

    def spelling_in(self, source: str) -> str:
        """Returns the header's name, with quotes or brackets, for an `#include` in `source`."""
        beside = os.path.join(os.path.dirname(self.file), self.spelling[1:-1])
        is_beside = self.spelling[0] == '"' and real_path(beside) == self.header
        relative = os.path.relpath(self.header, os.path.dirname(source))
        return f'"{relative}"' if is_beside else self.spelling


class SourceTree:
    """The user's unedited files, and the set of files that each translation unit reads."""

    def __init__(self, project: Project, runner: Runner) -> None:
        self._runner, self.root = runner, real_path(project.root)
        self.lines = cache(lambda file: IncludeLines(Path(file).read_bytes()))
        self.reads = {source: files_read_by(source) for source in project.sources}

    @cached_property
    def mirror(self) -> Mirror:
        return Mirror(self._runner.folder(), self.reads)

    def name_of(self, file: str) -> str:
        """Returns a canonical path relative to the project's root folder."""
        return os.path.relpath(file, self.root)


class EditedTree:
    """Copies of the user's files with some `#include` lines removed or moved.

    All instances write their copies to the same scratch folder. So only one instance may be
    compiled at a time.
    """

    def __init__(self, tree: SourceTree, edits: Sequence[Edit]) -> None:
        self._tree, self.edits = tree, tuple(edits)
        files = sorted({file for edit in edits for file in edit.files})
        self.copies = {file: b"".join(self._lines(file, keep_numbers=True)) for file in files}

    def affects(self, source: Source) -> bool:
        """Returns whether the translation unit reads an edited file."""
        return not self._tree.reads[source].isdisjoint(self.copies)

    def applied(self, compile_: Compile) -> Compile:
        """Returns the compile command changed to read the edited copies of the user's files.

        It first writes those copies into the scratch folder that mirrors the file system.
        """
        self._tree.mirror.show(self.copies)
        return self._tree.mirror.moved(compile_)

    def path(self, path: str) -> str:
        """Returns the path that a compile of the edited copies uses for one of the user's files."""
        return self._tree.mirror.path(path)

    def patch(self) -> bytes:
        """Returns the edits as a unified diff, for `patch -p1` in the project's root."""
        diff: list[bytes] = []
        for file in self.copies:
            old, new = self._tree.lines(file).lines, list(self._lines(file, keep_numbers=False))
            before, after = (_label(f"{side}/{self._tree.name_of(file)}") for side in "ab")
            diff += diff_bytes(unified_diff, old, new, before, after)
        unended = b"\n\\ No newline at end of file\n"
        return b"".join(line if line.endswith(b"\n") else line + unended for line in diff)

    def _lines(self, file: str, *, keep_numbers: bool) -> Iterator[bytes]:
        text = self._tree.lines(file)
        gone = {edit.line for edit in self.edits if edit.file == file}
        moved_here = (edit for edit in self.edits if file in edit.moved_to)
        added = dict.fromkeys(edit.spelling_in(file) for edit in moved_here)
        for number, line in enumerate(text.lines, 1):
            ending = b"\r\n" if line.endswith(b"\r\n") else b"\n"
            if number not in gone or keep_numbers:
                yield ending if number in gone else line
            if added and number == text.last_include:
                yield from (b"#include " + os.fsencode(header) + ending for header in added)
                if keep_numbers:
                    yield b"#line %d%b" % (number + 1, ending)


def _label(name: str) -> bytes:
    """Returns a file name for a diff header, quoted so that both patch and git accept it."""
    plain = os.fsencode(name)
    escaped = re.sub(rb'["\\\x00-\x1f]', lambda match: b"\\%03o" % ord(match[0]), plain)
    if escaped != plain:
        return b'"%b"' % escaped
    return plain + b"\t" if b" " in plain else plain


class Mirror:
    """A tree of symbolic links, below the folder `top`, that mirrors the whole file system.

    Replacing a link by an edited copy lets a compile see an edit while the user's file stays
    untouched. One set of copies is in place at a time. Folders that lead to the build's files are
    real folders, not links, so `..` stays inside the mirror.
    """

    def __init__(self, top: str, sources: Iterable[Source]) -> None:
        self.top = top
        self._shown: Mapping[str, bytes] = {}
        self._lock = threading.Lock()
        paths = {path for source in sources for path in _paths_of(source)}
        paths |= set(map(real_path, paths))
        folders = {real_path(str(parent)) for path in paths for parent in Path(path).parents}
        for folder in folders:
            os.makedirs(self.path(folder), exist_ok=True)
        for folder in folders:
            with suppress(PermissionError), os.scandir(folder) as entries:
                for entry in (entry for entry in entries if entry.path not in folders):
                    # The user's own link may lead to a file that has a copy.
                    target = self.path(real_path(entry.path)) if entry.is_symlink() else entry.path
                    os.symlink(target, self.path(entry.path))

    def path(self, path: str) -> str:
        """Returns where an absolute path is inside the mirror. A relative path is unchanged."""
        return self.top + path if os.path.isabs(path) else path

    def show(self, copies: Mapping[str, bytes]) -> None:
        """Puts edited copies of files into the mirror. `copies` maps canonical paths to contents.

        Any other file that an earlier call replaced becomes a link to the original again.
        """
        with self._lock:
            if copies == self._shown:
                return
            for file in self._shown.keys() | copies.keys():
                place = Path(self.path(file))
                if not Path(os.path.realpath(place.parent)).is_relative_to(self.top):
                    raise ValueError(f"no source reads {file}")  # it is the user's own folder
                place.unlink(missing_ok=True)
                if file in copies:
                    place.write_bytes(copies[file])
                else:
                    place.symlink_to(file)
            self._shown = copies

    def moved(self, compile_: Compile) -> Compile:
        """Returns the compile command changed to read its files from the mirror folder.

        `__FILE__` still gives the original paths.
        """
        folder, source = self.path(compile_.folder), self.path(compile_.source)
        return replace(compile_, folder=folder, source=source, options=()).plus(
            f"-fmacro-prefix-map={self.top}/=/",  # first, so that the user's own maps win
            *(word for argument in compile_.options for word in self._words(argument)),
        )

    def _words(self, argument: Argument) -> tuple[str, ...]:
        if match := _PREFIX_MAP.fullmatch(argument.option):
            return argument.option, match[1] + self.path(match[2])
        match = _PATH_OPTION.fullmatch(argument.option)
        path = match and (match[2] or argument.value)
        return (match[1], self.path(path)) if match and path else argument.words


def _paths_of(source: Source) -> Iterator[str]:
    yield source.given_path
    yield os.path.join(source.compile.folder, "any")
    yield from (header for header in source.included if not is_toolchain(header))
