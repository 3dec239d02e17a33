"""Runs one of the build's links again, into scratch, and reads what its output exports."""

from __future__ import annotations

import os
import re
import subprocess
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
# Each linker defines these itself, and exports them or not as it pleases.
_OF_THE_LINKER = re.compile(
    r"_{0,2}(?:e(?:nd|data|text)|(?:bss|data|executable|ehdr)_(?:start|end)|bss_end|dso_handle)_*"
    r"|_(?:init|fini|start|DYNAMIC|GLOBAL_OFFSET_TABLE_|_TMC_END__)"
)


def run_link(runner: Runner, link: Command, *more: str) -> Outcome:
    """Links from the objects that the build has left. `more` are last options."""
    output = os.path.join(runner.folder(), os.path.basename(link.output or "a.out"))
    words = [*_without_outputs(link.words[1:]), *more, "-o", output]
    if sum(map(len, words)) > _LONGEST_COMMAND:
        quoted = (re.sub(r"""[\s\\'"]""", r"\\\g<0>", word) for word in words)
        Path(f"{output}.rsp").write_bytes(os.fsencode("\n".join(quoted)))
        words = [f"@{output}.rsp"]
    return runner.run_words([link.words[0], *words], link.folder, None, output)


def _without_outputs(words: Sequence[str]) -> Iterator[str]:
    """Leaves out the options that write a file, also from within `-Wl,` and `-Xlinker`."""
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


def exports_of(path: str) -> frozenset[str] | None:
    """Returns the symbols that a program or a library exports, or None if `nm` cannot tell."""
    try:
        command = ["nm", "-DP", "--defined-only", "--", path]
        listed = subprocess.run(command, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return None
    rows = (line.split() for line in listed.decode(errors="replace").splitlines())
    # `A` marks a version's name. One `@` in a program marks its copy of a library's variable.
    is_library = ".so" in os.path.basename(path)
    names = (row[0] for row in rows if len(row) > 1 and row[1] != "A")
    own = (each for each in names if is_library or each.count("@") != 1)
    return frozenset(each for each in own if not _OF_THE_LINKER.fullmatch(each.partition("@")[0]))
