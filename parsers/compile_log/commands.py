"""Finds the compiler commands in one line of a build log, and the source files that they name."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from ctview.toolchain.command import COMPILER, INPUT, PLAIN_FLAG, read_arguments
from ctview.toolchain.languages import is_compiler_input
from ctview.toolchain.shell import program_of, simple_commands, without_prompt

# Automake's way to find a source in another folder.
_VPATH_TEST = re.compile(r"`test -f '[^']*+' \|\| echo '([^']*+)'`")
_STDERR_DISCARDED = re.compile(r"[2&]> ?/dev/null|> ?/dev/null 2>&1")
_PATTERN_SIGNS = frozenset("*?$<{")
_REDIRECTION = re.compile(r"\d?[<>]+")


@dataclass
class LoggedCommand:
    """One invocation of a compiler driver, such as `g++`, that appears in a build log."""

    sources: list[str | None] = field(default_factory=list)  # one for each report; None if unnamed
    output: str | None = None
    asks_for_report: bool | None = False  # None if some flags are hidden, as in `@file`
    # the command, with `FLAGS` in place of options such as `-D` that could hold a secret
    outline: str = ""


def compiler_runs(line: str) -> Iterator[LoggedCommand]:
    """Yields each compiler invocation in a shell command line from a build log.

    A line of prose that only mentions a command yields nothing.
    """
    line = without_prompt(line)
    if "`test" in line:
        line = _VPATH_TEST.sub(r"\1", line)
    directory = ""
    for words in simple_commands(line):
        program, arguments = program_of(words)
        if program == "cd" and arguments:
            directory = join_path(directory, words[-1])
        elif len(program) < 80 and COMPILER.fullmatch(program):
            command = _command(program, arguments, directory)
            if command and command.sources:
                yield command


@lru_cache(maxsize=1 << 12)
def _is_safe_to_show(option: str) -> bool:
    return option in ("-c", "-S") or bool(PLAIN_FLAG.fullmatch(option))


def is_source(path: str) -> bool:
    """Returns whether `path` is a source file whose compilation can print a time report.

    Plain assembly files do not count, because the assembler prints no such report.
    """
    return is_compiler_input(path) and not path.endswith((".s", ".asm"))


def join_path(directory: str, path: str) -> str:
    """Joins a directory and a path. Accepts both Unix and Windows paths, on any system."""
    if not directory or is_absolute(path):
        return path
    return posixpath.normpath(f"{directory}/{path}".replace("\\", "/"))


def is_absolute(path: str) -> bool:
    """Returns whether the path is absolute on Unix or on Windows."""
    return path.startswith(("/", "\\")) or path[1:3] in (":/", ":\\")


def _command(program: str, words: Sequence[str], directory: str) -> LoggedCommand | None:
    text = " ".join(words)
    if "/dev/null" in text and _STDERR_DISCARDED.search(text):
        return None
    command, previous, plain_words = LoggedCommand(), "", 0
    flags, has_hidden_flags = [], False
    for option, value, _ in read_arguments(words):
        if option != INPUT:
            previous, plain_words = "", 0
            if option == "-o":
                command.output = value
            elif value is None and _is_safe_to_show(option):
                flags.append(option)
            elif not has_hidden_flags:
                has_hidden_flags = not option.startswith("-M")
            continue
        word = value if value and not (previous and _REDIRECTION.fullmatch(previous)) else ""
        if word.startswith("#"):
            break
        if word == "-":
            command.sources.append(None)
        elif is_source(word) and not _REDIRECTION.match(word):
            is_pattern = not _PATTERN_SIGNS.isdisjoint(word)
            command.sources.append(None if is_pattern else join_path(directory, word))
        elif word.startswith(("@", "$", "`")):
            command.asks_for_report, has_hidden_flags = None, True
        plain_words = plain_words + 1 if word.rstrip(".,:").isalpha() else 0
        if plain_words == 2:
            return None  # a sentence that starts with a command
        previous = word
    if "-ftime-report" in text or "-time-passes" in text or "-Q" in words:
        command.asks_for_report = True
    sources = [source or "FILE" for source in command.sources]
    if has_hidden_flags:
        flags.insert(0, "FLAGS")
    command.outline = " ".join([program, *flags, shlex.join(sources)])
    if "-save-temps" in text:  # preprocessing then runs separately, and prints a report too
        command.sources = [source for source in command.sources for _ in range(2)]
    return command
