"""Reads a compiler's command line: which program it is, its options and its input files."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

COMPILER = re.compile(
    r"(?:[\w.]++-)*?(?:x?g?cc|x?[gc]\+\+|gfortran|f77|f95|clang(?:\+\+|-cl)?|flang(?:-new)?"
    r"|cc1(?:plus)?|f951|opt|llc|mpi(?:cc|cxx|c\+\+|f77|f90|fort)|em(?:cc|\+\+)|icp?[xc]|ifx|ifort|(?:nv|hip)cc)"
    r"(?:-?\d[\d.]*+)?(?:-(?:posix|win32|mp-[\d.]++))?(?:\.exe)?",
    re.IGNORECASE,
)
INPUT = ""  # the `option` of a word that is no option
# An option that cannot hold a secret, and so may be saved.
PLAIN_FLAG = re.compile(
    r"-(?:O\w{0,4}|g[a-z\d-]*|[fmW][a-z][a-z\d+.-]*|pthread|pedantic|-coverage|fPI[CE]"
    r"|(?:std|stdlib|march|mtune|mcpu|flto|f(?:no-)?sanitize|fvisibility|ffp-contract)=[a-z\d+,.-]+"
    r"|(?:-param=)?[a-z-]+=\d{1,2})"
)
_TAKES_VALUE = re.compile(
    r"-(?:[oxIDULlBTuzJ]|M[FTQJ]|-?include(?:-pch)?|-?imacros|X\w+|mllvm|arch|target|framework"
    r"|i(?:system|quote|dirafter|sysroot|prefix|multi\w+)|-param|-sysroot|dumpdir"
    r"|(?:dump|aux)base(?:-ext|-strip)?|main-file-name|dependency-file|aux-info"
    r"|-?serialize-diagnostics|gen-cdb-fragment-path|index-store-path|module|-config|-output"
    r"|i(?:with|vfs|frame)[\w-]+|wrapper|-?specs|e|F|-std|-(?:un)?define-macro"
    r"|-include-(?:directory(?:-after)?|prefix|with-prefix[\w-]*)|-library-directory|-language"
    r"|fintrinsic-modules-path|module-dir|cxx-isystem|resource-dir|-?gcc-toolchain"
    r"|working-directory|f(?:debug|file|coverage)-compilation-dir|fp-model"
    r"|gencode|ccbin|optf|-options-file|-(?:compiler|linker|ptxas)-options|-pre-include)"
)
# Intel's -xHost and -xavx2 select a processor, and no language.
_JOINED = re.compile(
    r"-(?:o(?!bj|pt|penmp)|x(?![A-Z]|host|s?sse|avx|core)|[IDULlJ]|M[FTQJ]|Fo|-output=)(?=.)"
)
_SAME_AS = {
    "--output": "-o",
    "--output=": "-o",
    "-Fo": "-o",
    "--include": "-include",
    "--include-directory": "-I",
    "--define-macro": "-D",
    "--undefine-macro": "-U",
    "--language": "-x",
}
# Options that the driver passes on, and that name a side file: `-Xclang OPTION -Xclang FILE`.
PASSED_ON_SIDE_FILES = frozenset(
    {
        "-dependency-file",
        "-dependency-dot",
        "-header-include-file",
        "-diagnostic-log-file",
        "-serialize-diagnostic-file",
        "-opt-record-file",
        "-stack-usage-file",
        "-module-dependency-dir",
        "-MD",
        "-MMD",
        "-MF",
    }
)
_RESPONSE_BYTES = 1 << 20


class Argument(NamedTuple):
    """An option with its value, or an input."""

    option: str  # `-I` for both `-I dir` and `-Idir`
    value: str | None
    words: tuple[str, ...]  # as they were written


def read_arguments(words: Iterable[str]) -> Iterator[Argument]:
    """Groups the words after the program's name, so that a value is never taken for an input."""
    rest = iter(words)
    for word in rest:
        if word == "--":
            yield from (Argument(INPUT, each, (each,)) for each in rest)
        elif word == "-" or not word.startswith("-"):
            yield Argument(INPUT, word, (word,))
        else:
            takes_value, alone = _option(word)
            if takes_value and (value := next(rest, None)) is not None:
                is_pair = word in ("-Xclang", "-Xpreprocessor") and value in PASSED_ON_SIDE_FILES
                file = islice(rest, 2 if is_pair else 0)
                yield Argument(_SAME_AS.get(word, word), value, (word, value, *file))
            else:
                yield alone


@lru_cache(maxsize=1 << 12)  # the commands of a build repeat their options
def _option(word: str) -> tuple[bool, Argument]:
    """Says whether the next word is this option's value, and returns what it is without one."""
    alone = Argument(word, None, (word,))
    if joined := _JOINED.match(word):
        alone = Argument(_SAME_AS.get(joined[0], joined[0]), word[joined.end() :], (word,))
    return bool(_TAKES_VALUE.fullmatch(word)), alone


def values_of(option: str, arguments: Iterable[Argument]) -> list[str]:
    """Returns every value that the option was given, in order."""
    return [each.value for each in arguments if each.option == option and each.value is not None]


def with_response_files(
    words: Sequence[str], folder: str, within: tuple[str, ...] = ()
) -> list[str]:
    """Returns the words with the content of each `@file` in its place, at any depth.

    As for the compiler, a nested name is relative to the working folder. A file that cannot be
    read, or that is among those it is `within`, stays as a word.
    """
    expanded: list[str] = []
    for word in words:
        content = [word]
        if word.startswith("@") and word not in within:
            path = os.path.join(folder, word[1:])
            if os.path.isfile(path):  # reading a pipe would rob the build
                with suppress(OSError, ValueError), open(path, "rb") as file:
                    inner = shlex.split(os.fsdecode(file.read(_RESPONSE_BYTES)))
                    content = with_response_files(inner, folder, (*within, word))
        expanded += content
    return expanded
