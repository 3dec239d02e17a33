"""Reads the includes and identifiers of source files in all their `#if` branches.

The compiler sees only the active branches. This module shows what another configuration may need.
"""

from __future__ import annotations

import os
import re
from codecs import BOM_UTF8
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path

from ctview.experiment.preprocess import real_path
from ctview.source.syntax.c_lexer import COMMENT_OR_LITERAL, directive_pattern, without_comments
from ctview.toolchain.languages import C_FAMILY, HEADERS, INCLUDED_PARTS, suffix_of
from ctview.tune.checks.unit_text import is_toolchain
from ctview.tune.containers import grouped_by, reachable
from ctview.tune.include_edits.removable_lines import CONDITION, has_include_guard
from ctview.tune.project import Project

_CONTINUATION = re.compile(r"\\\r?\n")
_WORD = re.compile(r"\b[A-Za-z_]\w*|##", re.ASCII)
_SPELLING = re.compile(r'<[^>]+>|"[^"]+"')
_MACRO = re.compile(r"(\w*)(\(.*?\))?(.*)", re.ASCII)  # its name, parameters and body
_INCLUDE = directive_pattern("include|include_next|import")
_DEFINE = directive_pattern("define|undef")
_NOT_CODE = directive_pattern("include|include_next|import|error|warning")
_NOT_NAMES = frozenset(
    _WORD.findall(
        """alignas alignof auto bool break case catch char class const const_cast constexpr
        continue decltype default define defined delete do double dynamic_cast elif else endif enum
        explicit extern false float for friend goto if ifdef ifndef inline int long mutable
        namespace new noexcept nullptr once operator pragma private protected public
        reinterpret_cast return short signed sizeof static static_cast std struct switch template
        this throw true try typedef typename undef union unsigned using virtual void volatile
        while"""
    )
)
PASTE = "##"
_BUILD_FOLDER_MARKS = frozenset({"CMakeCache.txt", "meson-info"})


class FileNames:
    """The identifiers, macros and includes of one C or C++ file, in all its `#if` branches.

    Keywords, comments and literals are ignored.
    """

    def __init__(self, path: str) -> None:
        try:
            text = Path(path).read_bytes()
        except OSError:
            text = b""
        code = os.fsdecode(text.removeprefix(BOM_UTF8))
        self._code = without_comments(_CONTINUATION.sub("", code))

    @cached_property
    def includes(self) -> list[str]:
        """The operand of each `#include`: a name with its quotes or brackets, or a macro."""
        operands = []
        for _, operand in _INCLUDE.findall(self._code):
            spelling = _SPELLING.match(operand)
            operands.append(spelling[0] if spelling else operand.strip())
        return operands

    @cached_property
    def macros(self) -> dict[str, set[str]]:
        """The macros that the file defines or undefines, with the identifiers in their bodies."""
        macros: dict[str, set[str]] = {}
        for _, definition in _DEFINE.findall(self._code):
            name, parameters, body = _MACRO.findall(definition)[0]
            macros.setdefault(name, set()).update(_names(body) - _names(parameters))
        return macros

    @cached_property
    def tested(self) -> set[str]:
        """The identifiers in the file's `#if` conditions, except for its include guard."""
        conditions = [condition for _, condition in CONDITION.findall(self._code)]
        if has_include_guard(self._code):
            del conditions[0]
        return _names("\n".join(conditions))

    @cached_property
    def names(self) -> set[str]:
        """All identifiers in the file's code and macro definitions."""
        return _names(_NOT_CODE.sub("", self._code))

    @cached_property
    def conditional_names(self) -> set[str]:
        """The identifiers in the code inside `#if` blocks.

        The include guard does not count as such a block. Nor does an `#if` that tests only
        `NDEBUG`.
        """
        pieces = CONDITION.split(self._code)
        branches = list(zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True))
        if has_include_guard(self._code):
            branches = branches[1:-1]
        open_conditions: list[set[str]] = []
        names: set[str] = set()
        for keyword, condition, code in branches:
            if keyword.startswith("if"):
                open_conditions.append(set())
            if not open_conditions:
                continue
            if keyword == "endif":
                open_conditions.pop()
            else:
                open_conditions[-1] |= _names(condition)
            if any(tested != {"NDEBUG"} for tested in open_conditions):
                names |= _names(_NOT_CODE.sub("", code))
        return names


def _names(code: str) -> set[str]:
    return set(_WORD.findall(COMMENT_OR_LITERAL.sub(" ", code))) - _NOT_NAMES


class PossibleIncludes:
    """The project's include graph with every `#if` taken as true. All paths are canonical.

    If an `#include` could refer to several files, it is taken to include all of them.
    """

    def __init__(self, project: Project) -> None:
        self._project = project
        self.names = cache(FileNames)
        self.included_by = cache(self._included_by)
        self._find_in_folders = cache(self._in_search_folders)
        self._seen: dict[str, set[str]] = {}  # what the compiler included from each file
        self._search_folders: set[str] = set()
        directives = {directive for source in project.sources for directive in source.directives}
        for includer, _, spelling, header in directives:
            self._seen.setdefault(real_path(includer), set()).add(real_path(header))
            if spelling and header.endswith("/" + spelling[1:-1]):
                self._search_folders.add(real_path(header.removesuffix(spelling[1:-1])))

    @cached_property
    def project_files(self) -> list[str]:
        """The sources and headers below the project's root, outside build folders."""
        root, files = real_path(self._project.root), []
        for folder, subfolders, names in os.walk(root):
            if folder != root and not _BUILD_FOLDER_MARKS.isdisjoint(names + subfolders):
                subfolders.clear()
                continue
            subfolders[:] = [name for name in subfolders if not name.startswith(".")]
            for name in names:
                path = os.path.join(folder, name)
                suffix = suffix_of(name.removesuffix(".in"))
                if suffix in (*C_FAMILY, *HEADERS, *INCLUDED_PARTS) and os.path.isfile(path):
                    files.append(path)
        return sorted(files)

    def with_all_includes(self, files: Iterable[str]) -> set[str]:
        """Returns the given files, and every header that they may include, even indirectly."""
        return reachable(files, self.included_by)

    def is_included(self, file: str) -> bool:
        """Returns whether some file may include this file, in any configuration."""
        return file in self._direct_includers

    def includers(self, file: str) -> set[str]:
        """Returns the other files that may include this file, directly or indirectly."""
        return reachable([file], lambda path: self._direct_includers.get(path, ())) - {file}

    def missing_include(self, file: str) -> str | None:
        """Returns the operand of the file's first `#include` that cannot be resolved, or None."""
        for operand in self.names(file).includes:
            if not self._find(file, operand):
                return operand
        return None

    @cached_property
    def _direct_includers(self) -> dict[str, set[str]]:
        includers: dict[str, set[str]] = {}
        for file in {*map(real_path, self.project_files), *self._seen}:
            if not is_toolchain(file):
                for header in self.included_by(file):
                    includers.setdefault(header, set()).add(file)
        return includers

    @cached_property
    def _files_by_name(self) -> dict[str, list[str]]:
        return grouped_by(self.project_files, os.path.basename)

    def _included_by(self, file: str) -> set[str]:
        headers = set(self._seen.get(file, ()))
        for operand in self.names(file).includes:
            headers |= self._find(file, operand)
        return headers

    def _find(self, file: str, operand: str) -> set[str]:
        if not operand.startswith(('"', "<")):
            return set()
        name = operand[1:-1]
        beside = os.path.join(os.path.dirname(file), name)
        if operand.startswith('"') and os.path.isfile(beside):
            return {real_path(beside)}
        headers = self._find_in_folders(name)
        if is_toolchain(file):
            return set(filter(is_toolchain, headers))
        ending = os.path.normpath("/" + name)
        namesakes = self._files_by_name.get(os.path.basename(name), ())
        return headers | {real_path(path) for path in namesakes if path.endswith(ending)}

    def _in_search_folders(self, name: str) -> set[str]:
        paths = (os.path.join(folder, name) for folder in self._search_folders)
        return {real_path(path) for path in paths if os.path.isfile(path)}
