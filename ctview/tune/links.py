"""Runs one of the build's links again, into scratch, and reads what its output exports."""

from __future__ import annotations

import os
import re
import subprocess

from ctview.experiment.redirect import writes_a_file
from ctview.experiment.runner import Outcome, Runner
from ctview.live.build.commands import Command
from ctview.toolchain.command import read_arguments

_WRITES = re.compile(
    r"(?:^|,)--?(?:Map|dependency-file|out-implib|thinlto-cache|reproduce|o(?:,|$))|save-temps|lto-incr"
)
# Each linker defines these itself, and exports them or not as it pleases.
_OF_THE_LINKER = re.compile(
    r"_{0,2}(?:e(?:nd|data|text)|(?:bss|data|executable|ehdr)_(?:start|end)|bss_end|dso_handle)_*"
    r"|_(?:init|fini|start|DYNAMIC|GLOBAL_OFFSET_TABLE_|_TMC_END__)"
)


def run_link(runner: Runner, link: Command, *more: str) -> Outcome:
    """Links from the objects that the build has left. `more` are last options."""
    output = os.path.join(runner.folder(), os.path.basename(link.output or "a.out"))
    words = [link.words[0]]
    for each in read_arguments(link.words[1:]):
        if each.option == "-Xlinker" and _WRITES.search(each.value or ""):
            return Outcome(1, "it writes a second file", output)
        if not (each.option == "-o" or writes_a_file(each) or _WRITES.search(each.option)):
            words += each.words
    return runner.run_words([*words, *more, "-o", output], link.folder, None, output)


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
