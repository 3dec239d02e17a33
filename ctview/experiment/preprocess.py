"""Runs the preprocessor on a compile's source, and lists the `#include` directives it executes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from ctview.experiment.runner import Outcome, Runner
from ctview.model.errors import CtviewError
from ctview.model.include_graph import Directive
from ctview.source.syntax.c_lexer import LINE_MARKER
from ctview.toolchain.compile import CLANG, GCC, Compile
from ctview.toolchain.languages import C_FAMILY, HEADERS, PREPROCESSED, suffix_of

_NOT_WHILE_PREPROCESSING = re.compile(r"-(?:[cSPHCv]|CC|d[A-Z]+|-precompile|fpch-preprocess|g3)")
# A line marker, with its flags, or a directive that -dI printed.
_DIRECTIVE = re.compile(
    rb"\n# ?(?:" + LINE_MARKER + rb'|(include(?:_next)?|import) (<[^>\n]*>|"[^"\n]*"))'
)
_RENUMBERING = re.compile(rb"#[ \t]*+(?:line\b|\d++[ \t]++\")")
_ESCAPE = re.compile(rb"\\(?:([0-7]{3})|(.))")
_VERSION = re.compile(r"\b(gcc|clang)[ -][Vv]ersion (\d[\d.]*)")
_SEARCH_LIST = re.compile(
    r'^#include "\.\.\.".*\n((?: .*\n)*)#include <\.\.\.>.*\n((?: .*\n)*)', re.MULTILINE
)


class NotPreprocessed(CtviewError):
    """The compiler could not preprocess the source."""


class Preprocessed(NamedTuple):
    """A preprocessed translation unit, with its `#include` directives and the CPU time it took."""

    text: bytes  # with line markers and the `#include` lines
    directives: list[Directive]
    cpu: float
    compiler: str = ""  # such as `gcc 12.2.0`

    @property
    def files(self) -> list[str]:
        """The paths of the headers that the translation unit read, without duplicates."""
        return list(dict.fromkeys(directive.header for directive in self.directives))


def has_includes(compile_: Compile) -> bool:
    """Returns whether the source goes through the C preprocessor of GCC or Clang.

    Only then can `preprocess` list its includes.
    """
    suffix = suffix_of(compile_.source)
    is_c = suffix in (*C_FAMILY, *HEADERS) or compile_.source.endswith(".S")
    if compile_.language:
        is_c = bool(re.fullmatch(r"(objective-)?c(\+\+)?(-header)?|.*-with-cpp", compile_.language))
    return is_c and suffix not in PREPROCESSED and compile_.family in (GCC, CLANG)


def run_preprocessor(runner: Runner, compile_: Compile, *more: str) -> tuple[bytes, Outcome]:
    """Preprocesses a source by running its compile command with `-E` and the options `more`.

    Returns the preprocessed text, and the compiler's exit status and resource use. Raises
    NotPreprocessed, with the compiler's first error, if preprocessing fails.
    """
    plain = compile_.without(lambda argument: _NOT_WHILE_PREPROCESSING.fullmatch(argument.option))
    # CMake passes -emit-pch, which would override -E.
    plain = plain.without(lambda argument: argument.value == "-emit-pch")
    quiet = ["-w"]
    if compile_.family == CLANG:
        quiet.append("-Qunused-arguments")
    elif compile_.family == GCC:
        quiet.append("-ftrack-macro-expansion=0")  # far fewer line markers
    if compile_.is_cl:  # clang-cl needs other options to preprocess, and ignores -o
        return _run_cl(runner, plain.plus(*quiet), more)
    outcome = runner.run(plain, "-E", *quiet, *more)
    return _text_of(outcome, outcome.output), outcome


def preprocess(runner: Runner, compile_: Compile, *more: str) -> Preprocessed:
    """Preprocesses a source, and returns the text with its `#include` directives in order."""
    text, outcome = run_preprocessor(runner, compile_, "-dI", "-v", *more)
    search_list = _SEARCH_LIST.search(outcome.diagnostics)

    def folders(group: int) -> tuple[str, ...]:
        lines = search_list[group].splitlines() if search_list else []
        return tuple(os.path.join(compile_.folder, line[1:]) for line in lines)

    directives = list(_directives(text, compile_, quoted=folders(1), angled=folders(2)))
    version = _VERSION.search(outcome.diagnostics)
    return Preprocessed(
        text, directives, outcome.cpu, " ".join(version.groups() if version else ())
    )


def _run_cl(runner: Runner, compile_: Compile, more: tuple[str, ...]) -> tuple[bytes, Outcome]:
    text = os.path.join(runner.folder(), "text.i")
    outcome = runner.run(compile_, "-P", f"-Fi{text}", *(f"-clang:{option}" for option in more))
    return _text_of(outcome, text), outcome


def _text_of(outcome: Outcome, path: str) -> bytes:
    try:
        if not outcome.ok:
            raise NotPreprocessed(outcome.problem)
        return Path(path).read_bytes()
    except OSError as error:
        raise NotPreprocessed(f"the preprocessor wrote no output: {error.strerror}") from error
    finally:
        outcome.discard()


def _directives(
    text: bytes, compile_: Compile, quoted: tuple[str, ...], angled: tuple[str, ...]
) -> Iterator[Directive]:
    source = os.path.join(compile_.folder, compile_.source)
    stack, read = [source], {real_path(source)}  # the open files; `<built-in>` counts as the source
    pending: Directive | None = None
    is_next = False
    name, line, at = os.fsencode(source), 0, 0  # as of the last marker
    renumbered = cache(_lines_if_renumbered)

    def skipped(directive: Directive | None) -> Iterator[Directive]:
        """Finds the header of an `#include` that was skipped because of an include guard, say.

        The preprocessor's output names no file for such a line. So this searches the include path
        for the first matching header that the preprocessor has already read. Yields `directive`
        with that header's path. Yields nothing if there is no match, or if `directive` is None.
        """
        if not directive:
            return
        here = directive.includer if is_next or directive.spelling[0] == '"' else ""
        for path in _candidates(directive.spelling, here, quoted, angled, is_next):
            if real_path(path) in read:
                yield Directive(*directive[:3], path)
                return

    for match in _DIRECTIVE.finditer(text):
        number, new_name, flag, keyword, spelling = match.groups()
        if keyword:
            yield from skipped(pending)
            line, at = line + text.count(b"\n", at, match.start()), match.start()
            path = marked_path(compile_.folder, name)  # `#line` may have changed it
            is_known = path is not None and real_path(path) == real_path(stack[-1])
            is_known = is_known and _is_true_line(renumbered(stack[-1]), line, spelling)
            pending = Directive(stack[-1], line if is_known else 0, os.fsdecode(spelling), "")
            is_next = keyword == b"include_next"
            continue
        if flag == b" 1":
            if path := marked_path(compile_.folder, new_name):
                is_built_in = marked_path(compile_.folder, name) is None
                includer, at_line, spelt = (
                    (stack[-1], 0, "") if is_built_in or not pending else pending[:3]
                )
                yield Directive(includer, at_line, spelt, path)
                read.add(real_path(path))
            stack.append(path or stack[-1])
            pending = None
        elif flag and len(stack) > 1:
            yield from skipped(pending)
            stack.pop()
            pending = None
        name, line, at = new_name, int(number) - 1, match.start()
    yield from skipped(pending)


def _is_true_line(lines: list[bytes] | None, line: int, spelling: bytes) -> bool:
    """Returns whether an `#include` is really on the line that the preprocessor reported.

    A `#line` directive can shift the numbers. `lines` is the including file's text if it has a
    `#line` directive, and None otherwise.
    """
    return lines is None or (0 < line <= len(lines) and spelling in lines[line - 1])


def _lines_if_renumbered(path: str) -> list[bytes] | None:
    try:
        return _read_if_renumbered(path, os.stat(path).st_ctime_ns)
    except OSError:
        return None


@lru_cache(maxsize=1 << 16)
def _read_if_renumbered(path: str, _version: int) -> list[bytes] | None:
    text = Path(path).read_bytes()
    return text.splitlines() if _RENUMBERING.search(text) else None


@lru_cache(maxsize=1 << 14)
def _candidates(
    spelling: str, includer: str, quoted: tuple[str, ...], angled: tuple[str, ...], is_next: bool
) -> list[str]:
    """Returns the paths that the compiler tries for an `#include`, in order.

    `spelling` is the header's name with its quotes or brackets. `includer` is the file that has the
    directive. The folders in `quoted` are searched only for a name in quotes, and those in `angled`
    for any name. `is_next` is true for `#include_next`.
    """
    folders = [os.path.dirname(includer), *quoted] if spelling[0] == '"' else []
    paths = [os.path.join(folder, spelling[1:-1]) for folder in (*folders, *angled)]
    if is_next:  # the search continues after the including file
        for index in reversed(range(len(paths))):
            if real_path(paths[index]) == real_path(includer):
                return paths[index + 1 :]
    return paths


@lru_cache(maxsize=1 << 16)
def marked_path(folder: str, name: bytes) -> str | None:
    """Returns the path in a preprocessor line marker, unescaped and joined to `folder`.

    Returns None for `<built-in>` and `<command-line>`.
    """
    plain = _ESCAPE.sub(lambda match: bytes([int(match[1], 8)]) if match[1] else match[2], name)
    return None if plain.startswith(b"<") else os.path.join(folder, os.fsdecode(plain))


real_path = lru_cache(maxsize=1 << 17)(os.path.realpath)
