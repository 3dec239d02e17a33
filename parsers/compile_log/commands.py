"""Understands one shell line: which compilers it runs, and on what."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

SOURCE = re.compile(
    r".\.(?:c|cc|cp|cpp|cxx|c\+\+|cppm|ccm|cxxm|ixx|ii?|m|mm|h|hh|hpp|hxx|cu|hip|sx"
    r"|f|for|ftn|fpp|f\d\d|ad[bs]|go|ll|bc|(?-i:S))$",
    re.IGNORECASE,
)
_COMPILER = re.compile(
    r"(?:[\w.]++-)*?(?:x?g?cc|x?[gc]\+\+|gfortran|f77|f95|clang(?:\+\+|-cl)?|flang(?:-new)?"
    r"|cc1(?:plus)?|f951|opt|llc|mpi(?:cc|cxx|c\+\+|f77|f90|fort)|em(?:cc|\+\+)|icp?x|(?:nv|hip)cc)"
    r"(?:-?\d[\d.]*+)?(?:-(?:posix|win32|mp-[\d.]++))?(?:\.exe)?",
    re.IGNORECASE,
)
_WRAPPER = re.compile(
    r"(?:s?ccache|distcc|icecc|buildcache|time|env|nice|sudo|xcrun|exec|if|then|(?:ba|da|z)?sh"
    r"|g?libtool|depcomp|compile)(?:\.exe)?|\w++=.*|-.*|libtool:|compile:"
)
_PROMPT = re.compile(
    r"(?:PS )?[A-Za-z]:\\[^>]{0,260}> ?"
    r"|(?:\(\S{1,40}\) )?(?:\[[^\]]{1,200}\]|[^\s$#%]{0,200} ?)[$#%] "
    r"|\++ |[❯➜] |`(?=[^`]*+`$)"
)
# Automake's way to find a source in another folder.
_VPATH_TEST = re.compile(r"`test -f '[^']*+' \|\| echo '([^']*+)'`")
# A backslash stays as it is: on Windows it divides a path.
_WORD = re.compile(r"""(?:\\[ "']|"[^"]*+"|'[^']*+'|>&|[^\s;&|()])++|[;&|()]""")
_QUOTING = re.compile(r"""["']|\\(?= )""")
_STDERR_DISCARDED = re.compile(r"[2&]> ?/dev/null|> ?/dev/null 2>&1")
_REPORT_FLAG = re.compile(r"-ftime-report|-time-passes|(?:^|\s)-Q(?:\s|$)")
_TAKES_VALUE = re.compile(
    r"-(?:[oxIDULlBTuz]|M[FTQJ]|include(?:-pch)?|imacros|i(?:system|quote|dirafter|sysroot|prefix)"
    r"|imulti\w+|X\w+|mllvm|arch|target|framework|-param|-sysroot|dumpbase(?:-ext)?|dumpdir"
    r"|main-file-name|J)|\d?[<>]+"
)


@dataclass
class Command:
    """One run of a compiler driver."""

    sources: list[str | None] = field(default_factory=list)  # one for each report; None if unnamed
    output: str | None = None
    asks_for_report: bool | None = False  # None where some flags are out of sight


def compiler_runs(line: str) -> Iterator[Command]:
    """The compiles in a line that is a command from its start. Prose yields none."""
    if prompt := _PROMPT.match(line):
        line = line[prompt.end() :].removesuffix("`")
    if "`test" in line:
        line = _VPATH_TEST.sub(r"\1", line)
    directory = ""
    for words in _simple_commands(line):
        if words[0] == "cd" and len(words) > 1:
            directory = join_path(directory, words[-1])
            continue
        arguments = _compiler_arguments(words)
        command = _read_arguments(arguments, directory) if arguments else None
        if command and command.sources:
            yield command


def join_path(directory: str, path: str) -> str:
    if not directory or is_absolute(path):
        return path
    return posixpath.normpath(f"{directory}/{path}".replace("\\", "/"))


def is_absolute(path: str) -> bool:
    return path.startswith(("/", "\\")) or path[1:3] in (":/", ":\\")


def _simple_commands(line: str) -> Iterator[list[str]]:
    words: list[str] = []
    for word in [*_WORD.findall(line), ";"]:
        if word not in ";&|()":
            words.append(_QUOTING.sub("", word))
        elif words:
            yield words
            words = []


def _compiler_arguments(words: list[str]) -> list[str]:
    for position, word in enumerate(words):
        program = word.replace("\\", "/").rpartition("/")[2]
        if _WRAPPER.fullmatch(word):
            continue
        if len(program) < 80 and _COMPILER.fullmatch(program):
            return words[position + 1 :]
        if not _WRAPPER.fullmatch(program):
            break
    return []


def _read_arguments(arguments: list[str], directory: str) -> Command | None:
    text = " ".join(arguments)
    if _STDERR_DISCARDED.search(text):
        return None
    command, previous, plain_words = Command(), "", 0
    for word in arguments:
        if word.startswith("#"):
            break
        if _TAKES_VALUE.fullmatch(previous):
            command.output = word if previous == "-o" else command.output
            word = ""
        elif word == "-":
            command.sources.append(None)
        elif word.startswith(("@", "$", "`")) and not SOURCE.search(word):
            command.asks_for_report = None
        elif SOURCE.search(word) and not word.startswith(("-", ">", "2>")):
            is_pattern = any(sign in word for sign in "*?$<{")
            command.sources.append(None if is_pattern else join_path(directory, word))
        plain_words = plain_words + 1 if word.rstrip(".,:").isalpha() else 0
        if plain_words == 2:
            return None  # a sentence that starts with a command
        previous = word
    if _REPORT_FLAG.search(text):
        command.asks_for_report = True
    if "-save-temps" in text:  # preprocessing is then a process, and a report, of its own
        command.sources = [source for source in command.sources for _ in range(2)]
    return command
