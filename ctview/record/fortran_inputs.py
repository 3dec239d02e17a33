"""Finds and hashes the input files of Fortran compiles. The preprocessor does not list them."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from ctview.record.fingerprints import FileMarks
from ctview.source.code_marks import value_mark
from ctview.toolchain.command import values_of
from ctview.toolchain.compile import Compile
from ctview.toolchain.fortran_modules import modules_of

_INCLUDE = re.compile(rb"""^[ \t#]*+include[ \t]*+["'<]([^"'>\n\0]++)""", re.I | re.MULTILINE)
# `!$omp` and `!GCC$` are directives, not comments.
_QUOTED_OR_COMMENT = re.compile(rb""""[^"\n]*+"|'[^'\n]*+'|!(?![A-Za-z]*+\$)[^\n]*+""")


class FortranInputs:
    """Finds the inputs of a build's Fortran compiles, by following `include` and `use`."""

    def __init__(self, compiles: Iterable[Compile]) -> None:
        self._read, self._modules = cache(_read), cache(modules_of)
        self._definers: dict[str, list[Compile]] = {}
        for compile_ in compiles:
            for module in self._modules(compile_.path).defined:
                self._definers.setdefault(module, []).append(compile_)

    def of(self, compile_: Compile) -> dict[str, FileMarks]:
        """Returns the hashes of each file that a Fortran compile depends on, by path.

        Raises OSError if a source or an included file cannot be read.
        """
        hashes: dict[str, FileMarks] = {}
        waiting = [(compile_.path, compile_)]
        while waiting:
            path, reader = waiting.pop()
            if path not in hashes:
                hashes[path], names = self._read(path)
                waiting += [(_included(name, path, reader), reader) for name in names]
                for module in self._modules(path).used:
                    waiting += [(source.path, source) for source in self._definers.get(module, ())]
                    compiled = _included(f"{module}.mod", "", reader)
                    if module not in self._definers and os.path.isfile(compiled):
                        hashes[compiled] = _marks_of_module(compiled)
        return hashes


def _read(path: str) -> tuple[FileMarks, list[str]]:
    """Reads a Fortran file, and returns (hashes, file names).

    The hashes cover the file's code and string literals. The names come from its `include` lines.
    """
    text = Path(path).read_bytes()
    digest = hashlib.sha256(b" ".join(_QUOTED_OR_COMMENT.sub(b" ", text).split())).digest()
    strings = [piece for piece in _QUOTED_OR_COMMENT.findall(text) if not piece.startswith(b"!")]
    marks = FileMarks(digest, b"".join(map(value_mark, strings)))
    return marks, list(map(os.fsdecode, _INCLUDE.findall(text)))


def _marks_of_module(path: str) -> FileMarks:
    """Returns a short hash of a Fortran .mod file that this build did not produce.

    The hash has only a few bits, because the file may contain secrets.
    """
    data = Path(path).read_bytes()
    return FileMarks(b"", value_mark(b"%d" % len(data)) + value_mark(data))


def _included(name: str, includer: str, reader: Compile) -> str:
    folders = [*map(os.path.dirname, (includer, reader.path)), *values_of("-I", reader.options)]
    folders += values_of("-J", reader.options)
    paths = [os.path.realpath(os.path.join(reader.folder, folder, name)) for folder in folders]
    return next(filter(os.path.isfile, paths), paths[0])
