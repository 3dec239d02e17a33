"""Splits the shell line of a build rule into commands. Drops `cd` and prefixes like `ccache`."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from ctview.toolchain.shell import program_of

_SEPARATORS = ("&&", "||", ";", "|")
_REDIRECTION = re.compile(r"[\d&]?(?:>>?|<)(.*)")
_CMAKE_LAUNCHERS = (["-E", "env"], ["-E", "time"], ["-E", "__run_co_compile"])
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_LITERAL = r"[\w@%+=:,./\x80-\U0010ffff-]"
_QUOTED = r"""'[^']*+'|"(?>[^"\\$`]++|\\.)*+"|\\."""
# The last alternative matches any other character, so that none is silently skipped.
_TOKEN = re.compile(rf"((?![#~])(?>{_LITERAL}++|[#~]|{_QUOTED})++|&&)|[^ \t]")


class BuildCommand(NamedTuple):
    """One command in a build rule: its arguments, working directory and environment variables."""

    words: Sequence[str]
    folder: str
    variables: dict[str, str]  # the environment variables that the rule sets for this command


def commands_in(line: str, folder: str) -> Iterator[BuildCommand]:
    """Yields the commands in a shell line, each with its working directory.

    That directory is `folder` at first, and changes with each `cd`. Raises ValueError for an
    unclosed quote.
    """
    for words in literal_commands(line) or _split_loosely(line):
        if words[0] == "cd":
            folder = os.path.normpath(os.path.join(folder, words[-1]))
        elif command := without_launchers(words, folder):
            yield command


def without_launchers(words: Sequence[str], folder: str) -> BuildCommand | None:
    """Strips launchers such as `ccache`, `env` and `cmake -E env` from the front of a command.

    Returns the command that they start, or None if no program is left.
    """
    variables = {}
    while True:
        program, arguments = program_of(words)
        if not program:
            return None
        start = len(words) - len(arguments) - 1
        for word in words[:start]:
            assignment = _ASSIGNMENT.fullmatch(word)
            if assignment and "$" not in word:  # only the shell can expand a `$`
                variables[assignment[1]] = assignment[2]
        if program != "cmake" or list(arguments[:2]) not in _CMAKE_LAUNCHERS:
            return BuildCommand(words[start:], folder, variables)
        words = arguments[2:]


def _split_loosely(line: str) -> list[list[str]]:
    """Splits a shell line approximately into the words of each command, dropping redirections.

    It is the fallback for lines with pipes, variables or other syntax that `literal_commands`
    rejects.
    """
    commands: list[list[str]] = [[]]
    words = iter(shlex.split(line))
    for word in words:
        if word in _SEPARATORS:
            commands.append([])
        elif redirection := _REDIRECTION.fullmatch(word):
            if not redirection[1]:
                next(words, None)
        else:
            commands[-1].append(word)
    return [command for command in commands if command]


def literal_commands(line: str) -> list[list[str]] | None:
    """Splits a shell line such as `a && b` into the arguments of each command.

    Returns None unless the line has only literal words, quotes and `&&`. So the result is exactly
    what the shell would run, and safety checks can rely on it.
    """
    commands: list[list[str]] = [[]]
    for token in _TOKEN.findall(line):
        if not token:
            return None
        if token == "&&":
            commands.append([])
        elif '"' in token or "'" in token or "\\" in token:
            commands[-1].append(_unquoted(token))
        else:
            commands[-1].append(token)
    return commands if all(commands) else None


@lru_cache(maxsize=1024)
def _unquoted(word: str) -> str:
    """Removes a word's shell quoting. Unlike the shell, it keeps the backslash of `"\\$"`."""
    return shlex.split(word)[0]
