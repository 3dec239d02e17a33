"""Parses a compiler's command line into options and input files, and expands response files."""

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
INPUT = ""  # the `Argument.option` of an input file
# Matches options that cannot contain a secret, and so may be saved in a profile.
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
# Options with the value attached, as in `-Idir`. Intel's -xHost and -xavx2 are excluded: they
# select a processor, not a language.
_JOINED = re.compile(
    r"-(?:o(?!bj|pt|penmp)|x(?![A-Z]|host|s?sse|avx|core)|[IDULlJ]|M[FTQJ]|Fo|-output=)(?=.)"
)
_ALIASES = {
    "--output": "-o",
    "--output=": "-o",
    "-Fo": "-o",
    "--include": "-include",
    "--include-directory": "-I",
    "--define-macro": "-D",
    "--undefine-macro": "-U",
    "--language": "-x",
}
# Front-end options that name an extra output file. They are written `-Xclang OPTION -Xclang FILE`.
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
_MAX_RESPONSE_FILE_BYTES = 1 << 20


class Argument(NamedTuple):
    """One compiler argument: an option with its value, if it has one, or an input file."""

    option: str  # `-I` for both `-I dir` and `-Idir`
    value: str | None
    words: tuple[str, ...]  # as they were written


def read_arguments(words: Iterable[str]) -> Iterator[Argument]:
    """Parses a compiler's arguments (without the program name) into options and input files.

    An option is grouped with its value, so that the value is never mistaken for an input.
    """
    rest = iter(words)
    for word in rest:
        if word == "--":
            yield from (Argument(INPUT, path, (path,)) for path in rest)
        elif word == "-" or not word.startswith("-"):
            yield Argument(INPUT, word, (word,))
        else:
            takes_value, single_word = _parse_option(word)
            if takes_value and (value := next(rest, None)) is not None:
                is_pair = word in ("-Xclang", "-Xpreprocessor") and value in PASSED_ON_SIDE_FILES
                file = islice(rest, 2 if is_pair else 0)
                yield Argument(_ALIASES.get(word, word), value, (word, value, *file))
            else:
                yield single_word


@lru_cache(maxsize=1 << 12)  # the commands of a build repeat their options
def _parse_option(word: str) -> tuple[bool, Argument]:
    """Parses one compiler command-line word that starts with a dash.

    Returns (takes_value, argument). `takes_value` is True if the next word is this option's value,
    as after `-o`. `argument` is parsed from this word alone, so it does not include that next word.
    """
    argument = Argument(word, None, (word,))
    if joined := _JOINED.match(word):
        argument = Argument(_ALIASES.get(joined[0], joined[0]), word[joined.end() :], (word,))
    return bool(_TAKES_VALUE.fullmatch(word)), argument


def values_of(option: str, arguments: Iterable[Argument]) -> list[str]:
    """Returns the value of each occurrence of the option among the arguments, in order."""
    return [value for name, value, _ in arguments if name == option and value is not None]


def with_response_files(
    words: Sequence[str], folder: str, within: tuple[str, ...] = ()
) -> list[str]:
    """Returns the command with each `@file` replaced by the arguments in that file, recursively.

    Every `@file` path is relative to `folder`, the compiler's working directory, even inside
    another response file. An `@file` that cannot be read is left unchanged. So is one that includes
    itself: `within` lists the `@file` words that are currently being expanded.
    """
    expanded: list[str] = []
    for word in words:
        content = [word]
        if word.startswith("@") and word not in within:
            path = os.path.join(folder, word[1:])
            if os.path.isfile(path):  # reading a pipe would take its data away from the build
                with suppress(OSError, ValueError), open(path, "rb") as file:
                    inner = shlex.split(os.fsdecode(file.read(_MAX_RESPONSE_FILE_BYTES)))
                    content = with_response_files(inner, folder, (*within, word))
        expanded += content
    return expanded
