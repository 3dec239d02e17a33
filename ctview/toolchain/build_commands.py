"""Finds the programs that a build rule's shell line runs, behind `cd`, `env` and launchers."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ctview.toolchain.literal_shell import literal_commands
from ctview.toolchain.shell import program_of

_SEPARATORS = ("&&", "||", ";", "|")
_REDIRECTION = re.compile(r"[\d&]?(?:>>?|<)(.*)")
_CMAKE_LAUNCHERS = (["-E", "env"], ["-E", "time"], ["-E", "__run_co_compile"])
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)


class BuildCommand(NamedTuple):
    """One program that a rule runs."""

    words: Sequence[str]
    folder: str
    variables: dict[str, str]  # that the rule sets for it


def commands_in(line: str, folder: str) -> Iterator[BuildCommand]:
    """Yields the line's commands. Raises ValueError for an unclosed quote."""
    for words in literal_commands(line) or _split(line):
        if words[0] == "cd":
            folder = os.path.normpath(os.path.join(folder, words[-1]))
        elif command := without_launchers(words, folder):
            yield command


def without_launchers(words: Sequence[str], folder: str) -> BuildCommand | None:
    """Returns what `ccache`, `env` or `cmake -E env` starts, or None if there is no program."""
    variables = {}
    while True:
        program, arguments = program_of(words)
        if not program:
            return None
        start = len(words) - len(arguments) - 1
        for word in words[:start]:
            assignment = _ASSIGNMENT.fullmatch(word)
            if assignment and "$" not in word:  # only the shell knows what a `$` stands for
                variables[assignment[1]] = assignment[2]
        if program != "cmake" or list(arguments[:2]) not in _CMAKE_LAUNCHERS:
            return BuildCommand(words[start:], folder, variables)
        words = arguments[2:]


def _split(line: str) -> list[list[str]]:
    """Splits a line that has more shell syntax than `&&`, and leaves out its redirections."""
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
