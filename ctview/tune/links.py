"""Reruns one of the build's link commands, with its output redirected to a scratch folder."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ctview.experiment.redirect import writes_a_file
from ctview.experiment.runner import Outcome, Runner
from ctview.live.build.commands import Command
from ctview.toolchain.command import read_arguments

# The linker's options whose value is a file or folder that it writes.
_NAMES_AN_OUTPUT = re.compile(
    r"--?(?:Map|dependency-file|out-implib|thinlto-cache-dir|reproduce|o|output|why-extract"
    r"|print-archive-stats|time-trace-file)"
)
_WRITES = re.compile(r"save-temps|lto-incr|thinlto-cache")
_LONGEST_COMMAND = 100_000  # characters; a longer one goes into a response file


def run_link(runner: Runner, link: Command, *more: str) -> Outcome:
    """Reruns a link command on the existing object files, writing to a scratch folder.

    `more` are extra options, which are added after the command's own.
    """
    output = os.path.join(runner.folder(), os.path.basename(link.output or "a.out"))
    words = [*_without_outputs(link.words[1:]), *more, "-o", output]
    if sum(map(len, words)) > _LONGEST_COMMAND:
        quoted = (re.sub(r"""[\s\\'"]""", r"\\\g<0>", word) for word in words)
        Path(f"{output}.rsp").write_bytes(os.fsencode("\n".join(quoted)))
        words = [f"@{output}.rsp"]
    return runner.run_words([link.words[0], *words], link.folder, None, output)


def _without_outputs(words: Sequence[str]) -> Iterator[str]:
    """Yields a link command's arguments without the options that write a file.

    Such options are also removed from within `-Wl,` and `-Xlinker`.
    """
    is_file_next = False

    def is_kept(linker_word: str) -> bool:
        nonlocal is_file_next
        if is_file_next:
            is_file_next = False
            return False
        option, equals, _ = linker_word.partition("=")
        if _NAMES_AN_OUTPUT.fullmatch(option):
            is_file_next = not equals
            return False
        return not (linker_word.startswith("-") and _WRITES.search(linker_word))

    for argument in read_arguments(words):
        if argument.option == "-Xlinker":
            if is_kept(argument.value or ""):
                yield from argument.words
        elif argument.option.startswith("-Wl,"):
            if kept := list(filter(is_kept, argument.option.split(",")[1:])):
                yield ",".join(["-Wl", *kept])
        elif argument.option != "-o" and not writes_a_file(argument) and is_kept(argument.words[0]):
            yield from argument.words
