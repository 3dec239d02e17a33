"""Applies edits of `#include` lines to copies of the user's files, and writes them as a patch."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from difflib import diff_bytes, unified_diff
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from ctview.experiment.preprocess import real_path
from ctview.toolchain.compile import Compile
from ctview.tune.include_lines import IncludeLines
from ctview.tune.mirror import Mirror
from ctview.tune.project import Source
from ctview.tune.trials import Trials


class Edit(NamedTuple):
    """An `#include` line that goes. All paths are real ones."""

    file: str
    line: int
    spelling: str
    header: str
    moved_to: tuple[str, ...] = ()  # the sources that get the line

    def spelling_in(self, source: str) -> str:
        """Returns the header's name as another file must spell it."""
        beside = os.path.join(os.path.dirname(self.file), self.spelling[1:-1])
        is_beside = self.spelling[0] == '"' and real_path(beside) == self.header
        relative = os.path.relpath(self.header, os.path.dirname(source))
        return f'"{relative}"' if is_beside else self.spelling


class Tree:
    """The user's files as they are, and which of them each source reads."""

    def __init__(self, trials: Trials) -> None:
        self._trials, self.root = trials, real_path(trials.project.root)
        self.lines = cache(lambda file: IncludeLines(Path(file).read_bytes()))
        self.reads = {
            s: {real_path(s.compile.path), *(real_path(each.header) for each in s.directives)}
            for s in trials.project.sources
        }

    @cached_property
    def mirror(self) -> Mirror:
        return Mirror(self._trials.runner.folder(), self.reads)

    def name_of(self, file: str) -> str:
        """Returns a real path as seen from the root."""
        return os.path.relpath(file, self.root)


class EditedTree:
    """The user's files after some edits. Compiles of two of these must not run at once."""

    def __init__(self, tree: Tree, edits: Sequence[Edit]) -> None:
        self._tree, self.edits = tree, tuple(edits)
        files = sorted({file for each in edits for file in (each.file, *each.moved_to)})
        self.copies = {file: b"".join(self._lines(file, keep_numbers=True)) for file in files}

    def affects(self, source: Source) -> bool:
        """Says whether the source reads an edited file."""
        return not self._tree.reads[source].isdisjoint(self.copies)

    def applied(self, compile_: Compile) -> Compile:
        """Returns the compile as it reads the copies."""
        self._tree.mirror.show(self.copies)
        return self._tree.mirror.moved(compile_)

    def path(self, path: str) -> str:
        """Returns the path through which such a compile reaches one of the user's files."""
        return self._tree.mirror.path(path)

    def patch(self) -> bytes:
        """Returns the edits as a unified diff, for `patch -p1` in the project's root."""
        found: list[bytes] = []
        for file in self.copies:
            old, new = self._tree.lines(file).lines, list(self._lines(file, keep_numbers=False))
            before, after = (_label(f"{side}/{self._tree.name_of(file)}") for side in "ab")
            found += diff_bytes(unified_diff, old, new, before, after)
        unended = b"\n\\ No newline at end of file\n"
        return b"".join(line if line.endswith(b"\n") else line + unended for line in found)

    def _lines(self, file: str, *, keep_numbers: bool) -> Iterator[bytes]:
        text = self._tree.lines(file)
        gone = {each.line for each in self.edits if each.file == file}
        added = dict.fromkeys(e.spelling_in(file) for e in self.edits if file in e.moved_to)
        for number, line in enumerate(text.lines, 1):
            ending = b"\r\n" if line.endswith(b"\r\n") else b"\n"
            if number not in gone or keep_numbers:
                yield ending if number in gone else line
            if added and number == text.last_include:
                yield from (b"#include " + os.fsencode(each) + ending for each in added)
                yield from [b"#line %d%b" % (number + 1, ending)] * keep_numbers


def _label(name: str) -> bytes:
    """Returns a file's name as both patch and git read it."""
    plain = os.fsencode(name)
    escaped = re.sub(rb'["\\\x00-\x1f]', lambda found: b"\\%03o" % ord(found[0]), plain)
    return b'"%b"' % escaped if escaped != plain else plain + b"\t" * (b" " in plain)
